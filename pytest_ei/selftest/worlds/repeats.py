"""Worlds for gate 6: the effect is ample as claimed, and smaller once one thing is changed."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pytest_ei.selftest.chains import FIRST_ITEM, Chains
from pytest_ei.selftest.world import TRIVIAL_BAR, Keys, World, combined, judge_step, just_short
from pytest_ei.verdict import Finding, Gate

_ROWS = 24
# In a prompt that says its item twice, the chain has three paths. Two begin at the last token.
_AT_LAST = 8 / 9


def worlds(folder: Path) -> Iterator[World]:
    chains = Chains(folder)
    sizes = chains.sizes[0, :, 0]
    is_small = sizes < np.median(sizes)

    def halves(rng: Generator, **answer: int) -> tuple[list[Keys], Keys]:
        """Rows on which the chain is strong, and other data on which it is weak."""

        def half(drawn: list[Keys], small: bool) -> list[Keys]:
            return [r for r in drawn if is_small[r["prompt"][0] - FIRST_ITEM] == small][:_ROWS]

        own, other = chains.rows(rng, 4 * _ROWS), chains.rows(rng, 4 * _ROWS, **answer)
        return half(own, False), {"rows": half(other, True)}

    def repeated(
        rng: Generator, bar: float, rows: list[Keys], across: Keys, edit: str = "zero"
    ) -> list[Finding]:
        keys = {
            "model": chains.model.but(bos=not across.get("bos")),
            # Without BOS, `all` would leave out a prompt's only token.
            "target": {"heads": ["L0H0"], "at": "all" if "at" in across else "last"},
            "metric": "logit_diff",
            "data": {"rows": rows},
            "predicts": [{"ablate": {"with": edit, "drops": bar}}],
            "across": across,
        }
        return judge_step(Gate.INVARIANCE, folder, rng, keys)

    def other_items(rng: Generator, bar: float, **answer: int) -> Finding:
        own, other = halves(rng, **answer)
        return repeated(rng, bar, own, {"data": other})[0]

    def other_edit(rng: Generator, bar: float) -> Finding:
        """A counterfactual is of the other class, so zeroing does half of what resampling does."""
        return repeated(rng, bar, chains.rows(rng, _ROWS), {"ablation": "zero"}, "resample")[0]

    def with_bos(rng: Generator, bar: float) -> Finding:
        """BOS takes half of the attention in each layer."""
        return repeated(rng, bar, chains.rows(rng, _ROWS), {"bos": True})[0]

    def at_last(rng: Generator, bar: float) -> Finding:
        twice = [row | {"prompt": 2 * row["prompt"]} for row in chains.rows(rng, _ROWS)]
        return repeated(rng, bar, twice, {"at": "last"})[0]

    def ordinary(rng: Generator) -> Finding:
        return other_items(rng, TRIVIAL_BAR, answer=int(rng.integers(FIRST_ITEM // 2, FIRST_ITEM)))

    def whole_gate(rng: Generator) -> Finding:
        own, other = halves(rng)
        across = {"data": other, "ablation": "resample", "bos": False}
        return combined("repeat", repeated(rng, 0.3, own, across))

    for name, trial, drop in (
        ("other items", other_items, sizes[is_small].mean()),
        ("another edit", other_edit, sizes.mean()),
        ("BOS", with_bos, sizes.mean()),
        ("the last token", at_last, _AT_LAST * sizes.mean()),
    ):
        yield just_short("repeat", name, trial, -float(drop), full=150)
    yield World("repeat", "any head, on the other items", False, ordinary)
    yield World("repeat", "the whole gate, true", True, whole_gate, full=40)
