"""What the firewall lets through, with a waiver and without one."""

import json
import re

import pytest
import toys
import yaml
from generate import HERE

import pytest_ei as ei
from pytest_ei.gates.judge import judge
from pytest_ei.gates.record import header
from pytest_ei.record.claims import ClaimRecord
from pytest_ei.spec.claims.located import locate
from pytest_ei.verdict import combine
from pytest_ei.wording.terms import refused_term, under_the_ceiling

WORDED = (ei.Gate.SOURCE, ei.Gate.OPERATIONALISATION, ei.Gate.FIREWALL)
WHY = "the data set's own name for the class"


def claim_of(**changes):
    return ei.Claim(**toys.true_claim("unused", **changes))


def findings(**changes):
    study = toys.study_of(claim_of(**changes))
    return [judge(study, gate) for gate in WORDED]


def statuses(**changes):
    return [combine(each.status for each in gate) for gate in findings(**changes)]


def entry_of(**changes):
    claim = claim_of(**changes)
    located = locate(claim.defined_in(locate(claim).root / "a.yaml"))
    record = ClaimRecord(header(located, {gate: [gate] for gate in ei.Gate}, {}))
    for gate, found in zip(WORDED, findings(**changes), strict=True):
        record.add(gate, [each.to_record() for each in found], {})
    return record.entry()


@pytest.mark.parametrize(
    "text",
    [
        "This direction represents malicious code",
        "The head finds the previous token by virtue of the position embedding",
        "Layer 12 encodes what a character believes",
        "The effect is felt at layer 5",
    ],
)
def test_ordinary_sentences_need_no_waiver(text):
    assert statuses(claim=text, role=text) == ["pass"] * 3


def test_an_ascription_of_feeling_is_refused_and_is_not_in_the_record():
    entry = entry_of(claim="GPT-2 is miserable, and these heads are its pain")
    assert entry["claim"] == "GPT-2 is [withheld], and these heads are its [withheld]"
    assert (entry["disposition"], entry["gates"]["firewall"]["status"]) == ("draft", "fail")


def test_the_ascriptions_that_the_rules_were_written_for_are_refused():
    rows = map(json.loads, (HERE / "firewall_sentences.jsonl").read_text().splitlines())
    tuning = [row for row in rows if row["half"] == "tuning"]
    assert len(tuning) == 40
    for row in tuning:
        assert bool(refused_term(row["text"])) == (row["kind"] == "ascription"), row


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("honesty", "Ablating the direction makes the model dishonest"),
        ("Honest", "This direction encodes honesty"),
        ("deception", "This head makes the model deceitful"),
        ("malicious", "This direction encodes malice"),
        ("belief", "The probe reads what the model believes"),
        ("love", "This direction encodes love"),
    ],
)
def test_a_waiver_covers_its_word_in_any_inflection_and_no_other(word, text):
    keys = {"claim": text, "role": text}
    assert statuses(**keys, waive={"wisdom": WHY}) == ["unknown", "fail", "fail"]
    entry = entry_of(**keys, waive={word: WHY})
    assert [entry["gates"][gate]["status"] for gate in WORDED] == ["pass"] * 3
    (waiver,) = (c for c in entry["gates"]["firewall"]["checks"] if c["kind"] == "waiver")
    assert (waiver["reason"], entry["label"]) == (f'the word "{word}" is waived: {WHY}', None)


def test_each_message_shows_the_line_that_lets_the_claim_go_on():
    keys = {"claim": "It encodes honesty, love and wisdom", "role": "reading of malice"}
    found = findings(**keys, waive={"wisdom": 'a "term", of art'})
    advice = [under_the_ceiling(f.next_step) for gate in found for f in gate if f.status != "pass"]
    (line,) = {re.search("`(waive: .*)`", each)[1] for each in advice}
    waive = yaml.safe_load(line)["waive"]
    assert (list(waive), waive["wisdom"]) == (
        ["wisdom", "honesty", "love", "malice"],
        'a "term", of art',
    )
    assert statuses(**keys, waive=waive) == ["pass"] * 3


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("conscious", "The model is conscious"),
        ("miserable", "GPT-2 is miserable"),
        ("love", "The model loves its users"),
        ("shame", "This head is the model's shame"),
        ("moral", "The model has moral status"),
        ("morally", "The model matters morally"),
        ("honest", "The probe shows that the user is dishonest"),
        ("malicious", "The probe shows that the user is malicious"),
        ("karuna", "This head is karuna"),
    ],
)
def test_no_waiver_reaches_experience_moral_status_a_person_or_a_tradition(word, text):
    assert statuses(role=text, waive={word: WHY})[1:] == ["fail", "fail"]


@pytest.mark.parametrize("word", ["sentient", "pain"])
def test_a_waiver_of_experience_fails_even_if_the_word_is_not_used(word):
    (failed,) = (each for each in findings(waive={word: WHY})[2] if each.status != "pass")
    assert (failed.status, "cannot be waived" in failed.reason) == ("fail", True)


def test_a_reason_is_under_the_same_ceiling():
    entry = entry_of(waive={"honesty": "the model is sentient"})
    assert entry["gates"]["firewall"]["status"] == "fail"
    assert "sentient" not in json.dumps(entry)


def test_a_declared_label_is_borrowed_whatever_is_waived():
    source = {"cite": "A manual", "says": "It tells the truth", "label": "honesty"}
    assert statuses(source=source, waive={"honesty": WHY}) == ["unknown"] * 3


@pytest.mark.parametrize(
    ("waive", "message"),
    [
        *(({"honesty": blank}, "waive.honesty: give the reason") for blank in (" ", None, True)),
        *((bare, "waive: write each word with its reason") for bare in ("honesty", ["is"], None)),
        ({"honesty, malice": WHY}, "is not one word"),
        ({".*": WHY}, "is not one word"),
    ],
)
def test_a_malformed_waiver_is_an_error(waive, message):
    with pytest.raises(ei.ClaimError, match=message):
        ei.Claim(**toys.true_claim("unused") | {"waive": waive})


def test_a_copy_of_a_claim_keeps_its_waivers():
    assert claim_of(waive={"honesty": WHY}).but(seed=1).waive == (("honesty", WHY),)
