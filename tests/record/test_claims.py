"""A claim's entry follows from its checks and its gates' facts, and never from `details`."""

import pytest

import pytest_ei as ei
from pytest_ei.gates.record import header
from pytest_ei.record.checks import check_entries, traceback_of
from pytest_ei.record.claims import ClaimRecord
from pytest_ei.spec.claims.located import locate

BORROWED = {"attributed_to": "model", "surrogate_p": 0.01, "traceback": 3}


@pytest.mark.parametrize(("facts", "owner"), [({}, None), ({"attributed_to": "system"}, "system")])
def test_no_key_of_details_steers_an_entry(facts, owner):
    claim = ei.Claim("A claim", model="m", target=ei.Heads("L0H0"))
    stated = header(locate(claim), {gate: [gate] for gate in ei.Gate}, {})
    stated["claim"]["system"] = ["prompt"]
    record = ClaimRecord(stated)
    checks = check_entries([ei.Finding("attribution", "unknown", "", details=BORROWED)])
    for gate in ei.Gate:
        record.add(gate, checks, facts)
    entry = record.entry()
    assert entry["attributed_to"] == owner
    assert entry["ladder"]["checks"] == stated["untried_rungs"]
    assert not traceback_of(checks[0])
