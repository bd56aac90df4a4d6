"""Tells what the user's functions change as they run, such as a cache, from what the user changes.

A value counts by what it held before a run. The difference that a run leaves is remembered entry
by entry, and is taken back whenever the value is looked at. Any other difference shows.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Entries = dict[Any, Any]
Read = Callable[[Any], Entries]  # a shallow copy of what a container, object or module holds
Look = Callable[[Any, Read], Entries]
_Key = tuple[int, Read]

_ABSENT = object()


@dataclass(frozen=True)
class _Noted:
    holder: Any  # kept alive, so that its id is not given to another
    entries: Entries


_watched: dict[_Key, _Noted] = {}  # as each was given, while a run is under way
_changed: dict[_Key, _Noted] = {}  # for each entry that a run changed: as given, and as left
_caches: dict[int, Any] = {}


def note_if_a_cache(written: Any) -> None:
    """A container that a function writes to stays as it began if empty, whoever calls that."""
    if type(written) in (dict, defaultdict, OrderedDict, list, set, deque) and not written:
        _caches[id(written)] = written


def as_given(holder: Any, read: Read) -> Entries:
    """Its entries, without what runs have done to them."""
    key = id(holder), read
    if id(holder) in _caches:
        return {}
    if key in _watched:
        return _watched[key].entries
    entries = read(holder)
    for name, (given, left) in _changed[key].entries.items() if key in _changed else ():
        if _is_same(entries.get(name, _ABSENT), left):
            entries[name] = given
    return {name: each for name, each in entries.items() if each is not _ABSENT}


@contextmanager
def watching() -> Iterator[Look]:
    """Until the end, every change to what is looked at with this counts as the run's own."""
    own: list[_Key] = []

    def look(holder: Any, read: Read) -> Entries:
        if (key := (id(holder), read)) not in _watched:
            _watched[key] = _Noted(holder, as_given(holder, read))
            own.append(key)
        return _watched[key].entries

    try:
        yield look
    finally:
        for key, noted in [(key, _watched.pop(key)) for key in own]:
            _note_changes(key, noted)


def _note_changes(key: _Key, given: _Noted) -> None:
    left = key[1](given.holder)
    pairs = {
        name: (given.entries.get(name, _ABSENT), left.get(name, _ABSENT))
        for name in given.entries | left
    }
    if changes := {name: pair for name, pair in pairs.items() if not _is_same(*pair)}:
        _changed[key] = _Noted(given.holder, changes)
    else:
        _changed.pop(key, None)


def _is_same(one: Any, other: Any) -> bool:
    # An array counts by its hash, which is a new string each time.
    return one is other or (type(one) is type(other) is str and one == other)
