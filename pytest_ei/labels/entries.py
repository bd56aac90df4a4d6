"""A label's result, as the record holds it."""

from __future__ import annotations

from pytest_ei.record.entries import LabelResult
from pytest_ei.spec.labels.baseline import Baseline
from pytest_ei.spec.labels.listing import Label, Listing, named_labels
from pytest_ei.verdict import Status
from pytest_ei.wording.terms import refused_term, under_the_ceiling


def quoted(context: str) -> str:
    """The guillemets may cut a refused term in two; then they go."""
    marked: str = under_the_ceiling(context)
    bare = marked.replace("«", "").replace("»", "")
    return under_the_ceiling(bare) if refused_term(bare) else marked


def entry(
    label: Label,
    status: Status,
    reason: str,
    *,
    red: bool,
    change: str | None = None,
    next_step: str = "",
) -> LabelResult:
    return {
        "index": label.index,
        "name": label.name,
        "description": under_the_ceiling(label.description),
        "status": status,
        "change": change,
        "reason": reason,
        "next_step": next_step,
        "red": red,
    }


def dropped_labels(listing: Listing, baseline: Baseline) -> list[Label]:
    """Those that the baseline records and the label file no longer lists.

    Not those that `where` passes over, nor old wordings, whose new ones are red already.
    """
    listed = dict.fromkeys((each.index, each.description) for each in listing.labels)
    reworded = {index for index, text in listed if (index, text) not in baseline.labels}
    gone = [
        (index, text)
        for index, text in sorted(baseline.labels.keys() - listed.keys())
        if index not in reworded and (str(index), text) not in listing.passed_over
    ]
    return named_labels([*listed, *gone])[len(listed) :]


def dropped_entry(label: Label, file: str) -> LabelResult:
    reason = f"it was recorded, and is no longer in {file}, so it is not guarded"
    advice = "restore it, or withdraw it by running --ei-update on the whole suite"
    return entry(label, Status.UNKNOWN, reason, red=True, next_step=advice)
