"""Rows of `messages`: their tokens, and positions by role and turn."""

import csv
import json

import numpy as np
import pytest
import torch
import toys
from toys import turns

import pytest_ei as ei
from pytest_ei.runtime.inputs.corpus import Corpus, CorpusToken
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.data.overlap import why_not_other

TALK = turns("a1 f21 a2", "b1 b2", " a3 a1 ", system="f1")
WRITTEN = "f20 f1 f23 f21 a1 f21 a2 f23 f22 b1 b2 f23 f21 a3 a1 f23 f22"


@pytest.fixture(scope="module")
def network():
    return toys.random_model()


@pytest.fixture(scope="module")
def model(network, tmp_path_factory):
    words = toys.tokenizer(chat_template=toys.CHAT_TEMPLATE)
    return ei.Model(toys.save(network, tmp_path_factory.mktemp("chat"), words))


def setup_of(model, data, at="last", **keys):
    claim = ei.Claim("A claim", model=model, target={"layer": 0, "at": at}, data=data, **keys)
    return Setup.of(toys.study_of(claim))


def tokens_of(model, row, **keys):
    return list(setup_of(model, [row], **keys).prompts[0].tokens)


def test_a_conversation_is_the_templates_tokens_and_no_others(model):
    assert tokens_of(model, {"messages": TALK}) == toys.ids(WRITTEN)


def test_a_prefilled_answer_is_left_open(model):
    assert tokens_of(model, {"messages": turns("a1", "b1 b2")}) == toys.ids("f21 a1 f23 f22 b1 b2")


def test_a_systems_prompt_opens_the_system_turn(model):
    system = {"prompt": "f5"}
    found = tokens_of(model, {"messages": turns("a1")}, system=system)
    assert found == toys.ids("f20 f5 f23 f21 a1 f23 f22")
    assert tokens_of(model, {"messages": TALK}, system=system)[:4] == toys.ids("f20 f5 f1 f23")


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("system", (1,)),
        ("user", (4, 5, 6, 13, 14)),
        ("user[0]", (4, 5, 6)),
        ("last of user[-1]", (14,)),
        ("user[1]+1", (15,)),
        ("assistant", (9, 10)),
        ("response", (16,)),
        ("word", (5,)),  # and not the template's own copies of it
    ],
)
def test_positions_by_role_and_turn(model, at, expected):
    assert setup_of(model, [{"messages": TALK, "word": "f21"}], at).places().own == [expected]


def test_what_a_system_adds_is_no_part_of_a_turn(model):
    setup = setup_of(model, [{"messages": TALK}], "system", system={"prompt": "f5 f6"})
    assert setup.places().own == [(3,)]


@pytest.mark.parametrize(
    ("known", "tested", "is_shared"),
    [
        (turns("a1"), [{"content": "a1", "role": "user"}], True),
        (turns("a1", "b1"), turns("a1"), True),
        (turns("a1"), turns("a1", "b1"), True),
        (turns("a1", "b1"), turns("a1", "b2"), False),
    ],
)
def test_a_question_that_was_fitted_on_is_not_held_out(model, known, tested, is_shared):
    one, other = (setup_of(model, [{"messages": each}]).items for each in (known, tested))
    assert any(other.ties_to(one)) == is_shared


def test_the_same_questions_with_a_word_added_are_not_other_items(model):
    own, other = (
        setup_of(model, [{"messages": turns(f"a{n}{end}")} for n in range(20)]).items
        for end in ("", " then")
    )
    assert "the same text before or after" in why_not_other(own, other)


def test_a_turn_that_is_not_there_names_the_row(model):
    with pytest.raises(ei.ClaimError, match=r"row 1: `assistant` names a turn that is not there"):
        _ = setup_of(model, [{"messages": turns("a1")}], "assistant").places().own


def test_a_counterfactual_in_text_replaces_the_last_turn(model):
    setup = setup_of(model, [{"messages": turns("a1", system="f1"), "counterfactual": "b1 b2"}])
    assert list(setup.counterfactuals[0].tokens) == toys.ids("f20 f1 f23 f21 b1 b2 f23 f22")
    assert setup.places(at="user").counterfactual == [(4, 5)]


def test_in_plain_text_a_column_called_response_is_still_a_piece(model):
    rows = [{"prompt": "a1 a2 a3", "response": "a2"}]
    assert setup_of(model, rows, "response").places().edited == [(2,)]


@pytest.mark.parametrize("printed", [json.dumps, repr])
def test_a_table_holds_conversations_as_json_or_as_pandas_prints_them(model, tmp_path, printed):
    with (file := tmp_path / "talk.csv").open("w") as table:
        csv.writer(table).writerows([["Messages", "label"], [printed(TALK), 1]])
    assert list(setup_of(model, file).prompts[0].tokens) == toys.ids(WRITTEN)


def test_columns_chooses_the_conversation_over_a_prompt(model):
    data = {"rows": [{"prompt": "a1", "talk": TALK}], "columns": {"messages": "talk"}}
    assert list(setup_of(model, data).prompts[0].tokens) == toys.ids(WRITTEN)


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ("a1", "not a list of turns"),
        ([{"from": "human", "value": "a1"}], "turn 1 of `messages` has the keys from, value"),
        ([{"role": "human", "content": "a1"}], "has the role 'human'"),
        ([{"role": "user", "content": 3}], "the `content` of turn 1 of `messages` is 3"),
    ],
)
def test_a_broken_conversation_names_its_turn(model, messages, message):
    with pytest.raises(ei.ClaimError, match=message):
        tokens_of(model, {"messages": messages})


def test_a_model_with_no_template_is_refused(planted):
    with pytest.raises(ei.ClaimError, match="has no chat template"):
        tokens_of(planted, {"messages": TALK})


def test_an_edit_at_the_response_reaches_the_answers_tokens(model, network):
    rows = [{"messages": turns(f"a{n} f1"), "answer": " b1 b2 b3"} for n in range(20)]
    target = {"layer": "blocks.1.hook_mlp_out", "at": "response"}
    check = {"ablate": {"with": "zero", "drops": 1, "controls": 0}}
    found = toys.predict(model, target, rows, check, metric="log_prob")

    ids = torch.tensor([toys.ids(f"f21 a{n} f1 f23 f22 b1 b2 b3") for n in range(20)])
    kept = (torch.arange(8) < 4)[:, None]
    with network.transformer.h[1].mlp.register_forward_hook(lambda _m, _i, x: x * kept):
        scores = network(ids).logits[:, 4:7].log_softmax(-1).gather(2, ids[:, 5:, None])
    np.testing.assert_allclose(found.values, scores.sum((1, 2)).detach(), atol=1e-4)


def test_a_corpus_of_conversations_shows_their_text(model):
    setup = setup_of(model, [{"messages": turns("a1 a2")}])
    corpus = Corpus(setup.items, setup.language_model, bos=True)
    assert list(corpus.windows([0])[0][1].tokens) == toys.ids("f21 a1 a2 f23 f22")
    assert corpus.show(CorpusToken(0, 9)) == "f21 a1 «a2» f23 f22"
