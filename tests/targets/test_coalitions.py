"""Groups of latents, in a linear model where each word is a latent of known effect."""

import numpy as np
import pytest
import torch
import toys
from scipy.stats import pearsonr
from toys import WIDTH, WORDS, gate_of, observe, predict
from transformers import AutoModelForCausalLM

import pytest_ei as ei
from pytest_ei.analysis.worlds import planted_groups
from pytest_ei.registration.fingerprint import fingerprint
from pytest_ei.report import figures, plots
from pytest_ei.spec.claims.located import locate

VOCABULARY, LENGTH = WORDS[-48:], 12
TOPICS = [list(range(start, start + 12)) for start in range(0, 48, 12)]
# Three words of the first topic carry nearly all of the effect; the second is loud and idle.
WEIGHTS = np.array([-30, -0.3, -0.3, -30, -0.3, -30] + [-0.3] * 42)
SIZES = np.array([1.0] * 12 + [3.0] * 12 + [1.0] * 24)


@torch.no_grad()
def topic_model(folder, sizes=SIZES, weights=WEIGHTS):
    """The margin of yes over no is the mean over tokens of a word's size times its weight."""
    network = toys.random_model(
        num_hidden_layers=2, layer_norm_epsilon=1e6, tie_word_embeddings=False
    )
    for name, weight in network.named_parameters():
        weight.fill_(1e3 if "ln_" in name and name.endswith("weight") else 0)
    network.transformer.wte.weight[-48:, :48] = torch.diag(torch.tensor(sizes))
    attention = network.transformer.h[1].attn
    attention.c_attn.weight[:48, 2 * WIDTH] = torch.tensor(weights)
    attention.c_attn.weight[50, 2 * WIDTH] = -weights.sum()  # undoes the centring
    attention.c_proj.weight[0, 60] = 1
    network.lm_head.weight[WORDS.index("yes"), 60:62] = torch.tensor([1.0, -1.0])
    return ei.Model(toys.save(network, folder))


def passages(count, seed, topics=TOPICS):
    rng = np.random.default_rng(seed)
    drawn = (rng.choice(topics[index % len(topics)], LENGTH) for index in range(count))
    prompts = (" ".join([*(VOCABULARY[word] for word in words), "then"]) for words in drawn)
    return [{"prompt": prompt, "answer": " yes", "foil": " no"} for prompt in prompts]


def counts(rows):
    return np.array([[row["prompt"].split().count(word) for word in VOCABULARY] for row in rows])


ROWS, DISCOVERY, FEW = passages(160, 0), passages(160, 1), passages(6, 0)
MIXED = passages(160, 2, [list(range(48))])
EFFECTS = -counts(ROWS) * WEIGHTS * SIZES / (LENGTH + 2)


def dictionary(folder, order=slice(48), **keys):
    rows = torch.eye(WIDTH)[order]
    return {"source": toys.save_dictionary(folder, rows, rows, **keys)}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    class World:
        model = topic_model(tmp_path_factory.mktemp("topics"))
        words = dictionary(tmp_path_factory.mktemp("words"))

        def target(self, which="strongest", **keys):
            return ei.Coalition(which, dictionary=self.words, **keys)

        def predict(self, check, rows=ROWS, target=None):
            return predict(self.model, target or self.target(), rows, check, discovery=DISCOVERY)

        def latents(self, latents=TOPICS[0]):
            return ei.Latents(dictionary=self.words, latents=latents, at="all")

        def gate(self, name, target=None, discovery=DISCOVERY, **keys):
            target = target or self.target()
            return gate_of(name, self.model, target, ROWS, discovery=discovery, **keys)

    return World()


def members_of(finding):
    return [int(name.split()[1]) for name in finding.details["found"]]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "groups"), [("kmeans", 3), ("kmeans", 6), ("hierarchical", 4)])
def test_planted_groups_and_their_number_are_recovered(method, groups):
    x = planted_groups(np.random.default_rng(0), groups, items=400)
    found = ei.analysis.coalitions(x, method=method)
    assert found.status == "pass"
    assert found.groups == np.arange(10 * groups).reshape(groups, 10).tolist()


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="kmeans"):
        ei.analysis.coalitions(planted_groups(np.random.default_rng(0)), method="k-means")


@pytest.mark.parametrize("x", [np.ones((50, 20)), np.eye(4, 20), np.full((50, 20), np.nan)])
def test_clustering_too_little_is_unknown(x):
    assert ei.analysis.coalitions(x).status == "unknown"


@pytest.mark.slow
def test_the_strongest_group_beats_its_controls_and_the_loudest_does_not(world):
    strongest = world.predict({"ablate": {"with": "zero", "rises": 0.5, "controls": 39}})
    assert (strongest.status, members_of(strongest)) == ("pass", TOPICS[0])
    assert strongest.estimate == pytest.approx(EFFECTS[:, :12].sum(axis=1).mean(), rel=1e-3)
    loudest = world.predict(ei.Ablate("zero", rises=0.5), target=world.target("loudest"))
    assert (loudest.status, members_of(loudest)) == ("fail", TOPICS[1])


@pytest.mark.slow
def test_the_smallest_subset_is_exact(world):
    found = world.predict(ei.Subset(keeps=0.9, at_most=8))
    assert (found.status, found.details["subset"]) == ("pass", [0, 3, 5])
    share = EFFECTS[:, [0, 3, 5]].sum() / EFFECTS[:, :12].sum()
    assert found.estimate == pytest.approx(share, rel=1e-3)
    assert world.predict(ei.Subset(keeps=0.9, at_most=2)).status == "fail"


@pytest.mark.slow
def test_members_add_up_in_a_linear_model(world):
    found = world.predict(ei.Members("above_best", by=0.2))
    alone = EFFECTS[:, :12].mean(axis=0)
    assert found.status == "pass"
    assert found.estimate == pytest.approx(alone.sum() - alone.max(), rel=1e-3)
    for shows in ("above_sum", "below_sum"):
        assert world.predict(ei.Members(shows, by=0.05)).status == "fail"


def test_a_subset_that_was_cut_too_fine_does_not_refute_a_larger_one(world):
    """On these discovery rows one word does it all, and on the tested rows three are needed."""
    lopsided = passages(40, 1, [[0] * 100 + [3, 5] * 2 + [1, 2, 4] * 10])
    check = ei.Subset(keeps=0.8, at_most=3)
    found = predict(world.model, world.latents(), ROWS, check, discovery=lopsided)
    assert (found.status, found.details["subset"]) == ("pass", [0, 3, 5])


@pytest.mark.parametrize(
    ("curve", "holds", "fails"),
    [(torch.tanh, "above_sum", "below_sum"), (torch.square, "below_sum", "above_sum")],
)
def test_a_curved_metric_parts_the_group_from_the_sum_of_its_members(world, curve, holds, fails):
    def metric(logits, _row):
        return curve(logits[WORDS.index("yes")])

    margins = torch.tensor(-EFFECTS.sum(axis=1))
    alone = sum(curve(margins + torch.tensor(x)) - curve(margins) for x in EFFECTS[:, :12].T)
    whole = curve(margins + torch.tensor(EFFECTS[:, :12].sum(axis=1))) - curve(margins)
    found, other = (
        world.predict(ei.Members(shows, by=0.05, metric=metric), target=world.latents())
        for shows in (holds, fails)
    )
    assert (found.status, other.status) == ("pass", "fail")
    assert found.estimate == pytest.approx(abs(float((whole - alone).mean())), rel=1e-3)


@pytest.mark.slow
def test_a_group_does_not_exceed_a_member_that_does_more_the_other_way(world, tmp_path):
    model = topic_model(tmp_path, weights=np.array([-66.0] + [10] * 11 + [0] * 36))
    found = predict(model, world.latents(), passages(800, 0), ei.Members("above_best", by=0.05))
    assert abs(found.details["members"][0]) > abs(found.details["group"])
    assert found.status != "pass"
    assert found.estimate < 0


@pytest.mark.slow
@pytest.mark.parametrize("check", [ei.Members("above_best", by=0.2), ei.Groups(rises=0.5)])
def test_a_group_that_is_silent_on_the_items_refutes_nothing(world, check):
    assert world.predict(check, passages(60, 0, TOPICS[1:])).status == "unknown"


def test_an_effect_within_rounding_is_not_unrelated_to_loudness(world, tmp_path):
    model = topic_model(tmp_path, weights=np.array([0.0] * 12 + [-30] * 36))
    found = predict(model, world.latents(), MIXED, ei.Loudness(unrelated=0.5))
    assert (found.status, "rounding" in found.reason) == ("unknown", True)


def test_loudness_is_unrelated_where_idle_members_make_the_noise(world):
    group = [0, *TOPICS[1]]
    found = world.predict(ei.Loudness(unrelated=0.4), MIXED, world.latents(group))
    loud = (counts(MIXED) * SIZES)[:, group]
    wanted = pearsonr(loud.sum(axis=1), -loud @ WEIGHTS[group]).statistic
    assert (found.status, found.estimate) == ("pass", pytest.approx(wanted, abs=1e-3))


def test_loudness_is_not_unrelated_to_an_effect_whose_signs_cancel(world):
    swapped = {"answer": " no", "foil": " yes"}
    rows = [row | swapped if index // 4 % 2 else row for index, row in enumerate(ROWS)]
    assert world.predict(ei.Loudness(unrelated=0.5), rows, world.latents()).status == "fail"


@pytest.mark.slow
def test_loudness_foretells_the_effect_on_a_passage_here(world):
    found = world.predict(ei.Loudness(related=0.5))
    wanted = pearsonr(counts(ROWS)[:, :12].sum(axis=1), EFFECTS[:, :12].sum(axis=1)).statistic
    assert (found.status, found.estimate) == ("pass", pytest.approx(wanted, abs=1e-3))
    assert world.predict(ei.Loudness(unrelated=0.3)).status == "fail"


def test_four_groups_cannot_show_that_loudness_is_unrelated(world):
    assert world.predict(ei.Loudness(per="group", unrelated=0.5)).status == "unknown"


@pytest.mark.slow
def test_only_the_planted_group_survives_the_max_statistic(world):
    found = world.predict(ei.Groups(rises=0.5, controls=39))
    assert found.status == "pass"
    assert [x["status"] for x in found.details["by_group"]] == ["pass", "fail", "fail", "fail"]
    assert world.predict(ei.Groups(rises=5, controls=39)).status == "fail"


@pytest.mark.slow
def test_a_random_edit_counts_against_a_group_in_either_direction(world):
    """One group holds most latents, so no other set is like it."""
    topics = [list(range(36)), TOPICS[3]]
    rows, known = passages(60, 0, topics), passages(160, 1, topics)
    check = ei.Groups(rises=0.1, controls=19)
    found = predict(world.model, world.target(k=2), rows, check, discovery=known)
    assert min(found.details["by_group"][0]["controls"]) > 0
    assert found.details["by_group"][0]["status"] != "fail"


@pytest.mark.slow
def test_controls_that_share_a_large_groups_members_cannot_refute_it(world):
    """All three words that matter are in the group, and so in most sets as large."""
    check = ei.Ablate("zero", rises=0.5, controls=39)
    found = world.predict(check, target=world.latents(list(range(44))))
    assert (found.status, found.details["controls"]["as_strong"]) == ("unknown", 10)
    assert "not shown to be special" in found.reason


def test_one_loud_member_does_not_make_unrelated_ones_tight(world):
    group = world.latents([0, 1, 12])
    assert counts(MIXED)[:, 12].var() * 9 > 3 * counts(MIXED)[:, :2].var(axis=0).sum()
    shapes = [observe(world.model, group, MIXED, ei.Shape(x)).status for x in ("tight", "loose")]
    assert shapes == ["fail", "pass"]


def test_one_member_among_silent_ones_has_no_shape(world):
    rows = passages(60, 0, TOPICS[:1])
    found = observe(world.model, world.latents([0, *TOPICS[1]]), rows, ei.Shape("tight"))
    assert (found.status, found.crashed) == ("unknown", False)


def test_a_shape_needs_twenty_groups(world):
    rows = ei.Data([row | {"part": index // 16} for index, row in enumerate(ROWS)], unit="part")
    found = observe(world.model, world.latents(), rows, ei.Shape("loose", first=0.9))
    assert (found.status, "add groups" in found.next_step) == ("unknown", True)


@pytest.mark.slow
def test_chance_does_not_tighten_many_members_on_few_items():
    arrays = np.random.default_rng(0).normal(size=(10, 40, 20))
    assert all(ei.analysis.spectrum(x).first.interval(0.05)[0] <= 1 / 20 for x in arrays)


def test_a_shape_must_also_meet_a_bar_that_is_given(world):
    check = ei.Shape("tight", first=0.2, at_least=0.9)
    assert observe(world.model, world.latents(), ROWS, check).status == "fail"


@pytest.mark.slow
def test_the_shape_follows_numpys_spectrum(world):
    variances = np.linalg.eigvalsh(np.corrcoef(counts(ROWS)[:, :12].T))
    tight, loose, unknown = (
        observe(world.model, world.target(at="all"), rows, check, discovery=DISCOVERY)
        for rows, check in [
            (ROWS, ei.Shape("tight", first=0.2)),
            (ROWS, ei.Shape("loose", first=0.2)),
            (FEW, ei.Shape("tight")),
        ]
    )
    assert [tight.status, loose.status, unknown.status] == ["pass", "fail", "unknown"]
    assert tight.estimate == pytest.approx(variances[-1] / variances.sum(), rel=1e-3)


@pytest.mark.parametrize(
    "check",
    [
        ei.Members("above_best", by=0.2),
        ei.Subset(keeps=0.9, at_most=8),
        ei.Loudness(related=0.5),
        ei.Groups(rises=0.5),
    ],
    ids=lambda check: check.kind,
)
def test_too_few_items_or_no_controls_are_unknown(world, check):
    assert world.predict(check, FEW).status == "unknown"
    assert world.predict(check.but(controls=0)).status == "unknown"


@pytest.mark.slow
def test_the_report_draws_each_checks_threshold_once(world, monkeypatch):
    monkeypatch.setattr(plots, "forest", lambda _rows, _axis, bars=(), **_: [*filter(None, bars)])
    shapes = ei.Shape("tight", first=0.2, at_most=0.9), ei.Shape("loose", first=0.3)
    checks = ei.Members("above_best", by=0.2), ei.Subset(keeps=0.9, at_most=8)
    found = [observe(world.model, world.latents(), ROWS, check) for check in shapes]
    found += map(world.predict, (*checks, ei.Groups(rises=0.5, controls=19)))
    drawn = [each.svg for check in found for each in figures.of_check(check.to_record())]
    bars = [each for each in drawn if each and isinstance(each, list)]
    assert bars == [[0.2, 0.9], [0.3], [0.2], [0.9], [0.5]]


@pytest.mark.slow
def test_a_fine_tune_is_sorted_into_classes_and_the_reweighted_carry_it(world, tmp_path):
    before = SIZES.copy()
    before[[0, 3]], before[40] = 0.4, 0
    base = topic_model(tmp_path, before)
    check = ei.Carries(0.5, controls=39)
    found, new = (
        world.predict(check, target=world.target("all", among=among, base=base))
        for among in ("reweighted", "new")
    )
    changes = (EFFECTS * (1 - before / SIZES)).sum(axis=0)
    assert (found.status, members_of(found)) == ("pass", [0, 3])
    assert found.estimate == pytest.approx(changes[[0, 3]].sum() / changes.sum(), rel=1e-3)
    assert (new.status, members_of(new)) == ("fail", [40])
    sizes = {name: each["latents"] for name, each in found.details["classes"].items()}
    assert sizes == {"shared": 45, "new": 1, "lost": 0, "reweighted": 2}
    same = world.target("all", among="shared", base=world.model)
    assert world.predict(check, target=same).status == "unknown"


@pytest.mark.slow
def test_the_base_model_is_scored_by_its_own_unembedding(world, tmp_path):
    before = SIZES.copy()
    before[[0, 3]] = 0.4

    def carried(base):
        target = world.target("all", among="reweighted", base=base)
        return world.predict(ei.Carries(0.5, controls=0), target=target)

    alike = carried(topic_model(tmp_path / "alike", before))
    other = topic_model(tmp_path / "other", before)
    network = AutoModelForCausalLM.from_pretrained(other.source)
    network.lm_head.weight.data *= 2
    network.save_pretrained(other.source)
    # The gap to the base, b - t, becomes 2b - t, and what the patch changes stays.
    tuned, change = np.mean(alike.baseline), np.mean(alike.values) - np.mean(alike.baseline)
    base = tuned + change / alike.estimate
    assert carried(other).estimate == pytest.approx(change / (2 * base - tuned), rel=1e-3)


def test_carries_takes_no_margin():
    with pytest.raises(ValueError, match="takes no `within`"):
        ei.Carries(0.5, within=0.1)


def test_a_base_model_with_another_vocabulary_is_unknown(world, tmp_path):
    base = topic_model(tmp_path)
    file = tmp_path / "tokenizer.json"
    file.write_text(file.read_text().replace(f'"{VOCABULARY[0]}"', '"another"'))
    found = world.predict(ei.Carries(0.5), target=world.target("all", among="shared", base=base))
    assert (found.status, found.reason) == ("unknown", "the two models have different vocabularies")


def test_the_base_models_weights_are_registered(world, tmp_path):
    def hashed():
        target = world.target("all", among="new", base=ei.Model(tmp_path))
        return fingerprint(locate(ei.Claim("c", model=world.model, target=target)))["target"]

    topic_model(tmp_path)
    first = hashed()
    topic_model(tmp_path, 2 * SIZES)
    assert hashed() != first


@pytest.mark.slow
def test_gate_4_tests_the_clustering(world):
    found = [
        next(x.status for x in world.gate("evidence", discovery=rows) if x.kind == "clustering")
        for rows in (DISCOVERY, MIXED, passages(6, 3))
    ]
    assert found == ["pass", "fail", "unknown"]


@pytest.mark.slow
def test_gate_6_finds_the_group_again_unless_the_corpus_groups_words_otherwise(world, tmp_path):
    other_topics = [list(range(start, 48, 4)) for start in range(4)]
    across = {
        "seeds": 1,
        "clusters": [3, 4],
        "corpora": [{"rows": x} for x in (passages(160, 4), passages(160, 5, other_topics))],
        "dictionaries": [
            dictionary(tmp_path / "seed", list(range(47, -1, -1))),
            dictionary(tmp_path / "layer", site="blocks.0.hook_resid_pre"),
            dictionary(tmp_path / "same layer", site="blocks.1.hook_resid_pre"),
        ],
        "controls": 19,
    }
    findings = world.gate("invariance", predicts=[ei.Ablate("zero", rises=0.5)], across=across)
    matches = [each for each in findings if each.kind == "match"]
    assert [(x.details.get("axis"), x.status) for x in matches] == [
        ("seeds", "pass"),
        ("clusters", "pass"),
        (None, "unknown"),  # four is the claim's own number
        ("dictionary seeds", "pass"),
        ("layers", "pass"),
        ("dictionary seeds", "pass"),  # one block's output is the next one's input
        ("corpora", "pass"),
        ("corpora", "fail"),
    ]
    assert any("another size" in each.reason for each in findings if each.status == "unknown")
