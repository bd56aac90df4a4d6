"""The tokens that one `at` names, in each prompt and its counterfactual."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_ei.runtime.positions import positions
from pytest_ei.runtime.tokens import Tokens

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@dataclass(frozen=True, eq=False)
class Places:
    setup: Setup
    at: str

    @cached_property
    def own(self) -> list[Tokens]:
        return [positions(self.setup.tokeniser, prompt, self.at) for prompt in self.setup.prompts]

    @cached_property
    def counterfactual(self) -> list[Tokens]:
        """In a counterfactual of the prompt's length, a named piece is at the same place."""
        setup = self.setup
        return [
            own
            if self.at not in ("all", "last") and len(other.tokens) == len(prompt.tokens)
            else positions(setup.tokeniser, other, self.at)
            for other, prompt, own in zip(
                setup.counterfactuals, setup.prompts, self.own, strict=True
            )
        ]

    def side(self, counterfactual: bool) -> list[Tokens]:
        return self.counterfactual if counterfactual else self.own

    @cached_property
    def differing(self) -> tuple[list[Tokens], list[Tokens]]:
        """Both sides' positions, one for one, from where the two texts first differ."""
        here, there = [], []
        rows = zip(
            self.counterfactual,
            self.own,
            self.setup.prompts,
            self.setup.counterfactuals,
            strict=True,
        )
        for theirs, own, prompt, other in rows:
            if len(own) != len(theirs):
                raise prompt.row.error(
                    f"at `{self.at}` the prompt has {len(own)} tokens and the counterfactual "
                    f"{len(theirs)}, so they cannot be paired; give them the same length"
                )
            pairs = list(zip(prompt.tokens, other.tokens, strict=False))
            shared = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
            kept = [(a, b) for a, b in zip(own, theirs, strict=True) if a != b or a >= shared]
            here.append(tuple(a for a, _ in kept))
            there.append(tuple(b for _, b in kept))
        return here, there
