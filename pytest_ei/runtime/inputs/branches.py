"""Positions in the tokens of a row's answers.

A prompt whose answers run to several tokens is scored on several sequences, its *branches*: the
prompt, and then a *stem*, which is an answer without its last token. Edits and activations still
have one row for each prompt. So a position in a stem also holds the number of its branch, from 1,
and a plain position lies in all branches. Where the metric is generated text, a prompt's one stem
is what the unedited model writes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, mapped
from pytest_ei.runtime.compute.token_subset import Ints
from pytest_ei.runtime.inputs.batches import ABSENT, on_host
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens

Stems = Sequence[Tokens]  # of one prompt, in the order of its branches

_BRANCH = 1 << 32


def in_stems(prompt: Prompt, stems: Stems) -> Tokens:
    return tuple(
        number * _BRANCH + len(prompt.tokens) + offset
        for number, stem in enumerate(stems, 1)
        for offset in range(len(stem))
    )


def past_the_prompt(length: int) -> int:
    """The first position of the first stem."""
    return _BRANCH + length


def reach_stems(at: Sequence[Tokens]) -> bool:
    """Each row's positions are in order, so those in stems come last."""
    return any(each and each[-1] >= _BRANCH for each in at)


def in_sequence[Positions: (Ints, Tensor)](positions: Positions) -> Positions:
    """Without the numbers of their branches."""
    return positions - positions.clip(0) // _BRANCH * _BRANCH


def in_branch(positions: Ints, branches: Ints | None) -> Ints:
    """[rows, P]: the positions in each row's own sequence. Those in other branches are absent."""
    if positions.max() < _BRANCH:
        return positions
    branch, own = positions.clip(0) // _BRANCH, 0 if branches is None else branches[:, None]
    return np.where((branch == 0) | (branch == own), in_sequence(positions), ABSENT)


def numbered(owners: Ints) -> Ints:
    """Each sequence's branch, where a prompt's sequences follow one another."""
    return np.arange(len(owners)) - np.searchsorted(owners, owners) + 1


class Branches:
    """Reads positions from the sequences that hold them, into one row for each prompt."""

    def __init__(self, prompts: Sequence[Prompt], stems: Sequence[Stems]) -> None:
        pairs = zip(prompts, stems, strict=True)
        self.sequences = tuple(prompt.tokens + stem for prompt, own in pairs for stem in own)
        self.owners = np.repeat(np.arange(len(prompts)), list(map(len, stems)))
        self.numbers = numbered(self.owners)

    def positions(self, at: Sequence[Tokens]) -> list[Tokens]:
        """For each sequence. The prompt's own tokens are read in its first."""
        return [
            tuple(each % _BRANCH for each in at[owner] if max(each // _BRANCH, 1) == number)
            for owner, number in zip(self.owners.tolist(), self.numbers.tolist(), strict=True)
        ]

    def sources(self, at: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
        """[prompts, P]: each position's sequence, and its index among that one's `positions`."""
        positions = on_host(at)
        branch = (positions // _BRANCH).clip(1)
        sequences = np.flatnonzero(self.numbers == 1)[:, None] + branch - 1
        slots = np.zeros_like(branch)
        for number in np.unique(branch):
            here = (branch == number) & (positions >= 0)
            slots[here] = (here.cumsum(1) - 1)[here]
        return sent(sequences, device), sent(slots, device)

    def joined(self, table: Table, at: Sequence[Tokens]) -> Table:
        """From a row for each sequence, read at its `positions`, to one for each prompt."""
        sequences, slots = self.sources(at, table.device)

        def rows(own: Tensor, prompts: Tensor) -> Tensor:
            return table[own.flatten(), slots[prompts].flatten()].unflatten(0, own.shape)

        return mapped(sequences, rows)
