"""Edges between single heads and MLPs, and the files in which other tools keep them."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import file_digest
from pytest_ei.files.tables import MAX_BYTES
from pytest_ei.files.text import read_text, unfenced

MLP = 1 << 30  # in place of a head's number, so that nodes sort in the model's order
LARGEST_MULTIPLE = 8  # of a graph's size, up to which its faithfulness is also shown
_HEAD = re.compile(r"(?:a(\d{1,6})\.h?|l(\d{1,6})h)(\d{1,6})")
_MLP = re.compile(r"(?:m|mlp ?)(\d{1,6})")
_INPUTS = re.compile(r"(.+?)(?:<([qkv])>|\.([qkv]{1,3}))?")
_SIZES = ("n_layers", "n_heads", "d_model")


class Node(NamedTuple):
    """A head, an MLP, the input or the logits. It is written as EAP-IG writes it."""

    layer: int
    head: int = MLP

    @property
    def is_head(self) -> bool:
        return self.head != MLP

    def __str__(self) -> str:
        if self in (INPUT, LOGITS):
            return "input" if self == INPUT else "logits"
        return f"a{self.layer}.h{self.head}" if self.is_head else f"m{self.layer}"


INPUT, LOGITS = Node(-1), Node(1 << 30)
_ENDS = {"input": INPUT, "resid start": INPUT, "logits": LOGITS, "resid end": LOGITS}


class Link(NamedTuple):
    """An edge as it is named. One that names no input of a head stands for all three."""

    sender: Node
    receiver: Node
    inputs: str = ""

    def __str__(self) -> str:
        inputs = f"<{self.inputs}>" if len(self.inputs) == 1 else f".{self.inputs}"
        return f"{self.sender}->{self.receiver}{inputs if self.inputs else ''}"


@cache
def node_named(name: str) -> Node:
    word = name.strip().casefold()
    if head := _HEAD.fullmatch(word):
        return Node(int(head[1] or head[2]), int(head[3]))
    if mlp := _MLP.fullmatch(word):
        return Node(int(mlp[1]))
    if word not in _ENDS:
        raise ClaimError(
            f"{name.strip()!r:.60} is not a node; write `input`, `a9.h6`, `m3` or `logits`"
        )
    return _ENDS[word]


def link_named(name: object) -> Link:
    first, arrow, rest = str(name).partition("->")
    if not (arrow and (end := _INPUTS.fullmatch(rest.strip().casefold()))):
        raise ClaimError(f"{name!r:.80} is not an edge; write it as `m3->a9.h6<q>`")
    sender, receiver, named = node_named(first), node_named(end[1]), end[2] or end[3] or ""
    if named and not receiver.is_head:
        raise ClaimError(f"in `{name}`, only a head has the inputs q, k and v; remove `{named}`")
    if sender >= receiver or (receiver.is_head and sender.layer == receiver.layer):
        raise ClaimError(f"in `{name}` the sender does not come before the receiver; remove it")
    inputs = "".join(each for each in "qkv" if each in (named or "qkv"))
    return Link(sender, receiver, inputs if receiver.is_head else "")


@dataclass(frozen=True)
class Listing:
    """The edges that a file or a claim lists."""

    name: str
    chosen: tuple[Link, ...]
    scores: Mapping[Link, float] = field(default_factory=dict)  # empty unless all have one
    sizes: Mapping[str, Any] = field(default_factory=dict)  # of the model that it was made for

    def by_score(self, links: Iterable[Link]) -> list[Link]:
        """A score's sign depends on the tool and its metric, so its size is what counts."""
        return sorted(links, key=lambda link: (-abs(self.scores.get(link, 0)), link))

    def taken(self, top: int | None) -> list[Link]:
        """The circuit's edges, best first."""
        if top is None:
            if not self.chosen:
                advice = "add `top`, to take the best by score" if self.scores else "list some"
                raise ClaimError(f"{self.name}: none of its edges is in the graph; {advice}")
            return self.by_score(self.chosen)
        if not self.scores:
            raise ClaimError(
                f"{self.name}: `top` needs a finite score on every edge, and not all the same; "
                "score the edges, or remove `top`"
            )
        if top > len(self.scores):
            raise ClaimError(
                f"{self.name}: it scores {len(self.scores):,} edges; lower `top` from {top:,}"
            )
        return self.by_score(self.scores)[:top]


def read_graph(path: Path) -> Listing:
    return _read(path, file_digest(path))


@lru_cache(maxsize=4)
def _read(path: Path, _digest: str) -> Listing:
    if path.suffix.casefold() in (".pt", ".pkl"):
        raise ClaimError(f"{path.name}: a graph is read from JSON; save it with `to_json`")
    text = unfenced(read_text(path, MAX_BYTES))
    try:
        return _listing(json.loads(text, object_pairs_hook=_once_each), path.name)
    except json.JSONDecodeError as error:
        problem = (
            f"line {error.lineno} is not valid JSON ({error.msg}, at character {error.colno}); "
            "write the graph again from its tool"
        )
    except RecursionError:
        problem = "its values are nested too deeply; check the brackets"
    except (ValueError, OverflowError) as error:
        problem = str(error)
    raise ClaimError(f"{path.name}: {problem}")


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(keys := dict(pairs)) < len(pairs):
        raise ClaimError(f"`{mode(key for key, _ in pairs):.60}` is given twice; keep one")
    return keys


def _listing(document: Any, name: str) -> Listing:
    whole = document if isinstance(document, dict) and "edges" in document else {"edges": document}
    edges, cfg = whole["edges"], whole.get("cfg")
    if not isinstance(edges, list | dict):
        raise ClaimError("it holds no edges; give a list of names, or an object under `edges`")
    _require_whole_nodes(whole.get("nodes"))
    named = edges.items() if isinstance(edges, dict) else ((each, True) for each in edges)
    entries: dict[Link, tuple[float, bool | None]] = {}
    for edge, given in named:
        if (link := link_named(edge)) in entries:
            raise ClaimError(f"`{edge}` is given twice; keep one")
        entries[link] = _entry(edge, given)
    unmarked = [link for link, (_, is_in) in entries.items() if is_in is None]
    if 0 < len(unmarked) < len(entries):
        raise ClaimError(f"`{unmarked[0]}` has no `in_graph`, and other edges do; add it")
    scores = {link: score for link, (score, _) in entries.items()}
    # ACDC marks the edges that it keeps with infinity, and a mask those that it drops with 0.
    if unmarked:
        kept = [link for link in unmarked if math.isinf(scores[link])]
        chosen = kept or [link for link in unmarked if scores[link]]
    else:
        chosen = [link for link, (_, is_in) in entries.items() if is_in]
    highest = 1 + max((abs(each) for each in scores.values() if math.isfinite(each)), default=0)
    scores = {link: highest if math.isinf(each) else each for link, each in scores.items()}
    can_rank = all(map(math.isfinite, scores.values())) and len(set(scores.values())) > 1
    return Listing(
        name,
        tuple(chosen),
        scores if can_rank else {},
        {key: cfg[key] for key in _SIZES if key in cfg} if isinstance(cfg, dict) else {},
    )


def _entry(edge: str, given: Any) -> tuple[float, bool | None]:
    """Its score, which may be NaN, and whether it is in the graph, if that is said."""
    if not isinstance(given, dict):
        given = {"in_graph" if isinstance(given, bool) else "score": given}
    score, is_in = given.get("score"), given.get("in_graph")
    is_valid = type(score) in (int, float, type(None)) and is_in in (True, False, None)
    if not is_valid or (score is None and is_in is None):
        raise ClaimError(
            f"`{edge}` has {given!r:.60}; give it a number as `score`, or true or false as "
            "`in_graph`"
        )
    return math.nan if score is None else score, is_in


def _require_whole_nodes(nodes: Any) -> None:
    for name, keys in nodes.items() if isinstance(nodes, dict) else ():
        neurons = keys.get("neurons") if isinstance(keys, dict) else None
        if isinstance(neurons, list) and any(neurons) and not all(neurons):
            raise ClaimError(
                f"only some neurons of `{name}` are in the graph, and an edge carries all that "
                "its sender writes; use a graph at the level of edges"
            )
