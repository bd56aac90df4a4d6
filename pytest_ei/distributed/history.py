"""Adds to a record what its folders' lock files hold and its claims do not show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pytest_ei.gates.declared.wording import under_the_ceiling
from pytest_ei.report.contents import Json
from pytest_ei.report.redaction import Redactor

if TYPE_CHECKING:
    from pytest_ei.registration.ledger import Ledger


def with_history(record: Json, ledger: Ledger) -> dict[str, Any]:
    redactor, judged = Redactor(), {claim["id"] for claim in record["claims"]}
    history = {
        "not_run": sorted(set(ledger.get("registered", ())) - judged),
        "orphaned": [each for each in ledger.get("orphaned", ()) if each["id"] not in judged],
        "retired": redactor.json(ledger.get("retired", [])),
    }
    errors = sorted({*record["errors"], *map(redactor.text, ledger.get("errors", ()))})
    # A reason is the authors' text, and so is the id of a claim from a notebook.
    return {**record, "errors": errors, **under_the_ceiling(history)}


def ledger_of_shards(records: Sequence[Json]) -> Ledger:
    """All read the same lock files, but one that was killed early, or is old, says nothing."""

    def longest(key: str) -> list[Any]:
        return max((each.get(key, []) for each in records), key=len, default=[])

    registered = [name for each in records for name in each.get("not_run", ())]
    return {
        "registered": registered,
        "orphaned": longest("orphaned"),
        "retired": longest("retired"),
    }
