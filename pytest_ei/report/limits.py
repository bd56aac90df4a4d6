"""What a reader must not take from a record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pytest_ei.record.checks import CheckEntry
from pytest_ei.record.contents import steps
from pytest_ei.record.entries import ClaimEntry, Record
from pytest_ei.report import history
from pytest_ei.report.labels import is_partial
from pytest_ei.report.words import counted, quoted
from pytest_ei.verdict import Disposition, Gate, Status

_MAY_NOT_BE_SAID = {
    Disposition.DRAFT: "anything about what the target does",
    Disposition.HYPOTHESIS: "that these results tell one account of the target from another",
    Disposition.CORRELATE: "that the target matters to the behaviour in the way that was claimed",
    Disposition.CAUSAL: "that the result holds in another decomposition or set-up",
    Disposition.INVARIANT: "that the authors' wording is fit to publish",
    Disposition.VALIDATED: "that it is learned, or holds in models and set-ups that were not tried",
    Disposition.GENERAL: "anything beyond a functional correlate",
    Disposition.REFUTED: "that the claim holds",
}


def may_not_be_said(claim: ClaimEntry) -> str:
    return _MAY_NOT_BE_SAID[claim["disposition"]]


def of_claim(claim: ClaimEntry) -> Iterator[str]:
    if claim.get("fast"):
        yield "A quick look (--ei-fast): it may not be published."
    elif claim["partial"]:
        yield "A partial run: the gates that were left out are unknown. It may not be published."
    registration = claim["registration"]
    if registration and registration["status"] == "changed":
        yield f"Changed since it was registered: {', '.join(registration['changed'])}."
    elif registration and registration["status"] == "unregistered":
        yield "Not registered: its predictions were not fixed before the run."
    yield from history.of_claim(claim)
    if claim["label"] and claim["gates"][Gate.FIREWALL]["status"] == Status.PASS:
        yield f"It goes by its role, and not by the label {quoted(claim['label'])}."
    if claim["system"] and claim["attributed_to"] == "system":
        yield "The property is the system's, not the model's."
    elif claim["system"] and claim["attributed_to"] is None:
        yield "Whether the property is the model's or the system's is not settled."


def of_record(record: Record) -> Iterator[str]:
    if record.get("shard"):
        yield "One shard of a run, so other claims are missing. Join the shards with ei merge."
    if fast := sum(bool(claim.get("fast")) for claim in record["claims"]):
        yield f"A quick look (--ei-fast) at {counted(fast, 'claim')}: it may not be published."
    if partial := sum(claim["partial"] and not claim.get("fast") for claim in record["claims"]):
        yield f"A partial run of {counted(partial, 'claim')}: what was left out is unknown."
    if is_partial(record["labels"]):
        yield "A partial run of a label suite: it may not be published."
    yield from history.of_record(record)
    yield from (f"Error: {error}" for error in record["errors"])


def unsettled(claim: ClaimEntry, status: str) -> list[tuple[str, CheckEntry]]:
    """The checks that ended with this status, each with its gate."""
    every = ((step, c) for step, judged in steps(claim).items() for c in judged["checks"])
    return [(step, c) for step, c in every if c["status"] == status and c["kind"] != "surrogates"]


def headline(record: Record) -> Iterator[str]:
    claims, labels = record["claims"], record["labels"]
    if claims:
        reached = Counter(claim["disposition"] for claim in claims)
        tally = ", ".join(f"{reached[each]} {each}" for each in Disposition if reached[each])
        yield f"{counted(len(claims), 'claim')}: {tally}."
    if labels:
        found = Counter(label["status"] for label in labels)
        tally = ", ".join(f"{found[each]:,} {each}" for each in Status if found[each])
        yield f"{counted(len(labels), 'label')}: {tally}."
    if not (claims or labels):
        yield "Nothing was judged."


def red(record: Record) -> str:
    """What failed the run, or an empty string."""
    counts = {
        "claim": sum(claim["red"] for claim in record["claims"]),
        "label": sum(label["red"] for label in record["labels"]),
        "error": len(record["errors"]),
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)
