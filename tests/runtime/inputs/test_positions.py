"""Which tokens a name means: in a prompt, in its counterfactual, and in a chat template."""

import plain_hooks as plain
import pytest
import torch
import toys
from tokenizers import Tokenizer, models, pre_tokenizers
from toys import ids, in_memory, predict, random_model
from transformers import PreTrainedTokenizerFast

import pytest_ei as ei
from pytest_ei.gates.validate import review_design
from pytest_ei.runtime.inputs.positions import scored
from pytest_ei.runtime.interventions.episodes import episodes
from pytest_ei.runtime.setup import Setup

YES_NO = {"answer": " yes", "foil": " no"}
DROPS = ei.Ablate("zero", drops=1)


@pytest.fixture(scope="module")
def network():
    return random_model()


@pytest.fixture(scope="module")
def model(network):
    return in_memory(network)


def setup_of(model, at, row, span=None, **keys):
    data = ei.Data([row], span=span)
    claim = ei.Claim("A claim", model=model, target=ei.Heads("L0H0", at=at), data=data, **keys)
    return Setup.of(toys.study_of(claim))


@pytest.mark.parametrize(
    ("at", "prompt", "counterfactual", "cells", "own", "theirs"),
    [
        ("x", "f1 a1 f2 then", "f1 f3 f4 b1 f2 then", {"x": [2]}, [3], [5]),
        ("x", "f1 a1 f2 then", "f1 f3 f4 b1 f2 then", {"x": [0, -1]}, [1, 4], [1, 6]),
        ("x", "a1 f2 f3 a2", "b1 b2 f2 f3 b3", {"x": [1]}, [2], [3]),
        ("x", "a1 f2 f3 f4", "b1 f2 f3 f5 f4", {"x": [0]}, [1], [1]),
        ("x", "f1 a1 then", "f1 b1 then", {"x": "a1"}, [2], [2]),
        ("x", "a1 f1 b1 then", "b1 f1 a1 then", {"x": "a1"}, [1], [1]),
        ("x", "f1 a1 then", "f1 f2 a1 then", {"x": "a1"}, [2], [3]),
        ("last of x", "John Smith then", "f1 John Smith then", {"x": "John Smith"}, [2], [3]),
        ("first of x[-1]", "a1 a2 a1 a2", "a1 a2 b1 b2", {"x": "a1 a2"}, [3], [3]),
        ("x vs y", "f1 a1 then", "b1 f1 then", {"x": "a1", "y": "b1"}, [2], [1]),
        ("x vs y", "f1 a1 then", "b1 b2 b3 then", {"x": [1], "y": [2]}, [2], [3]),
        ("last of x vs y", "Mary then", "John Doe then", {"x": "Mary", "y": "John Doe"}, [1], [2]),
        ("x vs y", "f1 a1", "f1 b1", {"x vs y": "a1"}, [2], [2]),
        ("x[0]", "a1 f1 a1 then", "a1 f1 b1 b2 then", {"x": "a1"}, [1], [1]),
        ("x[-1]", "a1 f1 a1 then", "b1 b2 f1 a1 then", {"x": "a1"}, [3], [4]),
        ("last[0]", "f1 a1 then", "f1 b1 then", {"last": "a1"}, [2], [2]),
    ],
)
def test_a_place_in_both_texts(model, at, prompt, counterfactual, cells, own, theirs):
    places = setup_of(
        model, at, {"prompt": prompt, "counterfactual": counterfactual} | cells
    ).places()
    assert (places.own, places.counterfactual) == ([tuple(own)], [tuple(theirs)])


@pytest.mark.parametrize(
    ("at", "counterfactual", "cells", "said"),
    [
        ("x", "f1 b1 b2 f2 f3 then", {"x": [1]}, "not clear where `x` lies"),
        ("x", "f1 f2 f3 then", {"x": [1]}, "write `x vs COLUMN`"),
        ("x", "f1 b1 b2 f2 f3 then", {"x": "a1"}, "write `x vs COLUMN`"),
        ("x", "f1 f4 a1 f2 then", {"x": "f2"}, "where the words are shifted"),
        ("x vs y", "f1 b1 b2 f2 f3 then", {"x": "a1", "y": "b1 b2"}, "as `last of x vs y`"),
        ("x vs y", "f1 b1 f2 f3 then", {"x": "a1"}, "`y` is not `last`, `all`, `response` or a"),
        ("x[0]", "f3 f4 f1 a1 f2 f3 then", {"x": "f3"}, "`x[0]` may be another one"),
        ("x[0]", "f1 b1 f2 f3 then", {"x": [1, 3]}, "write `first of x`"),
        ("last", "f1 b1 f2 f3 then", {"Last": "a1"}, "`last` is both a keyword"),
        ("all", "f1 b1 f2 f3 then", {"all": "a1"}, "`all` is both a keyword"),
        ("x", "f1 b1 f2 f3 then", {"x": "hen"}, "occurs only inside a word"),
        ("x[0]", "f1 b1 f2 f3 then", {"x": "hen"}, "occurs only inside a word"),
    ],
)
def test_a_place_that_could_be_another_is_refused(model, at, counterfactual, cells, said):
    row = {"prompt": "f1 a1 f2 f3 then", "counterfactual": counterfactual, **YES_NO, **cells}
    found = predict(model, ei.Heads("L0H0", at=at), [row], ei.Patch(restores=0.5))
    assert "row 1: " in found.reason
    assert said in found.reason


def test_a_copy_that_the_counterfactual_replaces_is_not_taken_for_the_one_that_it_keeps(model):
    row = {"prompt": "Mary f1 Mary then", "counterfactual": "Mary f1 John Doe then", "x": "Mary"}
    setup = setup_of(model, "x[-1]", row)
    with pytest.raises(ei.ClaimError, match="row 1: the prompt has 2 of 'Mary' and the count"):
        _ = setup.places().counterfactual
    with pytest.raises(ei.ClaimError, match="may be another one"):
        scored(setup.tokeniser, setup.counterfactuals[0], "x[-1]")


def test_an_aligned_index_is_patched_where_its_token_lies(network, model):
    row = {"prompt": "a1 f2 then", "counterfactual": "b1 b2 f2 then", "x": [1], **YES_NO}
    z = plain.activation(network, ids("<s> a1 f2 then"), 0, "z")[2, :16]
    edits = [(0, "z", plain.setting(3, slice(16), z))]
    wanted = plain.logit_diff(network, ids("<s> b1 b2 f2 then"), ids("yes"), ids("no"), edits)
    found = predict(model, ei.Heads("L0H0", at="x"), [row], ei.Patch(restores=0.5))
    assert found.values == pytest.approx([wanted], abs=1e-5)


def test_a_span_is_aligned_too(model):
    row = {"prompt": "a1 f2 f3", "counterfactual": "b1 b2 f2 f3", "x": [0, 1], "y": [0, 2]}

    def in_counterfactual(span):
        setup = setup_of(model, "last", row, span)
        return scored(setup.tokeniser, setup.counterfactuals[0], span)

    assert in_counterfactual((1, 3)) == (3, 4)
    assert in_counterfactual("x vs y") == (1, 2)
    with pytest.raises(ei.ClaimError, match=r"row 1: .* not clear where the span lies"):
        in_counterfactual("x")
    with pytest.raises(ei.ClaimError, match="cannot take one token"):
        in_counterfactual("last of y")


def test_a_part_of_a_word_is_named_only_on_purpose(network):
    pieces = ["<s>", "wo", "##man", "13", "##24"]
    core = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="<s>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    words = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")
    model, row = (
        in_memory(network, tokenizer=words),
        {"prompt": "woman 1324", "x": "man", "y": "24"},
    )
    with pytest.raises(ei.ClaimError, match=r"inside a word .* write `x\[0\]`"):
        _ = setup_of(model, "x", row).places().own
    assert setup_of(model, "x[0]", row).places().own == [(2,)]
    assert setup_of(model, "y", row).places().own == [(4,)]


def test_a_token_that_the_embeddings_lack(network):
    words = toys.tokenizer()
    words.add_tokens(["novel"])
    rows = [{"prompt": prompt, **YES_NO} for prompt in ("f1", "f1 novel")]
    found = predict(in_memory(network, tokenizer=words), ei.Heads("L0H0"), rows, DROPS)
    assert "row 2: `prompt` 'f1 novel' has a token that the model's" in found.reason


@pytest.mark.parametrize(
    ("at", "said"),
    [
        ("last of cue[0]+1", None),
        ("cue vs filler", None),
        ("cues", "`cues` is not"),
        ("cue vs fillers", "`fillers` is not"),
        ("all", "both a keyword"),
    ],
)
def test_validation_reads_a_place_as_a_run_does(planted, at, said):
    rows = [row | {"all": 1} for row in toys.cue_rows(4)]
    keys = toys.true_claim(planted, target=ei.Heads("L0H0", at=at), data={"rows": rows})
    obstacles = review_design(toys.study_of(ei.Claim(**keys)))["obstacles"][ei.Gate.BOUNDARY]
    assert [said in each["reason"] for each in obstacles] == ([True] if said else [])


@pytest.mark.parametrize("bos", ["", "<s> "])
@pytest.mark.parametrize("content", ["content", "content | trim"])
@pytest.mark.parametrize("prompt", ["f1", "f1\n"])
def test_a_chat_prompt_is_found_by_the_templates_structure(network, bos, content, prompt):
    """The template has the row's word too, before it and after it."""
    words = toys.tokenizer(chat_template=f"{bos}f1 f2 {{{{ messages[0].{content} }}}} f3 f1")
    model, rows = in_memory(network, tokenizer=words), [{"prompt": prompt}]
    target, keys = ei.Heads("L0H0", at="all"), {"metric": "loss", "system": {"chat": True}}
    found = predict(model, target, rows, DROPS, **keys)
    wanted = -plain.score(network, ids(f"{bos}f1 f2"), ids("f1"))
    assert found.baseline == pytest.approx([wanted], abs=1e-5)


@pytest.mark.parametrize(("end", "piece"), [("\n", "b"), (":", "\u2581b")])
def test_a_word_gets_its_space_only_if_the_chat_template_ends_in_none(network, end, piece):
    pieces = ["<s>", "\u2581", "a", "b", "\n", ":", "\u2581b"]
    core = Tokenizer(models.BPE({each: n for n, each in enumerate(pieces)}, [("\u2581", "b")]))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    template = f"{{{{ messages[0].content + {end!r} }}}}"
    words = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", chat_template=template)
    data = ei.Data([{"prompt": "a", "answer": "b"}], answers_as="words")
    model, keys = in_memory(network, tokenizer=words), {"system": {"chat": True}}
    found = predict(model, ei.Heads("L0H0"), data, DROPS, metric="log_prob", **keys)
    wanted = plain.score(network, [pieces.index("a"), pieces.index(end)], [pieces.index(piece)])
    assert found.baseline == pytest.approx([wanted], abs=1e-5)


def test_a_template_that_repeats_the_text_has_no_one_place_for_it(network):
    words = toys.tokenizer(chat_template="{{ messages[0].content }} f3 {{ messages[0].content }}")
    model, row = in_memory(network, tokenizer=words), {"prompt": "f1 a1", "x": "a1"}
    assert setup_of(model, "last", row, system={"chat": True}).places().own == [(4,)]
    with pytest.raises(ei.ClaimError, match="row 1: the chat template does not keep"):
        _ = setup_of(model, "x", row, system={"chat": True}).places().own


def test_a_checkpoints_generation_config_does_not_change_greedy_text():
    network, tokens = random_model(), ids("<s> f1 f2")
    for _ in range(8):
        tokens.append(int(plain.log_probs(network, tokens)[-1].argmax()))
    greedy = toys.tokenizer().decode(tokens[3:])
    network.generation_config.update(repetition_penalty=5.0, suppress_tokens=[tokens[-1]])
    assert network.generate(torch.tensor([tokens[:3]]), max_new_tokens=8)[0].tolist() != tokens
    system = {"behaviour": {"matches": "yes", "tokens": 8}}
    (episode,) = episodes(setup_of(in_memory(network), "last", {"prompt": "f1 f2"}, system=system))
    assert episode.proposal == greedy
    assert network.generation_config.repetition_penalty == 5
