"""Whether one set of items is really other than another. No model is needed to tell."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Collection
from heapq import nsmallest

from pytest_ei.spec.data.essence import essence
from pytest_ei.spec.data.items import Items

MOST_SHARED = 0.1

# Added text is looked for in a sample and then counted in all prompts, which keeps the time linear.
_SAMPLE = 64
_MOST_ADDITIONS = 16


def why_not_other(own: Items, other: Items, *, most_shared: float = MOST_SHARED) -> str | None:
    """Why `other` cannot stand for new items beside `own`, or None if it can.

    A prompt is not new if it is one of `own`'s prompts or counterfactuals but for case, spacing,
    Unicode form or punctuation, or but for text that is added to, or cut from, many of them alike.
    """
    known = {
        essence(row[column]): row
        for column in ("counterfactual", "prompt")
        for row in own.rows
        if column in row
    }
    prompts = {essence(row["prompt"]): row for row in other.rows}
    copies = {prompt: prompt for prompt in prompts if prompt in known}
    how = "case, spacing and punctuation aside"
    if len(copies) <= most_shared * len(prompts):
        new, often = prompts.keys() - copies.keys(), max(1, MOST_SHARED * len(prompts))
        copies |= {short: long for long, short in _extensions(new, known, often)}
        copies |= dict(_extensions(known, new, often))
        how = "but for the same text before or after each"
    if len(copies) <= most_shared * len(prompts):
        return None
    example = next(prompt for prompt in prompts if prompt in copies)
    match = known[copies[example]]
    return (
        f"in {other.name}, {len(copies)} of {len(prompts)} prompts are the claim's own prompts or "
        f"counterfactuals, {how}: compare its row {prompts[example].number} with row "
        f"{match.number} of {match.file}"
    )


def _extensions(
    shorter: Collection[str], longer: Collection[str], often: float
) -> list[tuple[str, str]]:
    """Each longer text that is a shorter one with an addition made more than `often`, with it."""
    # A checksum draws the same sample whatever the order of the rows.
    sample = nsmallest(_SAMPLE, longer, key=lambda text: zlib.crc32(ascii(text).encode()))
    additions = Counter(
        text.partition(core)[::2] for text in sample for core in shorter if core in text
    )
    found: list[tuple[str, str]] = []
    for before, after in nsmallest(_MOST_ADDITIONS, additions, key=lambda a: (-additions[a], a)):
        framed = (text for text in longer if text.startswith(before) and text.endswith(after))
        cores = ((text, text[len(before) : len(text) - len(after)]) for text in framed)
        if len(pairs := [pair for pair in cores if pair[1] in shorter]) > often:
            found += pairs
    return found
