"""A source's behaviour under edits, once it is clear that the source does carry them out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.inputs.batches import at_positions
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.runtime.subjects.activation_source import ROWS_AT_ONCE, SourceSubject, as_tensor
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import Floats

_JITTER = 32 * float(np.finfo(np.float32).eps)


class SourceEngine:
    """An activation source's engine, which calls the user's `behaviour` and `intervene`."""

    readout = slowed = None

    def __init__(
        self, subject: SourceSubject, prompts: Sequence[Prompt], tick: Callable[[], None]
    ) -> None:
        self.subject, self.prompts, self.tick = subject, prompts, tick
        by_length: dict[int, list[int]] = {}
        for index in sorted(range(len(prompts)), key=lambda i: prompts[i].tokens):
            by_length.setdefault(len(prompts[index].tokens), []).append(index)
        self._batches = [
            members[start : start + ROWS_AT_ONCE]
            for members in by_length.values()
            for start in range(0, len(members), ROWS_AT_ONCE)
        ]

    @cached_property
    def last_reads(self) -> Tensor:
        return torch.tensor([len(prompt.tokens) - 1 for prompt in self.prompts])

    def noise(self) -> float:
        """What a run with no edit differs by, which covers a source that is not deterministic."""
        gaps = np.abs(self._edited(()) - self._plain) + _JITTER * np.abs(self._plain)
        return float(gaps[np.isfinite(gaps)].sum() / len(gaps))

    def values(self, conditions: Sequence[Condition]) -> Floats:
        return np.stack([self._edited(each) if each else self._plain for each in conditions])

    def compare(self, condition: Condition) -> tuple[Floats, Floats, bool]:
        before, after = self._edited(()), self._edited(condition)
        reached = self._differ(before, after)
        for edit in () if reached else condition:
            self._require_effective(edit.site, before)
        return before, after, reached

    def amounts_made(self, condition: Condition, widths: Sequence[int]) -> list[Tensor]:
        """What each edit adds, noted on one run.

        In a recurrent state each step undoes only what is new since the last. Controls must
        be made of those amounts too: made of the clean state, they would add up without bound.
        """
        pairs = zip(condition, widths, strict=True)
        made = [torch.zeros(*edit.positions.shape, width) for edit, width in pairs]
        self._edited(condition, made)
        return made

    def _differ(self, one: Floats, other: Floats) -> bool:
        """By more than two unedited runs do. A value that is not finite is reported elsewhere."""
        repeated = np.nan_to_num(np.abs(self._edited(()) - self._edited(()))).mean()
        return not np.abs(one - other).mean() <= 3 * repeated

    def _require_effective(self, site: Site, baseline: Floats) -> None:
        """A source that drops what `edit` returns would otherwise refute every claim."""
        steps = torch.arange(int(self.last_reads.max()) + 1).expand(len(self.prompts), -1)
        everywhere = steps.where(steps <= self.last_reads[:, None], -1)
        upheaval = Edit(site, everywhere, lambda x, _: 3 * x.flip(-1) + 1)
        if not self._differ(self._edited([upheaval]), baseline):
            raise Unknown(
                f"no edit at `{site}` changes the behaviour",
                "in `intervene`, go on with the state that `edit` returns",
            )

    @cached_property
    def _plain(self) -> Floats:
        behaviour = self._method("behaviour")
        return self._per_row(lambda rows, _: behaviour(rows))

    def _edited(self, condition: Condition, made: Sequence[Tensor] = ()) -> Floats:
        intervene = self._method("intervene")

        def run(rows: list[Any], batch: list[int]) -> Any:
            length, passed = len(self.prompts[batch[0]].tokens), dict[str, list[int]]()
            values = intervene(
                rows, partial(_edit, condition, made, torch.tensor(batch), length, passed)
            )
            for site in {edit.site for edit in condition}:
                if sorted(passed.get(site, ())) != list(range(length)):
                    raise ClaimError(
                        f"`intervene` must pass each of the {length} tokens at `{site}` through "
                        f"`edit` once, and passed {len(passed.get(site, ()))}"
                    )
            return values

        return self._per_row(run)

    @torch.no_grad()
    def _per_row(self, run: Callable[[list[Any], list[int]], Any]) -> Floats:
        values = np.empty(len(self.prompts))
        for batch in self._batches:
            given = run([self.subject.rows[self.prompts[i].tokens[0]] for i in batch], batch)
            found = np.asarray(given.tolist() if hasattr(given, "tolist") else given, dtype=float)
            if found.shape != (len(batch),):
                raise ClaimError(
                    f"the behaviour must be one number for each of {len(batch)} rows, "
                    f"not of shape {list(found.shape)}"
                )
            values[batch] = found
            self.tick()
        return values

    def _method(self, name: str) -> Callable[..., Any]:
        if (method := getattr(self.subject.source, name, None)) is None:
            raise Unknown(
                f"the source has no `{name}`, so nothing can be predicted of it",
                "give it `behaviour(rows)` and `intervene(rows, edit)`",
            )
        return method


def _edit(
    condition: Condition,
    made: Sequence[Tensor],
    prompts: Tensor,
    length: int,
    passed: dict[str, list[int]],
    site: str,
    state: Any,
    token: int | None = None,
) -> Any:
    if not (edits := [each for each in enumerate(condition) if each[1].site == site]):
        return state
    x, first = as_tensor(state), token or 0
    expected = (len(prompts), length) if token is None else (len(prompts),)
    if x.shape[:-1] != expected:
        raise ClaimError(
            f"`edit` takes [{len(prompts)}, {length}, d] at `{site}`, or [{len(prompts)}, d] with "
            f"a `token`, and was given {list(x.shape)}"
        )
    x = x.view(len(prompts), -1, x.shape[-1])
    passed.setdefault(site, []).extend(range(first, first + x.shape[1]))
    added = torch.zeros_like(x)
    for index, edit in edits:
        slots = edit.positions[prompts] - first
        present = (slots >= 0) & (slots < x.shape[1])
        if present.any():
            slots = slots.clamp(0, x.shape[1] - 1)
            change = edit.change(at_positions(x + added, slots), prompts)
            change = change.where(present[..., None], 0)
            added.scatter_add_(1, slots[..., None].expand_as(change), change)
            if made:
                made[index][prompts] += change
    added = added.view(*expected, -1)
    return state + (added.to(state) if isinstance(state, Tensor) else added.numpy())
