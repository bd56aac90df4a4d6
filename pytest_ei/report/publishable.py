"""What a record must be before a card is drawn from it, and which part of it the card covers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.record.claims import contradictions
from pytest_ei.record.contents import steps, suites
from pytest_ei.record.entries import ClaimEntry, LabelEntry, Record, SuiteScope
from pytest_ei.report.labels import is_partial, scope_of
from pytest_ei.report.words import printable

_MOST_SHOWN = 10


def require_publishable(record: Record, path: Path) -> None:
    _refuse(f"{path}: no card can come from this record", list(_obstacles(record)))
    require_consistent(record, path)


def require_consistent(record: Record, path: Path) -> None:
    """A stored verdict is not taken on trust: it must follow from the checks."""
    faults = [f"{c['id']}: {fault}" for c in record["claims"] for fault in contradictions(c)]
    _refuse(f"{path}: the record contradicts itself; run the claims again", faults)


def selected(record: Record, models: Sequence[str], suite_files: Sequence[str]) -> Record:
    """Only the named models' claims and suites, and the named suites; with no names, everything."""
    if not models and not suite_files:
        return record
    about = {suite: _model_names(scope_of(own)) for suite, own in suites(record).items()}
    known = set[str]().union(*map(_model_names, record["claims"]), *about.values())
    for kind, asked, present in (("model", models, known), ("suite", suite_files, suites(record))):
        if absent := [name for name in asked if name not in present]:
            has = printable(", ".join(sorted(present))) or "none"
            raise ClaimError(f"--{kind} {absent[0]}: the record has no such {kind}; it has {has}")
    # A claim whose model went unrecorded may be about this one, so its failures stay.
    claims = [
        claim
        for claim in record["claims"]
        if models and (not claim["model"] or _model_names(claim) & set(models))
    ]
    chosen = {*suite_files, *(suite for suite, names in about.items() if names & set(models))}
    # So does a suite that broke before it named its model.
    chosen |= {s for s, own in suites(record).items() if models and not about[s] and _lost(own)}
    labels = [label for label in record["labels"] if label["suite"] in chosen]
    return {**record, "claims": claims, "labels": labels}


def _model_names(subject: ClaimEntry | SuiteScope | None) -> set[str]:
    if not subject or not (model := subject["model"]):
        return set()
    pins = (model, model.get("pinned", model))
    names = ((p["name"], p["name"].rpartition("@")[0], p.get("source", "")) for p in pins)
    return set[str]().union(*names) - {""}


def _obstacles(record: Record) -> Iterator[str]:
    if record.get("shard"):
        yield "it is one shard of a run; join the shards with `ei merge`"
    if any(claim.get("fast") for claim in record["claims"]):
        yield "it is a quick look; run again without --ei-fast"
    yield from (f"{error}; mend that and run again" for error in record["errors"])
    if not record["claims"] and not record["labels"]:
        yield "it has no claims and no labels; run `pytest claims/ --ei-json FILE`"
    for claim in record["claims"]:
        if claim["partial"] and not claim.get("fast"):
            yield f"{claim['id']}: a partial run; run all its gates, without -k, --lf or -x"
        for step, judged in steps(claim).items():
            if crash := next((c for c in judged["checks"] if c["crashed"]), None):
                yield f"{claim['id']}: {step} crashed: {crash['reason']}"
    for suite, own in suites(record).items():
        if is_partial(own):
            yield f"{suite}: a partial run; run all its labels, without -k, --lf or --deselect"
        if lost := _lost(own):
            yield f"{suite}: {len(lost)} of its labels were not compared: {lost[0]['reason']}"


def _lost(labels: Sequence[LabelEntry]) -> list[LabelEntry]:
    return [e for e in labels if e["red"] and e["status"] == "unknown" and not e["change"]]


def _refuse(heading: str, faults: Sequence[str]) -> None:
    if faults:
        shown, rest = list(faults[:_MOST_SHOWN]), faults[_MOST_SHOWN:]
        if rest:
            shown.append(f"and {len(rest)} more")
        raise ClaimError(printable("\n  ".join([f"{heading}:", *shown])))
