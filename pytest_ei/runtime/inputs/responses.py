"""Items together with their responses, on which a direction can be fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_ei.runtime.inputs.examples import TextExamples
from pytest_ei.runtime.inputs.positions import positions
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens


@dataclass(frozen=True, eq=False)
class Responses(TextExamples):
    """Each prompt with the answer that its row gives, or else with the one that the model writes.

    Whatever position is asked for, they give the tokens of that answer.
    """

    asked: TextExamples = field(kw_only=True)
    write: Callable[[Sequence[Prompt]], list[Tokens]] = field(kw_only=True)

    @classmethod
    def to(
        cls, asked: TextExamples, write: Callable[[Sequence[Prompt]], list[Tokens]]
    ) -> Responses:
        return cls(asked.items, asked.tokeniser, asked.once, asked.read, asked=asked, write=write)

    @cached_property
    def prompts(self) -> list[Prompt]:
        return self._answered(self.asked.prompts)

    @cached_property
    def counterfactuals(self) -> list[Prompt]:
        return self._answered(self.asked.counterfactuals)

    def positions(self, at: str, *, counterfactual: bool) -> list[Tokens]:
        asked = self.asked.counterfactuals if counterfactual else self.asked.prompts
        pairs = zip(asked, self.counterfactuals if counterfactual else self.prompts, strict=True)
        return [
            positions(self.tokeniser, prompt, "assistant[-1]")
            if _is_prefilled(prompt)
            else tuple(range(len(prompt.tokens), len(whole.tokens)))
            for prompt, whole in pairs
        ]

    def _answered(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        unanswered = [prompt for prompt in prompts if not _is_prefilled(prompt)]
        answers = iter(self.write(unanswered) if unanswered else ())
        return [
            p if _is_prefilled(p) else replace(p, tokens=p.tokens + next(answers)) for p in prompts
        ]


def _is_prefilled(prompt: Prompt) -> bool:
    return bool(prompt.turns) and prompt.turns[-1].role == "assistant"
