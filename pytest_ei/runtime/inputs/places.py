"""The tokens that one `at` names, in each prompt and its counterfactual."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_ei.runtime.inputs.alignment import shared_beginning
from pytest_ei.runtime.inputs.branches import in_stems
from pytest_ei.runtime.inputs.positions import positions
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@dataclass(frozen=True, eq=False)
class Places:
    """`own` and `counterfactual` are what is read. An edit at `all` also reaches the answers."""

    setup: Setup
    at: str

    @cached_property
    def own(self) -> list[Tokens]:
        return [positions(self.setup.tokeniser, prompt, self.at) for prompt in self.setup.prompts]

    @cached_property
    def counterfactual(self) -> list[Tokens]:
        setup = self.setup
        return [positions(setup.tokeniser, other, self.at) for other in setup.counterfactuals]

    def side(self, counterfactual: bool) -> list[Tokens]:
        return self.counterfactual if counterfactual else self.own

    @cached_property
    def edited(self) -> list[Tokens]:
        return self._with_answers(self.own, self.setup.prompts)

    @cached_property
    def differing(self) -> tuple[list[Tokens], list[Tokens]]:
        """Both sides' edited positions, one for one, from where the two texts first differ."""
        setup, here, there = self.setup, [], []
        rows = zip(self.counterfactual, self.own, setup.prompts, setup.counterfactuals, strict=True)
        for theirs, own, prompt, other in rows:
            if len(own) != len(theirs):
                advice = "give them the same length"
                if self.at != "all":
                    advice += f", or take one token of each, as `last of {self.at}`"
                raise prompt.row.error(
                    f"at `{self.at}` the prompt has {len(own)} tokens and the counterfactual "
                    f"{len(theirs)}, so they cannot be paired; {advice}"
                )
            shared = shared_beginning(prompt.tokens, other.tokens)
            kept = [(a, b) for a, b in zip(own, theirs, strict=True) if a != b or a >= shared]
            here.append(tuple(a for a, _ in kept))
            there.append(tuple(b for _, b in kept))
        return (
            self._with_answers(here, setup.prompts),
            self._with_answers(there, setup.counterfactuals),
        )

    def _with_answers(self, at: list[Tokens], prompts: list[Prompt]) -> list[Tokens]:
        if self.at != "all":
            return at
        rows = zip(at, prompts, self.setup.stems_after(prompts), strict=True)
        return [own + in_stems(prompt, stems) for own, prompt, stems in rows]
