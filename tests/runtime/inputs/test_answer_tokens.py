"""The tokens of answers as item files write them, against plain transformers."""

import csv

import plain_hooks
import pytest
import toys
from scipy.special import logsumexp
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import pytest_ei as ei


def one_row_table(folder, prompt, answer):
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("prompt", "answer"), (prompt, answer)])
    return folder / "a.csv"


def plain_log_prob(network, prompt, *answers):
    """Of any one of the answers following, each as token ids."""
    return logsumexp([plain_hooks.score(network, prompt, answer) for answer in answers])


def scored(model, data):
    prediction = ei.Ablate("zero", drops=1, controls=0)
    return toys.predict(model, ei.Heads("L0H0"), data, prediction, metric="log_prob")


@pytest.mark.pretrained
def test_public_shapes_give_the_values_of_plain_transformers(tmp_path):
    pin = ei.Model("openai-community/gpt2", revision="607a30d783dfa663caf39e06633721c8d4cfcd7e")
    network = AutoModelForCausalLM.from_pretrained(pin.source, revision=pin.revision)
    encode = AutoTokenizer.from_pretrained(pin.source, revision=pin.revision).encode
    gem, city = "A diamond is a kind of", "The Golden Gate Bridge is in San"
    (mary,), gave = encode(" Mary"), "When Mary and John met, John gave it to"
    cases = [
        (gem, "['gem', 'gems']", {"answers_as": "words"}, [" gem", " gems"]),
        (f"{gem} ", "['gem', 'gems']", {}, [" gem", " gems"]),
        (gave, mary, {"answers_as": "ids"}, [" Mary"]),
        (city, "[' Francisco', ' Francisco, California']", {}, [" Francisco"]),
        ("It lasted from 1732 to 17", "['45', '00']", {"joined": True}, ["45", "00"]),
    ]
    for prompt, cell, keys, answers in cases:
        data = ei.Data(one_row_table(tmp_path, prompt, cell), **keys)
        wanted = plain_log_prob(network, [50256, *encode(prompt.strip())], *map(encode, answers))
        assert scored(pin, data).baseline == pytest.approx([wanted], abs=1e-3)


@pytest.fixture(scope="module")
def network():
    return toys.random_model()


def test_an_answer_that_begins_with_another_is_not_counted_twice(network):
    rows = [{"prompt": "f1 f2", "answer": [" John Smith", " John", " Mary Doe", " Mary Smith"]}]
    answers = map(toys.ids, ["John", "Mary Doe", "Mary Smith"])
    wanted = plain_log_prob(network, toys.ids("<s> f1 f2"), *answers)
    assert scored(toys.in_memory(network), rows).baseline == pytest.approx([wanted], abs=1e-5)


def test_a_joined_answer_is_the_piece_with_no_space_under_sentencepiece(network):
    pieces = ["<s>", "\u2581", "a", "b", "\n", "\u2581a", "\u2581b", "\u2581ab"]
    merges = [("\u2581", "a"), ("\u2581", "b"), ("\u2581a", "b")]
    core = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, merges))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    words = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")
    assert (words.tokenize("b"), words.tokenize("ab")) == (["\u2581b"], ["\u2581ab"])
    data = ei.Data([{"prompt": "a", "answer": "b"}], joined=True)
    wanted = plain_log_prob(network, [0, pieces.index("\u2581a")], [pieces.index("b")])
    found = scored(toys.in_memory(network, tokenizer=words), data)
    assert found.baseline == pytest.approx([wanted], abs=1e-5)


@pytest.mark.parametrize(
    ("prompt", "answer", "message"),
    [
        ("f1 then", " <added>", "embeddings lack"),
        ("f1 then", "yes", "`answers_as: words`"),
        ("f1 then:", "yes", "`answers_as: words`"),
        ("f1 then", "42", "`answers_as: ids` if it is a token id"),
        ("f1 then", "[' yes', '']", "is empty"),
    ],
)
def test_an_answer_that_cannot_be_scored_names_its_row(network, tmp_path, prompt, answer, message):
    (words := toys.tokenizer()).add_tokens(["<added>"])
    file = one_row_table(tmp_path, prompt, answer)
    reason = scored(toys.in_memory(network, tokenizer=words), {"path": file}).reason
    assert "a.csv, row 2" in reason
    assert message in reason
    assert "joined" not in reason
