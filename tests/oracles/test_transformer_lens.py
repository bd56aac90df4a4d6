"""Our per-row values against TransformerLens's own tools, on a bridge that we never touch."""

import random
from functools import cache

import numpy as np
import pytest
import torch
import toys
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.patching import get_act_patch_direct_path
from transformer_lens.tools.analysis import interchange
from transformer_lens.tools.analysis.direct_logit_attribution import direct_logit_attribution

import pytest_ei as ei

FAMILIES = {"gpt2": {}, "llama": {"num_key_value_heads": 2}}
YES, NO = toys.ids("yes no")
TOLERANCE = 1e-4


def rows_of(pairs):
    return [
        {"prompt": prompt, "counterfactual": counterfactual, "answer": " yes", "foil": " no"}
        for prompt, counterfactual in pairs
    ]


def random_rows(count, seed):
    """All of one length, as TransformerLens takes one tensor of tokens."""
    rng = random.Random(seed)
    texts = [" ".join(rng.sample(toys.WORDS[2:], 4)) for _ in range(2 * count)]
    return rows_of(zip(texts[:count], texts[count:], strict=True))


def cued_rows(count, seed):
    """For the planted model. The counterfactual has a cue of the other class."""
    rng = random.Random(seed)

    def text(letter):
        return f"{rng.choice(toys.FILLERS)} {letter}{rng.randrange(toys.CUES)} f{seed} then"

    return rows_of(map(text, ("ab", "ba")[index % 2]) for index in range(count))


ROWS = random_rows(24, seed=0)


def tokens(rows, column="prompt"):
    return torch.tensor([[0, *toys.ids(row[column])] for row in rows])


def logit_diff(logits):
    return logits[:, -1, YES] - logits[:, -1, NO]


def bridge_of(model):
    return TransformerBridge.boot_transformers(str(model.source), device="cpu").eval()


def finding(gate, model, target, rows=ROWS, **keys):
    claim = ei.Claim("A claim", model=model, target=target, data=rows, metric="logit_diff", **keys)
    found = ei.run(claim, device="cpu", cache=False).checks(gate)[0]
    assert not found.crashed, found.reason
    return found


def assert_equal_rows(ours, theirs, *, unless_like=0.0):
    """`unless_like` is what an edit that did nothing would give, which must not pass too."""
    assert (theirs - unless_like).abs().max() > 100 * TOLERANCE
    np.testing.assert_allclose(ours, theirs.detach(), atol=TOLERANCE)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(family):
        network = toys.biased_model(family, **FAMILIES[family])
        return ei.Model(toys.save(network, tmp_path_factory.mktemp(family)))

    return save


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("letter", "qkv")
def test_a_path_equals_direct_path_patching(saved, family, letter):
    """The edge passes over layer 1, which must not see the edit."""
    bridge, runs = bridge_of(saved(family)), []
    unedited, own = bridge.run_with_cache(tokens(ROWS))
    _, others = bridge.run_with_cache(tokens(ROWS, "counterfactual"))

    def number_of_run(logits):  # the tool keeps one number for each receiver, and we want the rows
        runs.append(logit_diff(logits))
        return torch.tensor(len(runs) - 1)

    numbers = get_act_patch_direct_path(
        bridge, tokens(ROWS), others, own, number_of_run, 0, 2, letter, verbose=False
    )
    # With grouped queries, the second head of keys or values serves heads 2 and 3.
    heads = ["L2H1"] if numbers.shape[1] == 4 else ["L2H2", "L2H3"]
    nodes = {"sender": ei.Heads("L0H2", at="all"), "receiver": ei.Heads(heads, at="all")}
    edge = f"sender -> receiver.{letter}"
    circuit, path = ei.Circuit(nodes, edges=[edge]), ei.Path(edge, drops=1, controls=0)
    found = finding("intervention", saved(family), circuit, predicts=[path])
    assert_equal_rows(found.baseline, logit_diff(unedited))
    assert_equal_rows(found.values, runs[int(numbers[2, 1])], unless_like=logit_diff(unedited))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("target", "unit", "labels"),
    [
        (ei.Heads("L0H1"), "head", ["L0H1"]),
        (ei.Heads(["L1H0", "L2H3"]), "head", ["L1H0", "L2H3"]),
        (ei.MLPs(1), "component", ["1_mlp_out"]),
    ],
    ids=["a head", "two heads", "an MLP"],
)
def test_a_direct_effect_equals_direct_logit_attribution(saved, family, target, unit, labels):
    bridge = bridge_of(saved(family))
    # Folding would move each head's value bias out of the head, and we count it as the head's.
    bridge.enable_compatibility_mode(disable_warnings=True, fold_value_biases=False)
    answers, foils = (torch.full([len(ROWS)], token) for token in (YES, NO))
    theirs = direct_logit_attribution(bridge, tokens(ROWS), answers, foils, unit=unit)
    wanted = sum(theirs.attribution[theirs.labels.index(label)] for label in labels)
    measured = []

    class Watched(ei.DirectEffect):  # the record has only the mean of the rows
        def measure(self, setup):
            measured.append(super().measure(setup))
            return measured[-1]

    found = finding("evidence", saved(family), target, evidence=[Watched(at_least=1)])
    assert_equal_rows(measured[0].values, wanted)
    assert found.estimate == pytest.approx(wanted.mean().item(), abs=TOLERANCE)


class Alignment:
    """One site at the last token, where a subspace is fitted on `discovery` and tried on `rows`."""

    def __init__(self, model, site, rows=ROWS, discovery=None):
        self.model, self.site, self.bridge = model, site, bridge_of(model)
        self.rows, self.discovery = rows, discovery

    def choices(self, batch):
        return self.bridge(batch)[:, -1, [YES, NO]]

    def their_das(self, classes, task_logits, epochs):
        last = torch.full([len(self.discovery)], -1)
        return interchange.fit_das(
            self.bridge,
            self.site,
            tokens(self.discovery),
            tokens(self.discovery, "counterfactual"),
            classes,
            task_logits,
            rank=1,
            base_positions=last,
            source_positions=last,
            epochs=epochs,
            batch_size=len(self.discovery),
            lr=0.03,
        ).basis

    def theirs(self, basis):
        """Each row's logit difference, with its counterfactual's value along `basis`."""
        where = {"positions": torch.full([len(self.rows)], -1)}
        sources = interchange.collect_activations(
            self.bridge, self.site, tokens(self.rows, "counterfactual"), self.choices, **where
        )
        exchange = interchange.SubspaceInterchange(basis)
        yes, no = interchange.intervened_logits(
            self.bridge, self.site, exchange, tokens(self.rows), sources, self.choices, **where
        ).T
        return yes - no

    def ours(self, direction):
        target = ei.Direction(self.site, direction=direction)
        keys = {"predicts": [ei.Ablate("resample", drops=1, controls=0)]}
        keys |= {"discovery": self.discovery}
        return finding("intervention", self.model, target, self.rows, **keys)


def distance(found, theirs):
    """Between our change of each row and theirs, as a share of theirs."""
    ours, unedited = np.array(found.values), np.array(found.baseline)
    return np.linalg.norm(ours - theirs.numpy()) / np.linalg.norm(theirs.numpy() - unedited)


def test_the_exchange_of_a_subspace_equals_an_interchange_intervention(saved):
    alignment = Alignment(saved("gpt2"), "blocks.1.hook_resid_post")
    basis = interchange.random_basis(toys.WIDTH, rank=3, seed=0)
    found = alignment.ours(basis.T.numpy())
    unedited = torch.tensor(found.baseline)
    assert_equal_rows(found.values, alignment.theirs(basis), unless_like=unedited)


@pytest.mark.slow
def test_das_finds_the_planted_direction_that_theirs_does(planted):
    """Theirs is trained to the counterfactual's class, and ours to its logit difference."""
    discovery = cued_rows(64, seed=1)
    alignment = Alignment(planted, "blocks.0.hook_resid_post", cued_rows(24, seed=0), discovery)
    classes = alignment.choices(tokens(discovery, "counterfactual")).argmax(-1)
    theirs = alignment.theirs(alignment.their_das(classes, alignment.choices, epochs=50))
    found = alignment.ours({"fit": "das", "steps": 50})
    assert (np.sign(found.values) == -np.sign(found.baseline)).all()
    assert distance(found, theirs) < 0.05
    assert distance(alignment.ours({"fit": "das", "steps": 1}), theirs) > 0.5


@pytest.mark.slow
def test_das_finds_what_theirs_does_with_the_same_loss_where_nothing_is_planted(tmp_path):
    """Not at `hook_resid_mid`, where the bridge's edit reaches the MLP but not the stream."""
    network, discovery = toys.biased_model(num_hidden_layers=2, hidden_size=16), random_rows(128, 1)
    model = ei.Model(toys.save(network, tmp_path))
    alignment = Alignment(model, "blocks.0.hook_resid_post", ROWS, discovery)
    goals = logit_diff(alignment.bridge(tokens(discovery, "counterfactual")))
    goal_of = dict(zip(map(tuple, tokens(discovery).tolist()), goals.tolist(), strict=True))

    def squared_error(batch):
        """Two logits whose cross-entropy for class 0 is 30 plus the squared error."""
        wanted = torch.tensor([goal_of.get(tuple(row), 0.0) for row in batch.tolist()])
        error = (logit_diff(alignment.bridge(batch)) - wanted).square()
        return torch.stack([-30 - error, torch.zeros_like(error)], dim=-1)

    classes = torch.zeros(len(discovery), dtype=torch.long)
    theirs = alignment.theirs(alignment.their_das(classes, squared_error, epochs=100))
    assert distance(alignment.ours({"fit": "das"}), theirs) < 0.05
    assert distance(alignment.ours({"fit": "das", "steps": 1}), theirs) > 0.5
