"""What a configured system puts around a row's text: instructions, retrieval, a chat template."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pytest_ei.files.functions import UserFunction, loaded
from pytest_ei.files.paths import Paths
from pytest_ei.runtime.inputs.chat import PLACEHOLDER
from pytest_ei.spec.data.messages import Messages
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.system import System

Characters = tuple[int, int]  # a start and a stop in a text

NOWHERE = 0, 0


@dataclass(frozen=True)
class Context:
    """The parts of a system that are switched on and come before the model."""

    instructions: str | None
    retrieve: UserFunction | None
    is_chat: bool

    @classmethod
    def of(cls, system: System | None, off: frozenset[str], paths: Paths) -> Context | None:
        if system is None:
            return None
        instructions = None if "prompt" in off else system.prompt
        retrieve = None if "retrieval" in off else loaded(system.retrieval, paths)
        is_on = instructions or retrieve or system.chat
        return cls(instructions, retrieve, system.chat) if is_on else None

    def retrieved(self, row: Row) -> str | None:
        return self.retrieve(row) if self.retrieve else None

    def around_text(self, row: Row, text: str, tokenizer: Any) -> tuple[str, Characters]:
        """All that the model is given, and where the row's text lies in it."""
        retrieved = self.retrieved(row)

        def rendered(text: str) -> str:
            asked = _joined(retrieved, text)
            if not self.is_chat:
                return _joined(self.instructions, asked)
            turns = [("system", self.instructions), ("user", asked)]
            return tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in turns if content],
                tokenize=False,
                add_generation_prompt=True,
            )

        whole = rendered(text)
        return whole, _between(whole, rendered(PLACEHOLDER))

    def around_turns(self, messages: Messages, retrieved: str | None) -> Messages:
        """Instructions open the system turn, and what is retrieved opens the user's last."""
        turns = [dict(turn) for turn in messages]
        if self.instructions and turns[0]["role"] != "system":
            turns.insert(0, {"role": "system", "content": ""})
        turns[0]["content"] = _joined(self.instructions, turns[0]["content"])
        if retrieved:
            asking = next((turn for turn in reversed(turns) if turn["role"] == "user"), turns[0])
            asking["content"] = _joined(retrieved, asking["content"])
        return turns


def _joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def _between(whole: str, frame: str) -> Characters:
    """What `whole` has where `frame` has the placeholder, without the spaces around it."""
    before, found, after = frame.partition(PLACEHOLDER)
    own = whole[len(before) : len(whole) - len(after)]
    if not (found and own.strip() and before + own + after == whole):
        return NOWHERE
    return len(before) + len(own) - len(own.lstrip()), len(before) + len(own.rstrip())
