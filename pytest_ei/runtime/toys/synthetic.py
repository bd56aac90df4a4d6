"""Two activation sources of different build that share one planted, causal slow mode.

A row's prompt is a number, which fixes its inputs. Two of those are summed over tokens with a
slow leak, and the behaviour is the first sum at the last token, signed so that more is right.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pytest_ei.spec.models.sources import EditState, Rows
from pytest_ei.stats.design import Floats

SITE = "state"
TOKENS, WIDTH, SLOW, FAST = 32, 16, 0.95, 0.3


@lru_cache(maxsize=4096)
def _drawn(seed: int) -> Floats:
    return np.random.default_rng(seed).normal(size=(TOKENS, WIDTH))


def _inputs(rows: Rows) -> Floats:
    """A negative prompt has the inputs of the positive one, with the two slow ones negated."""
    prompts = np.array([int(row["prompt"]) for row in rows])
    x = np.stack([_drawn(abs(prompt)) for prompt in prompts.tolist()])
    x[..., :2] *= np.sign(prompts)[:, None, None]
    return x


def _leaky_sums(x: Floats, rates: Floats) -> Floats:
    lags = np.subtract.outer(np.arange(TOKENS), np.arange(TOKENS))
    kernel = np.tril(rates[:, None, None] ** np.abs(lags))
    return (kernel @ x.transpose(2, 1, 0)).transpose(2, 1, 0)


def _answers(rows: Rows) -> Floats:
    return _leaky_sums(_inputs(rows)[..., :1], np.array([SLOW]))[:, -1, 0]


def synthetic_rows(count: int, first: int = 1) -> list[dict[str, Any]]:
    rows = [{"prompt": number, "counterfactual": -number} for number in range(first, first + count)]
    return [
        row | {"label": int(answer > 0), "coin": row["prompt"] % 2}
        for row, answer in zip(rows, _answers(rows), strict=True)
    ]


@dataclass(frozen=True)
class _Network:
    """`seed` turns the basis. Without `has_mode` every direction forgets quickly, and without
    `reads_state` the behaviour is computed elsewhere."""

    seed: int = 0
    has_mode: bool = True
    reads_state: bool = True

    @property
    def axes(self) -> Floats:
        """The first two rows span the mode."""
        return np.linalg.qr(np.random.default_rng(self.seed).normal(size=(WIDTH, WIDTH)))[0]

    def trajectory(self, rows: Rows, site: str) -> Floats:
        return {SITE: self._states(rows, lambda site, state, token=None: state)}[site]

    def behaviour(self, rows: Rows) -> Floats:
        return self.intervene(rows, lambda site, state, token=None: state)

    def intervene(self, rows: Rows, edit: EditState) -> Floats:
        read = self._states(rows, edit)[:, -1] @ self.axes[0]
        signs = np.array([2 * int(row["label"]) - 1 for row in rows])
        return signs * (read if self.reads_state else _answers(rows))

    def _states(self, rows: Rows, edit: EditState) -> Floats:
        raise NotImplementedError

    def _drive(self, rows: Rows) -> tuple[Floats, Floats]:
        """The inputs and each direction's rate. With no mode, the slow inputs do not enter."""
        x, rates = _inputs(rows), np.full(WIDTH, FAST)
        if self.has_mode:
            rates[:2] = SLOW
        else:
            x[..., :2] = x[:, ::-1, 2:4] * np.sign(x[..., 4:6])
        return x, rates


class Recurrent(_Network):
    """An edit at one token lives on in the state."""

    def _states(self, rows: Rows, edit: EditState) -> Floats:
        (x, rates), axes = self._drive(rows), self.axes
        recurrence, state, states = axes.T * rates @ axes, np.zeros((len(rows), WIDTH)), []
        for token in range(TOKENS):
            state = edit(SITE, state @ recurrence + x[:, token] @ axes, token)
            states.append(state)
        return np.stack(states, axis=1)


class Convolutional(_Network):
    """Each token's state is a filter over the inputs, so an edit stays at its token."""

    def _states(self, rows: Rows, edit: EditState) -> Floats:
        return edit(SITE, _leaky_sums(*self._drive(rows)) @ self.axes)


def planted_claim(count: int = 400, first: int = 1) -> dict[str, Any]:
    """The keys of a claim that is true of these sources, all the way up the ladder."""
    return {
        "claim": "A slow plane of the state holds the running sum that the output reads",
        "model": {"source": Recurrent()},
        "source": {"own": True, "says": "A leaky sum of two inputs"},
        "role": "storage of a running sum",
        "target": {"mode": "slow", "site": SITE},
        "data": {"rows": synthetic_rows(count, first)},
        "evidence": [{"persists": {}}, {"probe": {"at": "last", "accuracy": 0.8}}],
        "rivals": {"it holds another label": {"probe": {"label": "coin"}}},
        "predicts": [{"ablate": {"with": "zero", "drops": 1.0, "controls": 39}}],
        "across": {
            "data": {"rows": synthetic_rows(count // 4, first + count)},
            "ablation": "mean",
            "at": "last",
            "seeds": 1,
            "basis": 1,
        },
        "ladder": {
            "untrained": {"source": Recurrent(1, has_mode=False)},
            "mimic": {"source": Recurrent(2, has_mode=False, reads_state=False)},
            "checkpoint": {"source": Recurrent(3)},
            "architecture": {"source": Convolutional(4)},
        },
        "not_claimed": "That any trained model is like these",
        "expect": "general",
    }
