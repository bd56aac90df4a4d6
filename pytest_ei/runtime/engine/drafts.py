"""The texts that are being written, and the edits that each is written under."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.token_subset import Ints, Selection
from pytest_ei.runtime.engine.passes import (
    Condition,
    Edit,
    Onward,
    apply_edits,
    positions_on_host,
)
from pytest_ei.runtime.engine.trace import Traces
from pytest_ei.runtime.inputs.batches import ABSENT, on_host
from pytest_ei.runtime.inputs.branches import in_sequence, reach_stems
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.subjects.hook_points import HookFunction
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.site import Hook, Site

# The keys and values of a batch may take this much, even if the traces have been made to shrink.
_LEAST_BYTES = 16 << 20


@dataclass(frozen=True)
class Placed:
    """Where some drafts lie in a pass. Each has its positions from `start` to `stop` at `base`."""

    rows: Ints
    base: Ints
    start: Ints
    stop: Ints

    @cached_property
    def tokens(self) -> tuple[Ints, Ints]:
        """For each token, which of these drafts it belongs to, and its position there."""
        counts = self.stop - self.start
        draft = np.arange(len(counts)).repeat(counts)
        return draft, np.arange(len(draft)) - (counts.cumsum() - self.stop)[draft]

    def places(self, draft: Ints, position: Ints) -> Ints:
        return self.base[draft] + position - self.start[draft]


@dataclass(frozen=True, eq=False)
class Drafts:
    """A *draft* is one sample of one prompt's continuation under one condition.

    They are numbered by prompt, then by condition, then by sample. A `Stream` lays some of them
    out in a pass, and has `run` make their edits.
    """

    traces: Traces
    prompts: Sequence[Tokens]
    conditions: Sequence[Condition]
    tokens: int
    samples: int = 1
    batch_size: int | None = None
    original: Drafts | None = None  # of twins, the drafts that take their activations

    @property
    def subject(self) -> LanguageModel:
        return self.traces.subject

    @property
    def each_prompt(self) -> int:
        return len(self.conditions) * self.samples

    @cached_property
    def prompt(self) -> Ints:
        return np.arange(len(self.prompts)).repeat(self.each_prompt)

    @cached_property
    def condition(self) -> Ints:
        return np.arange(len(self.prompt)) % self.each_prompt // self.samples

    @cached_property
    def in_order(self) -> Ints:
        """Longest prompt first, and then by content, so that the rows' order changes no batch."""
        prompts = self.prompts
        order = sorted(range(len(prompts)), key=lambda n: (-len(prompts[n]), prompts[n]))
        return np.arange(len(self.prompt)).reshape(len(prompts), -1)[order].ravel()

    @cached_property
    def ids(self) -> Ints:
        return on_host(self.prompts, fill=0)

    @cached_property
    def lengths(self) -> Ints:
        """Of each draft's prompt."""
        return np.array(list(map(len, self.prompts)))[self.prompt]

    @cached_property
    def starts(self) -> Ints:
        """For each draft, the first token of its prompt that any edit reaches, or else the last."""
        last = self.lengths[:: self.each_prompt] - 1
        edited = (np.where(at >= 0, at, last[:, None]).min(1) for at in self._in_prompts.values())
        return np.min([last, *edited], axis=0)[self.prompt]

    @property
    def shares_prompts(self) -> bool:
        return bool((self.starts == self.lengths - 1).all())

    @property
    def most_rows(self) -> int:
        return self.subject.budget.rows(1, self.batch_size)

    @property
    def most_bytes(self) -> int:
        return max(self.traces.store.most_in_memory, _LEAST_BYTES >> self.subject.budget.halvings)

    @cached_property
    def twins(self) -> Drafts | None:
        """Where edits take another prompt's activations: that prompt, with the same text after."""
        donors = {tuple(each.donors) for each in self._donating}
        if not donors:
            return None
        (prompts,) = donors
        return replace(self, prompts=prompts, conditions=[()] * len(self.conditions), original=self)

    def run(
        self,
        ids: Tensor,
        placed: Placed,
        donated: dict[Site, Tensor],
        selections: tuple[Selection | None, Selection | None] = (None, None),
        **inputs: Any,
    ) -> dict[Site, Tensor]:
        """Each draft's last final state; and of twins, what they give at the generated tokens."""
        subject, send, seen = self.subject, self._send, dict[Site, Tensor]()
        draft, position = placed.tokens
        is_new = position >= self.lengths[placed.rows[draft]]
        new = send(placed.places(draft[is_new], position[is_new]))
        whose = self.condition[placed.rows[draft[is_new]]]
        edits, tokens_of = self._prompt_edits(placed), _TokensOf(whose, send)

        def edit(site: Site, activation: Tensor) -> Tensor:
            subject.token_subset.selection = selections[1]
            # Here the block keeps this very tensor as its residual. Elsewhere it may keep it too.
            own = activation if site.hook == Hook.RESID_MID else activation.clone()
            x = own.view(ids.numel(), -1)
            apply_edits(edits[site], x)
            if len(new):
                self._go_on(site, x, new, tokens_of, donated.get(site))
            return own

        def note(site: Site, places: Tensor, activation: Tensor) -> None:
            seen[site] = activation.reshape(ids.numel(), -1).index_select(0, places)

        last = send(placed.base + placed.stop - placed.start - 1)
        hooks: list[tuple[Site, HookFunction]] = [(s, partial(edit, s)) for s in self._sites]
        if self.original:
            hooks += [(site, partial(note, site, new)) for site in self.original._onward]
        hooks.append((subject.final, partial(note, subject.final, last)))
        with subject.token_subset.on(selections[0]):
            subject.run(ids, hooks, **inputs)
        return seen

    def _go_on(
        self, site: Site, x: Tensor, new: Tensor, tokens_of: _TokensOf, donated: Tensor | None
    ) -> None:
        """Edit the generated tokens, which lie at `new` among the pass's."""
        if site in self._vectors:
            x.index_add_(0, new, self._vectors[site][tokens_of.conditions].to(x.dtype))
        for number, onward in self._onward.get(site, ()):
            if onward.is_constant or (mine := tokens_of.by_condition.get(number)) is None:
                continue
            own = x.index_select(0, at := new[mine]).float()
            theirs = own if donated is None else donated[mine].float()
            x.index_add_(0, at, onward.change(own, theirs).to(x.dtype))

    def _prompt_edits(self, placed: Placed) -> dict[Site, list[tuple[Edit, Ints, Ints]]]:
        """By site: each edit, its prompts, and the places of its positions."""
        found: dict[Site, list[tuple[Edit, Ints, Ints]]] = defaultdict(list)
        holds_prompt = placed.start < self.lengths[placed.rows]
        for number in np.unique(self.condition[placed.rows[holds_prompt]]).tolist():
            draft = np.flatnonzero(holds_prompt & (self.condition[placed.rows] == number))
            prompts = self.prompt[placed.rows[draft]]
            for edit in self.conditions[number]:
                at = self._in_prompts[id(edit.positions)][prompts]
                places = np.where(at >= 0, placed.places(draft[:, None], at), ABSENT)
                found[edit.site].append((edit, prompts, places))
        return found

    @cached_property
    def _positions(self) -> dict[int, Ints]:
        return positions_on_host(self.conditions)

    @cached_property
    def _in_prompts(self) -> dict[int, Ints]:
        """Each edit's positions, without those in the text that the unedited model wrote."""
        by_edit = self._positions.items()
        return {key: np.where(in_sequence(at) == at, at, ABSENT) for key, at in by_edit}

    @cached_property
    def _sites(self) -> list[Site]:
        return list(dict.fromkeys(edit.site for each in self.conditions for edit in each))

    @cached_property
    def _onward(self) -> dict[Site, list[tuple[int, Onward]]]:
        """By site, the edits that go on past the prompt, each with its condition."""
        found = defaultdict(list)
        for number, condition in enumerate(self.conditions):
            for edit in condition:
                at = self._positions[id(edit.positions)]
                if not (reach_stems(edit.named or ()) or (in_sequence(at) != at).any()):
                    continue
                if edit.onward is None:
                    raise Unknown(
                        "this edit has values only for tokens that are known beforehand, so it "
                        "cannot go on into generated text",
                        "make it at tokens of the prompt, or use a metric of the logits",
                    )
                found[edit.site].append((number, edit.onward))
        return dict(found)

    @property
    def _donating(self) -> list[Onward]:
        return [each for at in self._onward.values() for _, each in at if each.donors]

    @cached_property
    def _vectors(self) -> dict[Site, Tensor]:
        """By site, [conditions, width]: what each adds at every token, whatever is there."""
        found = {}
        for site, edits in self._onward.items():
            if constant := [(number, each) for number, each in edits if each.is_constant]:
                shape = len(self.conditions), self.subject.width(site)
                found[site] = table = torch.zeros(shape, device=self.subject.device)
                nothing = torch.zeros_like(table[:1])
                for number, onward in constant:
                    table[number] += onward.change(nothing, nothing)[0]
        return found

    def _send(self, values: Ints) -> Tensor:
        return sent(values, self.subject.device)


@dataclass(frozen=True)
class _TokensOf:
    """Whose each generated token of a pass is. All of its sites ask the same."""

    whose: Ints
    send: Callable[[Ints], Tensor]

    @cached_property
    def conditions(self) -> Tensor:
        return self.send(self.whose)

    @cached_property
    def by_condition(self) -> dict[int, Tensor]:
        numbers = np.unique(self.whose).tolist()
        return {n: self.send(np.flatnonzero(self.whose == n)) for n in numbers}
