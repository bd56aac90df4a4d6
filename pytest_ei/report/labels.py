"""Label suites in words: a count for each suite, then the labels that need a look."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_ei.report.contents import WORST_FIRST, Json
from pytest_ei.report.redaction import WITHHELD
from pytest_ei.report.words import printable

MEANINGS = {"tracks_the_text": "tracks the text", "matters_to_the_output": "matters to the output"}
_MOST_SHOWN = 20


def named(label: Json) -> str:
    return f'{label["name"]} "{label["description"]}"'


def was_recorded(label: Json) -> bool:
    """By --ei-update, which compares nothing. Older records say so only in the reason."""
    return bool(label.get("recorded")) or label["reason"].partition(" (")[0] == "recorded"


def is_partial(labels: Sequence[Json]) -> bool:
    return any(each.get("partial") for each in labels)


def change(label: Json) -> str | None:
    return "recorded" if label["change"] and was_recorded(label) else label["change"]


def kind(label: Json) -> str:
    return change(label) or "unknown"


def scope_of(labels: Sequence[Json]) -> Json:
    """Empty in an older record, and where the suite did not run."""
    return next((each["scope"] for each in labels if each.get("scope")), {})


def scope(labels: Sequence[Json]) -> str:
    if not (of := scope_of(labels)):
        return ""
    cut = f" (long passages were cut into windows: {of['cut']:,} of {of['passages']:,})"
    parts = [
        f"{of['features']}, at {of['site']}",
        f"{of['model']['name']} {of['model']['dtype']}",
        f"{of['passages']:,} passages of {of['corpus']}" + cut * bool(of["cut"]),
    ]
    if of["judge"]:
        parts.append(f"meaning tested on {of['held_out']}, judged by {of['judge']}")
    return "; ".join(parts)


def kinds(labels: Sequence[Json]) -> list[tuple[str, int]]:
    return sorted(Counter(map(kind, labels)).items())


def most_urgent_first(labels: Sequence[Json]) -> list[Json]:
    return sorted(labels, key=lambda each: (not each["red"], WORST_FIRST.index(each["status"])))


def describe_label(label: Json) -> list[str]:
    said = f"{label['change']}: " if label["change"] and not was_recorded(label) else ""
    lines = [f"{named(label)}: {said}{label['reason']}"]
    lines += [f"{when}: {text}" for when in ("before", "after") for text in label.get(when, ())]
    lines += [
        f"{name}: {label[key]['status']}, {label[key]['reason']}"
        for key, name in MEANINGS.items()
        if key in label
    ]
    if label["next_step"]:
        lines.append(f"next: {label['next_step']}")
    return list(map(printable, lines))


def without_quotes(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not line.startswith(("before: ", "after: "))]


def counts(labels: Sequence[Json]) -> list[str]:
    """Of the changes, then of each test of meaning that was run."""

    def counted(words: Iterator[str]) -> str:
        return ", ".join(f"{count:,} {word}" for word, count in sorted(Counter(words).items()))

    lines = [f"{len(labels):,} labels: {counted(map(kind, labels))}"]
    for key, name in MEANINGS.items():
        if tested := [each[key]["status"] for each in labels if key in each]:
            lines.append(f"{name}: {counted(iter(tested))}")
    return lines


def summary(labels: Sequence[Json]) -> list[str]:
    lines = counts(labels)
    if any(map(was_recorded, labels)):
        untested = ", and did not test what the labels say" * (len(lines) == 1)
        lines.append(f"this run wrote the baseline, so it compared nothing{untested}")
    elif len(lines) == 1:
        lines.append("this guards against change, and does not test what the labels say")
    if is_partial(labels):
        lines.append("a partial run: the suite has other labels, which were left out")
    if about := scope(labels):
        lines.append(about)
    quotes = (text for e in labels for when in ("before", "after") for text in e.get(when, ()))
    if any(WITHHELD in text for text in quotes):
        lines.append(f"{WITHHELD} in a quote stands for a secret, or a term that no report prints")
    return lines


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
