"""What changed between two records, and whether any of it is worse."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from pytest_ei.record.checks import CheckEntry, status_of
from pytest_ei.record.contents import DECLARED_GATES, WORST_FIRST, steps, suites, tried
from pytest_ei.record.entries import ClaimEntry, GateEntry, LabelEntry, Record, RegistrationEntry
from pytest_ei.report import history, labels
from pytest_ei.report.shifts import more_false_alarms, moved, shift_between
from pytest_ei.report.words import amendment, describe, outcome, printable
from pytest_ei.verdict import STEPS, Disposition, Step, at_least

_SCOPE: Final = ("claim", "role", "target", "at", "expect", "not_claimed", "not_tried")
_MOST_LABELS = 20


@dataclass(frozen=True)
class Change:
    text: str
    worse: bool = False
    note: str = ""


def differences(old: Record, new: Record) -> dict[str, list[Change]]:
    """The changes to each claim and suite, worse ones first."""
    found = {"the run": list(_run(old, new))}
    for name, before, after in _paired(_by_id(old["claims"]), _by_id(new["claims"])):
        found[name] = list(_claim(before, after))
    for name, was, now in _paired(suites(old), suites(new)):
        found[name] = list(_suite(was, now)) if was and now else []
        found[name] += _capped(_labels(was or (), now or ()))
    return {name: sorted(own, key=lambda c: not c.worse) for name, own in found.items() if own}


def render(changes: Mapping[str, Sequence[Change]]) -> str:
    lines = []
    for name, own in changes.items():
        lines.append(name)
        for change in own:
            lines.append(f"  {'WORSE' if change.worse else '     '}  {change.text}")
            if change.note:
                lines.append(f"           {change.note}")
    worse = sum(any(change.worse for change in own) for own in changes.values())
    total = f"{len(changes)} changed, {worse} for the worse" if changes else "no differences"
    return printable("\n".join([*lines, total])) + "\n"


def _by_id[E: (ClaimEntry, LabelEntry)](entries: Iterable[E]) -> dict[str, E]:
    return {each["id"]: each for each in entries}


def _paired[K, V](old: Mapping[K, V], new: Mapping[K, V]) -> Iterator[tuple[K, V | None, V | None]]:
    return ((key, old.get(key), new.get(key)) for key in {**old, **new})


def _fell(before: str, after: str) -> bool:
    return WORST_FIRST.index(after) < WORST_FIRST.index(before)


def _run(old: Record, new: Record) -> Iterator[Change]:
    if new.get("shard") and new["shard"] != old.get("shard"):
        yield Change("the new record is one shard; join the shards with `ei merge`", worse=True)
    known = set(history.of_record(old))
    yield from (Change(notice) for notice in history.of_record(new) if notice not in known)
    yield from (Change(f"new error: {e}", True) for e in new["errors"] if e not in old["errors"])
    yield from (Change(f"error gone: {e}") for e in old["errors"] if e not in new["errors"])


def _claim(old: ClaimEntry | None, new: ClaimEntry | None) -> Iterator[Change]:
    if old and new:
        yield from _verdict(old, new)
        yield from _scope(old, new)
        yield from _registration(old["registration"], new["registration"])
        yield from _history(old, new)
        for step in STEPS:
            yield from _step(step, steps(old).get(step), steps(new).get(step), new["alpha"])
    elif new:
        yield Change(f"added: {outcome(new)}", worse=new["red"])
    elif old:
        yield Change(f"gone; it was {old['disposition']}", worse=True)


def _verdict(old: ClaimEntry, new: ClaimEntry) -> Iterator[Change]:
    was, now = Disposition(old["disposition"]), Disposition(new["disposition"])
    if was != now:
        yield Change(f"{was} -> {now}", was != Disposition.REFUTED and not at_least(now, was))
    for key, words in (("red", "red"), ("partial", "a partial run"), ("fast", "a quick look")):
        yield from _turned(words, old.get(key), new.get(key), is_bad=True)


def _turned(words: str, was: object, now: object, *, is_bad: bool) -> Iterator[Change]:
    if bool(was) != bool(now):
        yield Change(f"{'now' if now else 'no longer'} {words}", worse=is_bad and bool(now))


def _scope(old: ClaimEntry, new: ClaimEntry) -> Iterator[Change]:
    was, now = (each["attributed_to"] or "not settled" for each in (old, new))
    if was != now:
        yield Change(f"attributed to: {was} -> {now}", worse=was == "model" or now == "not settled")
    for key, before, after in _paired(old["model"] or {}, new["model"] or {}):
        if before != after and key not in ("pinned", "refit"):  # the history tells of those
            yield Change(f"model {key}: {before} -> {after}")
    yield from (Change(f"{k}: {old[k]!r} -> {new[k]!r}") for k in _SCOPE if old[k] != new[k])


def _history(old: ClaimEntry, new: ClaimEntry) -> Iterator[Change]:
    was, now = ([*history.of_claim(each), *history.waivers(each)] for each in (old, new))
    yield from (Change(notice) for notice in now if notice not in was)


def _registration(old: RegistrationEntry | None, new: RegistrationEntry | None) -> Iterator[Change]:
    was, now = (each["status"] if each else "not looked up" for each in (old, new))
    if was != now:
        yield Change(f"registration: {was} -> {now}", worse=was == "registered")
    before, after = (each["amendments"] if each else [] for each in (old, new))
    added = [each for each in after if each not in before]
    for each in added:
        yield Change(f"amended {amendment(each)}")
    for each in (each for each in before if each not in after):
        yield Change(f"the amendment of {each['date']} is gone: {each['reason']}", worse=True)
    if old and new and was == now == "registered" and old["hash"] != new["hash"] and not added:
        yield Change("registered anew with other content, and no amendment says why", worse=True)


def _step(
    step: Step, old: GateEntry | None, new: GateEntry | None, alpha: float
) -> Iterator[Change]:
    was, now = (each["status"] if each else "unknown" for each in (old, new))
    if was != now:
        yield Change(f"{step}: {was} -> {now}", _fell(was, now))
    for (kind, *_), before, after in _paired(named_checks(old), named_checks(new)):
        # A declaration that is no longer needed is no loss.
        counts = kind != "surrogates" and bool(after or step not in DECLARED_GATES)
        if change := _check(before, after, alpha):
            crashed = bool(after and after["crashed"] and not (before and before["crashed"]))
            yield Change(
                f"{step}, {change.text}", crashed or (change.worse and counts), change.note
            )


def named_checks(step: GateEntry | None) -> dict[tuple[str, str, int], CheckEntry]:
    """Each check under a name that the same check has in another run."""
    seen, named = Counter[tuple[str, str]](), {}
    for check in tried(step):
        is_gap = check["status"] == "unknown" and check["estimate"] is None
        name = check["kind"], check["title"] or (check["reason"] if is_gap else "")
        seen[name] += 1
        named[*name, seen[name]] = check
    return {name: check for name, check in named.items() if check["kind"] != "registration"}


def _check(old: CheckEntry | None, new: CheckEntry | None, alpha: float) -> Change | None:
    if old and new:
        was, now, has_moved = status_of(old), status_of(new), moved(old, new)
        shift = shift_between(old, new, alpha) if has_moved else None
        note = str(shift) if shift else ""
        if more_false_alarms(old, new):
            has_moved, note = True, "its false alarms rose by more than noise"
        if was != now:
            worse = _fell(old["status"], new["status"])
            return Change(f"{was} -> {now}: {describe(new)[0]}", worse, note)
        if has_moved:
            return Change(f"still {now}: {describe(new)[0]}; it was {old['reason']}", note=note)
    elif new:
        return Change(f"new {new['status']}: {describe(new)[0]}", new["status"] == "fail")
    elif old:
        return Change(f"{old['status']} gone: {describe(old)[0]}", old["status"] == "pass")
    return None


def _suite(old: Sequence[LabelEntry], new: Sequence[LabelEntry]) -> Iterator[Change]:
    yield from _turned("a partial run", *map(labels.is_partial, (old, new)), is_bad=True)
    was, now = (any(map(labels.was_recorded, each)) for each in (old, new))
    if was != now:
        words = "recorded as a baseline, and not compared" if now else "compared with its baseline"
        yield Change(f"now {words}")


def _labels(old: Sequence[LabelEntry], new: Sequence[LabelEntry]) -> Iterator[Change]:
    for _, before, after in _paired(_by_id(old), _by_id(new)):
        if before and after:
            yield from _label(before, after)
        elif after:
            added = f'added, {after["status"]}: "{after["description"]}"'
            yield Change(f"label {after['name']}: {added}", worse=after["red"])
        elif before:
            yield Change(f"label {before['name']}: gone", worse=True)


def _label(old: LabelEntry, new: LabelEntry) -> Iterator[Change]:
    name = f"label {new['name']}"
    if old["description"] != new["description"]:
        yield Change(f'{name}: "{old["description"]}" -> "{new["description"]}"')
    turned_red = new["red"] and not old["red"]
    if turned_red or old["status"] != new["status"] or old["change"] != new["change"]:
        was, now = (f"{e['status']} ({labels.change(e) or 'not compared'})" for e in (old, new))
        worse = turned_red or _fell(old["status"], new["status"])
        yield Change(f"{name}: {was} -> {now}: {new['reason']}", worse)
    for key, meaning in labels.MEANINGS.items():
        was, now = (each[key]["status"] if key in each else "unknown" for each in (old, new))
        if was != now:
            yield Change(f"{name}, {meaning}: {was} -> {now}", _fell(was, now))


def _capped(changes: Iterable[Change]) -> list[Change]:
    ordered = sorted(changes, key=lambda change: not change.worse)
    shown, rest = ordered[:_MOST_LABELS], ordered[_MOST_LABELS:]
    if rest:
        worse = sum(change.worse for change in rest)
        shown.append(Change(f"and {len(rest)} more, {worse} for the worse"))
    return shown
