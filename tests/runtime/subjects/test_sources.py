"""Subjects that are not language models."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
import toys

import pytest_ei as ei
from pytest_ei.registration.weights import weights_digest
from pytest_ei.runtime.toys.synthetic import SITE, Convolutional, Recurrent, synthetic_rows

ROWS = synthetic_rows(80)
ABLATE = ei.Ablate("zero", drops=1, controls=19)


def predicted(source, prediction=ABLATE, axes=(0, 1), rows=ROWS, at="all"):
    target = ei.Direction(SITE, direction=Recurrent().axes[list(axes)], at=at)
    return toys.predict(ei.Model(source), target, rows, prediction, metric=None)


class Gru(torch.nn.Module):
    """Ragged rows, torch tensors and a step-by-step edit."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.cell = torch.nn.Embedding(9, 6), torch.nn.GRUCell(6, 6)

    def states(self, tokens, edit=lambda site, state, token: state):
        state, states = torch.zeros(len(tokens), 6), []
        for token, x in enumerate(self.embed(torch.tensor(tokens)).unbind(1)):
            states.append(state := edit("h", self.cell(x, state), token))
        return torch.stack(states, 1)

    def trajectory(self, rows, site):
        return [{"h": self.states([row["prompt"]])[0]}[site] for row in rows]

    def behaviour(self, rows):
        return self.states([row["prompt"] for row in rows])[:, -1].sum(-1)

    def intervene(self, rows, edit):
        return self.states([row["prompt"] for row in rows], edit)[:, -1].sum(-1)


def test_an_edit_to_a_recurrent_net_equals_one_made_by_hand():
    rng, net = np.random.default_rng(0), Gru()
    prompts = [rng.integers(9, size=rng.integers(3, 7)).tolist() for _ in range(30)]
    target = ei.Coordinates("h", coordinates=[2], at="all")
    found = toys.predict(ei.Model(net), target, prompts, ABLATE, metric=None)
    without = torch.tensor([1, 1, 0, 1, 1, 1])
    with torch.no_grad():
        by_hand = [net.states([p], lambda _s, x, _t: x * without)[0, -1].sum() for p in prompts]
    assert found.values == pytest.approx(list(map(float, by_hand)), abs=1e-5)


@pytest.mark.parametrize("source", [Recurrent(), Convolutional()])
def test_the_planted_mode_is_needed_and_its_neighbours_are_not(source):
    assert predicted(source).status == "pass"
    assert predicted(source, axes=(2, 3)).status == "fail"


@pytest.mark.parametrize(
    "prediction",
    [
        ei.Patch(restores=0.8, controls=19),
        ei.Steer(along="counterfactual", drops=1, doses=[0.5, 1], controls=19),
        ei.Scrub(classes="label", keeps=0.6, controls=19),
    ],
    ids=lambda each: each.kind,
)
def test_a_mode_takes_each_kind_of_edit(prediction):
    model, rows = ei.Model(Convolutional()), synthetic_rows(200)
    found = toys.predict(model, ei.Mode("slow", site=SITE), rows, prediction, metric=None)
    assert found.status == "pass", found.reason


@pytest.mark.parametrize("jitter", [0, 1e-4])
def test_a_source_that_drops_the_edit_refutes_nothing(jitter):
    class Forgetful(Convolutional):
        rng = np.random.default_rng(0)

        def intervene(self, rows, edit):
            values = super().intervene(rows, lambda site, state: (edit(site, state), state)[1])
            return values + jitter * self.rng.normal(size=len(rows))

    found = predicted(Forgetful())
    assert (found.status, found.crashed) == ("unknown", False)
    assert "that `edit` returns" in found.next_step


def test_a_source_that_skips_tokens_is_refused():
    class Skipping(Recurrent):
        def intervene(self, rows, edit):
            return super().intervene(rows, lambda s, x, t: edit(s, x, t) if t else x)

    found = predicted(Skipping())
    assert found.crashed
    assert "each of the 32 tokens" in found.reason


def test_an_effect_within_a_random_sources_noise_is_unknown():
    class Noisy(Convolutional):
        rng = np.random.default_rng(0)

        def intervene(self, rows, edit):
            return super().intervene(rows, edit) + 30 * self.rng.normal(size=len(rows))

    assert predicted(Noisy()).status == "unknown"


def test_stored_arrays_need_no_rows_and_leave_gate_5_unknown(tmp_path):
    np.savez(tmp_path / "run.npz", state=Recurrent().trajectory(ROWS, SITE))
    file = tmp_path / "a.claim.yaml"
    file.write_text(
        "claim: A slow plane\nmodel: run.npz\ntarget: {mode: slow, site: state}\n"
        "evidence: [persists: {}]\npredicts: [ablate: {drops: 1}]\n"
    )
    ei.register(file)
    result = ei.run(file)
    assert result.checks("evidence")[0].status == "pass"
    assert result.gates["intervention"] == "unknown"
    assert not any(check.crashed for check in result.checks("intervention"))
    np.savez(tmp_path / "run.npz", state=Recurrent(1).trajectory(ROWS, SITE))
    assert ei.run(file).record["claims"][0]["registration"]["changed"] == ["model"]


def test_a_source_from_a_file_is_registered_with_its_code(tmp_path):
    code = (
        "import numpy as np\nclass Ramp:\n    def trajectory(self, rows, site):\n"
        "        return np.ones((len(rows), 3, 2))\ndef make():\n    return Ramp()\n"
    )
    (tmp_path / "ramp.py").write_text(code)
    file = tmp_path / "a.claim.yaml"
    file.write_text("claim: A\nmodel: ramp.py:make\ntarget: {layer: any}\ndata: {rows: [a]}\n")
    assert ei.register(file) == "registered"
    assert ei.run(file).gates["boundary"] == "pass"
    (tmp_path / "ramp.py").write_text(code.replace("ones", "zeros"))
    with pytest.raises(ei.ClaimError, match=r"changed \(model\)"):
        ei.register(file)


@dataclass(slots=True)
class Wrapper:
    inner: object
    calls: int = 0

    def trajectory(self, rows, site):
        self.calls += 1


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.cell.weight_hh.data.add_(1),
        lambda net: net.eval(),
        lambda net: setattr(net.embed, "max_norm", 1),
    ],
)
def test_what_a_source_holds_is_in_its_hash(change):
    model = ei.Model(Wrapper(net := Gru()))
    before = weights_digest(model)
    model.source.source.trajectory([], "")
    assert before == weights_digest(model) == weights_digest(ei.Model(Wrapper(Gru())))
    change(net)
    assert weights_digest(model) != before


def test_every_value_of_a_ragged_array_is_in_the_hash():
    ragged = np.array([np.zeros((n, 64)) for n in (40, 50)], dtype=object)
    before = weights_digest(model := ei.Model(ei.Stored(state=ragged)))
    ragged[1][25, 30] = 1
    assert weights_digest(model) != before


def test_a_missing_site_fails_gate_2_and_heads_are_unknown():
    def boundary(target):
        return toys.gate_of("boundary", ei.Model(Recurrent()), target, ROWS, metric=None)[1]

    assert boundary(ei.Layer("elsewhere")).status == "fail"
    heads = boundary(ei.Heads("L0H0"))
    assert (heads.status, heads.crashed) == ("unknown", False)


def test_a_pickle_is_not_loaded(tmp_path):
    np.savez(tmp_path / "run.npz", state=np.array([{}], dtype=object))
    with pytest.raises(ei.ClaimError, match="not arrays of numbers"):
        ei.Stored.read(tmp_path / "run.npz")


def test_an_own_check_reads_a_sources_activations(tmp_path):
    claim = ei.Claim("A claim", model=Recurrent(), target=ei.Layer(SITE), data=ROWS)

    @claim.check("evidence")
    def test_last_state(activations):
        assert np.allclose(activations(), Recurrent().trajectory(ROWS, SITE)[:, -1], atol=1e-5)

    assert ei.run(claim, root=tmp_path).checks("evidence")[-1].status == "pass"
