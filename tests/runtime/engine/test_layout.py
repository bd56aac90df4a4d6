"""Short passes against whole ones, for edits that begin at other tokens in each row."""

import random

import numpy as np
import plain_hooks as plain
import pytest
import torch
import toys
from torch.utils.flop_counter import FlopCounterMode
from toys import FILLERS, ids, in_memory, random_model

import pytest_ei as ei
from pytest_ei.runtime import metrics, moves
from pytest_ei.runtime.engine import clean
from pytest_ei.runtime.engine.layout import packed
from pytest_ei.runtime.engine.passes import Edit
from pytest_ei.runtime.engine.trace import Shortcut
from pytest_ei.runtime.inputs.batches import padded, read
from pytest_ei.runtime.interventions import effects
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.site import Site

SITES = ["hook_resid_pre", "hook_resid_post", "attn.hook_z", "attn.hook_k", "attn.hook_q"]
SITES += ["hook_attn_out", "hook_mlp_out", "mlp.hook_post", "ln1.hook_normalized"]
YES_NO = {"answer": " yes", "foil": " no"}
MODELS = {
    "gpt2": {},
    "gpt_neox": {},
    "llama": {"num_key_value_heads": 2},
    "gpt_neo": {"attention_types": [[["local"], 3]], "num_layers": 3, "window_size": 16},
}


def rows_that_begin_alike(count=9, seed=0):
    rng = random.Random(seed)
    texts = (
        FILLERS[: rng.randint(0, 6)] + rng.sample(FILLERS, rng.randint(1, 8)) for _ in range(count)
    )
    return [{"prompt": " ".join(words), **YES_NO} for words in texts]


def setup_of(network, rows, metric="logit_diff", target=None, **options):
    target = target or ei.Heads("L1H0")
    claim = ei.Claim("c", model=in_memory(network), target=target, data=rows, metric=metric)
    return Setup.of(toys.study_of(claim, **options))


def random_edit(rng, setup):
    layer, sparse = rng.randrange(3), rng.random()
    at = [
        [p for p in range(len(each.tokens)) if rng.random() < sparse / 3] for each in setup.prompts
    ]
    scale = torch.tensor([rng.uniform(-1, 1) for _ in at])
    return Edit(
        Site(f"blocks.{layer}.{rng.choice(SITES)}"),
        padded(at, setup.subject.device),
        lambda x, prompts: scale[prompts, None, None] * x.roll(1, -1),
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A forward hook edited")
@pytest.mark.parametrize("metric", ["logit_diff", "loss"])
@pytest.mark.parametrize("architecture", MODELS)
def test_any_edits_give_what_whole_passes_give(architecture, metric):
    setup = setup_of(
        random_model(architecture, **MODELS[architecture]), rows_that_begin_alike(), metric
    )
    short, whole = (metrics.engine_for(setup, setup.prompts) for _ in range(2))
    assert short.shortcut is Shortcut.FOCUSED
    whole.shortcut, rng = Shortcut.NONE, random.Random(0)
    for count in (1, 1, 1, 2, 3, 14):
        conditions = [
            [random_edit(rng, setup) for _ in range(rng.randint(0, 3))] for _ in range(count)
        ]
        expected = whole.values(conditions)
        np.testing.assert_allclose(short.values(conditions), expected, atol=1e-4)
        site = Site(f"blocks.{rng.randrange(3)}.{rng.choice(SITES)}")
        torch.testing.assert_close(
            *(each.states(conditions[0], [site]) for each in (short, whole)), atol=1e-4, rtol=1e-4
        )
    assert np.ptp(expected, axis=0).max() > 0.05


@pytest.mark.parametrize("seed", range(20))
def test_every_copy_gets_places_of_its_own_within_the_limits(seed):
    rng = np.random.default_rng(seed)
    reach, tokens = int(rng.integers(8, 300)), int(rng.choice([1, 64, 2048]))
    stop = rng.integers(1, reach + 1, rng.integers(1, 30))
    start = np.minimum(rng.integers(0, 2 * stop, (rng.integers(1, 60), len(stop))), stop)
    laid = np.zeros_like(start)
    for layout in packed(start, stop, tokens, reach):
        places = layout.places(np.arange(reach)[None])
        taken = places[places >= 0]
        assert len(set(taken)) == len(taken)
        assert (layout.rows[taken // layout.width] == layout.row[np.nonzero(places >= 0)[0]]).all()
        assert (layout.positions.ravel()[taken] == np.nonzero(places >= 0)[1]).all()
        assert layout.prefix + layout.width <= reach
        np.add.at(laid, (layout.condition, layout.row), (places >= 0).sum(1))
    assert (laid == stop - start).all()


def products(work):
    """The multiplications in the linear maps of `work`."""
    with FlopCounterMode(display=False) as counter, pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_ei.runtime.compute.kernels._HAS_ONEDNN", False)
        work()
    counts = counter.get_flop_counts().get("Global", {})
    return sum(counts.get(op, 0) for op in (torch.ops.aten.addmm, torch.ops.aten.mm)) // 2


SQUARE = toys.WIDTH**2  # a GPT-2 block holds twelve: q, k, v, the output, and eight in its MLP


def test_copies_share_the_work_before_the_edit_and_skip_what_is_not_read():
    network = random_model(max_position_embeddings=64)
    setup = setup_of(network, [{"prompt": " ".join(FILLERS[:8]), **YES_NO}])
    engine = metrics.engine_for(setup, setup.prompts)
    last_five = padded([range(4, 9)], setup.subject.device)
    conditions = [[Edit(Site("blocks.1.attn.hook_z"), last_five, lambda x, _: -x)]] * 10
    engine.values(conditions)
    edited_layer, last_layer = 5 * 3 + 10 * 5 * 9, 10 * 5 * 2 + 10 * 10
    assert products(lambda: engine.values(conditions)) == (edited_layer + last_layer) * SQUARE


def test_reading_and_editing_share_one_clean_pass_which_computes_a_beginning_once():
    rows = [{"prompt": " ".join([*FILLERS[:9], last]), **YES_NO} for last in FILLERS[10:20]]
    setup, distinct_tokens = setup_of(random_model(), rows), 10 + 10
    engine = metrics.engine_for(setup, setup.prompts)
    asked = engine.readout.sequences, [(Site("blocks.1.hook_resid_post"), engine.readout.reads)]
    assert products(lambda: clean.read(engine.traces, *asked)) == distinct_tokens * 24 * SQUARE
    assert products(lambda: engine.values([()])) == distinct_tokens * 12 * SQUARE
    assert products(lambda: clean.read(engine.traces, *asked)) == 0
    torch.testing.assert_close(
        clean.read(engine.traces, *asked), read(setup.subject, *asked), atol=1e-4, rtol=1e-4
    )


@pytest.mark.slow
def test_a_sparse_latent_is_removed_as_plain_hooks_remove_it(tmp_path):
    network, rows, basis = random_model(), rows_that_begin_alike(24), toys.frame()
    both, bias = torch.cat([basis, -basis]), torch.zeros(2 * toys.WIDTH)
    texts = [ids(row["prompt"]) for row in rows]
    seen = torch.cat([plain.activation(network, [0, *each], 0, "block")[1:] for each in texts])
    bias[0] = -(seen @ basis[0]).quantile(0.9) - 1e-3
    folder = toys.save_dictionary(tmp_path, both, both, bias=bias)
    target = ei.Latents([0], dictionary={"source": folder}, at="all")

    def effect(shortcut):
        setup = setup_of(network, rows, "loss", target)
        engine = metrics.engine_for(setup, setup.prompts)
        engine.shortcut = shortcut
        return effects.Effect(setup, engine, moves.ablation(setup, "zero"))

    def remove(x):
        x[1:] -= (x[1:] @ basis[0] + bias[0]).relu()[:, None] * basis[0]
        return x

    short, whole = effect(Shortcut.FOCUSED), effect(Shortcut.NONE)
    wanted = [
        -plain.score(network, [0], each, [(0, "block", remove)]) / len(each) for each in texts
    ]
    np.testing.assert_allclose(short.values, wanted, atol=1e-4)
    assert 3 < (short.values == short.baseline).sum() < 21
    np.testing.assert_allclose(
        *(toys.control_values(each, 19) for each in (short, whole)), atol=1e-4
    )
