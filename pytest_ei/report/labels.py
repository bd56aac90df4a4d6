"""Label suites in words: a count for each suite, then the labels that need a look."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_ei.report.contents import WORST_FIRST, Json

MEANINGS = {"tracks_the_text": "tracks the text", "matters_to_the_output": "matters to the output"}
_MOST_SHOWN = 20


def named(label: Json) -> str:
    return f'{label["name"]} "{label["description"]}"'


def kind(label: Json) -> str:
    return label["change"] or "unknown"


def kinds(labels: Sequence[Json]) -> list[tuple[str, int]]:
    return sorted(Counter(map(kind, labels)).items())


def most_urgent_first(labels: Sequence[Json]) -> list[Json]:
    return sorted(labels, key=lambda each: (not each["red"], WORST_FIRST.index(each["status"])))


def describe_label(label: Json) -> list[str]:
    change = f"{label['change']}: " if label["change"] else ""
    lines = [f"{named(label)}: {change}{label['reason']}"]
    lines += [f"{when}: {text}" for when in ("before", "after") for text in label.get(when, ())]
    lines += [
        f"{name}: {label[key]['status']}, {label[key]['reason']}"
        for key, name in MEANINGS.items()
        if key in label
    ]
    return lines + [f"next: {label['next_step']}"] * bool(label["next_step"])


def summary(labels: Sequence[Json]) -> list[str]:
    def counted(words: Iterator[str]) -> str:
        return ", ".join(f"{count:,} {word}" for word, count in sorted(Counter(words).items()))

    lines = [f"{len(labels):,} labels: {counted(map(kind, labels))}"]
    for key, name in MEANINGS.items():
        if tested := [each[key]["status"] for each in labels if key in each]:
            lines.append(f"{name}: {counted(iter(tested))}")
    return (
        lines
        if len(lines) > 1
        else [*lines, "this guards against change, and does not test what the labels say"]
    )


def worth_a_look(labels: Sequence[Json]) -> Iterator[tuple[str, list[str]]]:
    """A status and its lines, red ones first. A fault of the whole suite is said once."""
    unsettled = [each for each in most_urgent_first(labels) if each["status"] != "pass"]
    if (
        len(labels) > 1
        and len({(each["reason"], each["change"]) for each in labels}) == 1
        and not labels[0]["change"]
    ):
        yield "unknown", [f"all: {labels[0]['reason']}", *describe_label(labels[0])[1:]]
        return
    for label in unsettled[:_MOST_SHOWN]:
        yield label["status"], describe_label(label)
    if rest := unsettled[_MOST_SHOWN:]:
        yield rest[0]["status"], [f"and {len(rest)} more that did not pass; --ei-json has them all"]
