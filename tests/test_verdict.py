"""The cap: no set of findings lifts a claim past a gate that did not pass."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytest_ei as ei
from pytest_ei import Disposition, Finding, Gate, Status
from pytest_ei.gates.record import header
from pytest_ei.record.claims import ClaimRecord
from pytest_ei.spec.claims.located import locate
from pytest_ei.verdict import combine, disposition, meets

# The contract's table, written out: the disposition for each number of leading passes.
LADDER = ["draft"] * 3 + ["hypothesis", "correlate", "causal", "invariant", "validated"]
RANKS = [*dict.fromkeys(LADDER), "general"]

statuses = st.sampled_from(["pass"] * 6 + ["fail", "unknown"])
findings = st.builds(
    Finding,
    kind=st.just("any"),
    status=statuses,
    reason=st.just(""),
    estimate=st.sampled_from([None] * 8 + [1.0, math.nan, math.inf]),
    crashed=st.sampled_from([False] * 15 + [True]),
)
passing = st.just([Finding("any", "pass", "")])
gate_findings = st.one_of(passing, passing, passing, st.none(), st.lists(findings, max_size=3))


def entry_for(per_gate, expect="validated", registered=True):
    claim = ei.Claim("A claim", model="m", target=ei.Heads("L0H0"), expect=expect)
    record = ClaimRecord(header(locate(claim), {gate: [gate] for gate in Gate}, {}))
    facts = {"registration": {"status": "registered" if registered else "changed"}}
    for gate, found in zip(Gate, per_gate, strict=True):
        if found is not None:
            record.add(gate, [each.to_record() for each in found], facts)
    return record.entry()


@pytest.mark.slow
@settings(max_examples=500)
@given(st.lists(gate_findings, min_size=7, max_size=7))
def test_no_findings_lift_a_claim_past_a_gate_that_did_not_pass(per_gate):
    entry = entry_for(per_gate)
    passed = [bool(found) and all(f.status == "pass" for f in found) for found in per_gate]
    refuted = any(f.status == "fail" for found in per_gate[3:5] for f in found or ())
    assert entry["disposition"] == ("refuted" if refuted else LADDER[[*passed, False].index(False)])
    json.dumps(entry, allow_nan=False)


@pytest.mark.slow
@settings(max_examples=500)
@given(
    st.lists(
        st.one_of(passing, st.lists(findings, min_size=1, max_size=2)), min_size=7, max_size=7
    ),
    st.sampled_from([*RANKS, "refuted"]),
    st.booleans(),
)
def test_a_whole_run_is_green_only_if_expect_is_met_and_nothing_crashed(
    per_gate, expect, registered
):
    entry = entry_for(per_gate, expect, registered)
    reached = entry["disposition"]
    if "refuted" in (reached, expect):
        met = reached == expect and registered
    else:
        met = RANKS.index(reached) >= RANKS.index(expect)
    crashed = any(f.crashed for found in per_gate for f in found)
    assert entry["red"] == (crashed or not met)


@given(st.lists(statuses, min_size=7, max_size=7), st.integers(0, 6))
def test_losing_a_pass_never_raises_the_disposition(given_statuses, lost):
    gates = dict(zip(Gate, map(Status, given_statuses), strict=True))
    fewer = {g: s for i, (g, s) in enumerate(gates.items()) if i != lost or s != "pass"}
    before, after = disposition(gates), disposition(fewer)
    assert after == before or RANKS.index(after) < RANKS.index(before)


def test_a_gate_with_no_checks_is_unknown():
    assert combine([]) == "unknown"


@pytest.mark.parametrize(
    "keys", [{"estimate": math.nan}, {"values": [1, math.inf]}, {"crashed": True}]
)
@pytest.mark.parametrize("status", ["pass", "fail"])
def test_no_verdict_rests_on_broken_evidence(status, keys):
    assert Finding("any", status, "", **keys).status == "unknown"


def test_a_refuted_claim_meets_no_other_expect():
    met = [e for e in Disposition if meets(Disposition.REFUTED, e, registered=True)]
    assert met == ["refuted"]
