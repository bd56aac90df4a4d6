"""Labels that the baseline records and the label file no longer lists."""

from __future__ import annotations

from pytest_ei.labels.entries import Json, entry
from pytest_ei.spec.labels.baseline import Baseline
from pytest_ei.spec.labels.suite import Label, Listing, named_labels
from pytest_ei.verdict import Status


def dropped_labels(listing: Listing, baseline: Baseline) -> list[Label]:
    """Not those that `where` passes over, nor old wordings, whose new ones are red already."""
    listed = dict.fromkeys((each.index, each.description) for each in listing.labels)
    reworded = {index for index, text in listed if (index, text) not in baseline.labels}
    gone = [
        (index, text)
        for index, text in sorted(baseline.labels.keys() - listed.keys())
        if index not in reworded and (str(index), text) not in listing.passed_over
    ]
    return named_labels([*listed, *gone])[len(listed) :]


def dropped_entry(label: Label, file: str) -> Json:
    reason = f"it was recorded, and is no longer in {file}, so it is not guarded"
    advice = "restore it, or withdraw it by running --ei-update on the whole suite"
    return entry(label, Status.UNKNOWN, reason, red=True, next_step=advice)
