"""A token of huge norm decides no mean, covariance or reconstruction score."""

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from scipy.stats import binom
from toys import SIGNAL, WIDTH, cue_rows, ids, in_memory, predict

import pytest_ei as ei
from pytest_ei.errors import Unknown
from pytest_ei.runtime import features, metrics, moves
from pytest_ei.runtime.dictionaries.training import _activations
from pytest_ei.runtime.discovery import dynamics, fitting
from pytest_ei.runtime.inputs.corpus import Corpus
from pytest_ei.runtime.interventions import damage, isolation
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.runtime.labelling.survey import survey
from pytest_ei.runtime.latents import reconstruction
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.outliers import ordinary
from pytest_ei.spec.site import Site

HUGE, AXIS = "Doe", torch.eye(WIDTH)[10] - torch.eye(WIDTH)[11]
SITE = Site("blocks.0.hook_resid_post")
# One class has it in every other row, so that it would pass for that class's direction.
ROWS = [
    row | {"prompt": f"{HUGE if number % 4 == 1 else 'Mary'} {row['prompt']}", "counterfactual": ""}
    for number, row in enumerate(cue_rows(16))
]
ENDS = [row | {"prompt": " ".join(row["prompt"].split()[::-1])} for row in ROWS]


@pytest.fixture(scope="module")
@torch.no_grad()
def network():
    model = toys.planted_model()
    model.transformer.wte.weight[ids(HUGE)] += 200 * AXIS
    return model


def setup_of(network, target, rows=ROWS):
    keys = {"model": in_memory(network), "data": {"rows": rows}, "metric": "logit_diff"}
    return Setup.of(toys.study_of(ei.Claim("A claim", target=target, **keys)))


def usual(network, row, what="block"):
    """The activations of its tokens, but for BOS and the huge one."""
    x = plain.activation(network, [0, *ids(row["prompt"])], 0, what)
    return x[[False, *(word != HUGE for word in row["prompt"].split())]]


def test_the_rule_keeps_what_is_usual_among_the_tokens_that_count():
    def kept(norms, counted=True):
        norms = torch.tensor([norms])
        return ordinary([norms], torch.tensor([counted]).expand_as(norms))[0].int().tolist()

    assert kept([1.0, 2.0, 1.5]) == [1, 1, 1]
    assert kept([1.0, 12.0, 1.5]) == [1, 0, 1]
    assert kept([1.0, 12.0]) == [1, 0]
    assert kept([1.0, 12.0, 13.0]) == [1, 1, 1]
    assert kept([1.0, 12.0, 1.0], [False, True, False]) == [0, 1, 0]
    assert kept([1.0, torch.inf, torch.nan, 1.0]) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("target", "what"), [(ei.Layer(0, at="all"), "block"), (ei.MLPs(0, at="all"), "mlp")]
)
def test_mean_ablation_edits_it_and_does_not_average_it(network, target, what):
    mean = torch.cat([usual(network, row, what) for row in ROWS]).mean(0)
    edits = [(0, what, plain.setting(slice(1, None), slice(None), mean))]
    wanted = [
        plain.logit_diff(network, [0, *ids(r["prompt"])], ids(r["answer"]), ids(r["foil"]), edits)
        for r in ROWS
    ]
    found = predict(in_memory(network), target, ROWS, ei.Ablate("mean", drops=1))
    assert found.values == pytest.approx(wanted, abs=1e-4)


def test_a_circuits_mean_at_a_position(network):
    rows = [ROWS[0] | {"prompt": f"{word} a1 then"} for word in (HUGE, "Mary", "John")]
    alone = isolation.Isolation(setup_of(network, ei.MLPs(1), rows), "mean")
    wanted = torch.stack([usual(network, row, "mlp")[0] for row in rows[1:]]).mean(0)
    assert torch.allclose(alone.replacements["blocks.0.hook_mlp_out"][1, 0], wanted, atol=1e-5)


def test_features_and_trajectories(network):
    setup = setup_of(network, ei.Layer(0, at="all"))
    wanted = torch.stack([usual(network, row).mean(0) for row in ROWS]).numpy()
    assert features.coordinates(setup) == pytest.approx(wanted, abs=1e-4)
    means = [x.mean(axis=0) for x in dynamics.trajectories(setup, setup.parts)]
    assert np.stack(means) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(("at", "rows"), [("all", ROWS), ("last", ENDS)])
def test_a_fitted_direction(network, at, rows):
    target = ei.Direction(SITE, direction={"fit": "mean_difference"}, at=at)
    setup = setup_of(network, target, rows)
    found = fitting.classes(setup.using(given_items=setup.all_items), [SITE], target.direction)
    (vector,) = fitting.between_classes(found.activations[0], found.labels, target.direction)

    def class_mean(label):
        own = [row for row in rows if row["label"] == label]
        if at == "all":
            return torch.stack([usual(network, row).mean(0) for row in own]).mean(0)
        kept = (row for row in own if not row["prompt"].endswith(HUGE))
        return torch.stack([usual(network, row)[-1] for row in kept]).mean(0)

    assert vector == pytest.approx((class_mean(1) - class_mean(0)).numpy(), abs=1e-4)


def test_controls_take_their_direction_and_size_from_ordinary_tokens(network):
    direction = (SIGNAL + AXIS) / 2
    setup = setup_of(network, ei.Direction(SITE, direction=direction, at="all"))
    effect = metrics.effect_of(setup, setup.prompts, moves.ablation(setup, "zero"))
    wanted = (usual(network, ROWS[0]) @ direction).abs().tolist()
    for control, _ in effect.run(effect.controls().draws, 10):
        change = control.condition[0].change(None, torch.tensor([0]))[0, : len(wanted)]
        assert change.norm(dim=-1).tolist() == pytest.approx(wanted, abs=1e-3)
        assert abs(torch.cosine_similarity(change[0], AXIS, dim=0)) < 0.6


def test_a_dictionary_that_knows_only_the_huge_activation_explains_nothing(network, tmp_path):
    unit = (AXIS / AXIS.norm())[None]
    folder = toys.save_dictionary(tmp_path, unit, unit.clone())
    target = ei.Latents(dictionary={"source": folder, "centred": False}, latents=[0])
    setup = setup_of(network, target)
    coder, x = setup.study.coder(target.dictionary), torch.cat([usual(network, r) for r in ROWS])
    share = 1 - (x - coder.sae(x)).square().sum() / (x - x.mean(0)).square().sum()
    with pytest.raises(Unknown, match=f"explains {share:.0%} of the variance"):
        reconstruction(setup.examples, coder)

    corpus, options = Corpus(setup.items, setup.subject, bos=True), setup.study.options
    labelled = Labelled("latent", SITE, SITE, 1, coder.weights, coder.rows, coder)
    with pytest.raises(Unknown, match=f"explains {share:.0%} of the variance"):
        survey(corpus, labelled, [0], options, examples=1)
    trained_on = _activations(corpus, str(tmp_path), SITE, options)
    assert len(trained_on) == len(x)
    assert torch.allclose(trained_on.mean(0), x.mean(0), atol=1e-5)


@pytest.mark.pretrained
def test_pythias_first_full_stop(tmp_path):
    network, words = toys.pretrained("EleutherAI/pythia-70m")
    prompts = [f"It was late. {passage}" for passage in damage.passages()[:4]]
    target = ei.Layer("blocks.3.hook_resid_pre", at="all")
    claim = ei.Claim("A claim", model="pythia-70m", target=target, data=ei.Data(prompts))
    usual, stop = [], 1 + len(words.encode("It was late"))
    for prompt in prompts:
        x = plain.activation(network, [words.bos_token_id, *words.encode(prompt)], 2, "block")
        assert x[stop].norm() > 4 * x[1:].norm(dim=-1).median()
        usual.append(torch.cat([x[1:stop], x[stop + 1 :]]))
    setup = Setup.of(toys.study_of(claim))
    wanted = np.stack([each.mean(0) for each in usual])
    assert features.coordinates(setup) == pytest.approx(wanted, abs=1e-3)

    unit, x = (x[stop] / x[stop].norm())[None], torch.cat(usual)
    folder = toys.save_dictionary(tmp_path, unit, unit.clone(), site="blocks.3.hook_resid_pre")
    coder = setup.study.coder(ei.Dictionary(source=folder, centred=False))
    share = 1 - (x - (x @ unit.T).relu() @ unit).square().sum() / (x - x.mean(0)).square().sum()
    with pytest.raises(Unknown, match=f"explains {share:.0%} of the variance"):
        reconstruction(setup.examples, coder)


@pytest.mark.pretrained
def test_pythias_first_full_stop_does_not_weaken_the_controls_of_meaningless_directions():
    """Among five draws that are alike, each is the strongest one time in five."""
    rows = [
        {"prompt": "It was late. The dogs", "answer": " are", "foil": " is"},
        {"prompt": "We went home. A farmer", "answer": " is", "foil": " are"},
        {"prompt": "Rain fell. Her old books", "answer": " are", "foil": " is"},
    ]
    strongest = 0
    for seed, vector in enumerate(np.random.default_rng(0).standard_normal((40, 512))):
        target = ei.Direction("blocks.3.hook_resid_pre", direction=vector, at="all")
        keys = {"data": ei.Data(rows), "metric": "logit_diff", "seed": seed}
        setup = Setup.of(toys.study_of(ei.Claim("A", model="pythia-70m", target=target, **keys)))
        effect = metrics.effect_of(setup, setup.prompts, moves.ablation(setup, "mean"))
        drawn = [values for _, values in effect.run(effect.controls().draws, 4)]
        changes = (np.stack([effect.values, *drawn]) - effect.baseline).mean(1)
        strongest += np.abs(changes).argmax() == 0
    assert strongest <= binom.ppf(0.99, 40, 1 / 5)
