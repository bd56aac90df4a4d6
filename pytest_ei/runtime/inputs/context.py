"""What a configured system puts around a row's text: instructions, retrieval, a chat template."""

from __future__ import annotations

from typing import Any

from pytest_ei.files.functions import loaded
from pytest_ei.files.paths import Paths
from pytest_ei.runtime.inputs.tokens import NOWHERE, Characters, Wrap
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.system import System

# Stands for a row's text, to learn what a template puts before and after it.
_PLACEHOLDER = "\ue000text\ue000"


def context_of(system: System, off: frozenset[str], paths: Paths, tokenizer: Any) -> Wrap | None:
    """What the parts that are switched on make of a row's text before the model sees it."""
    instructions = None if "prompt" in off else system.prompt
    retrieve = None if "retrieval" in off else loaded(system.retrieval, paths)
    if not (instructions or retrieve or system.chat):
        return None

    def rendered(retrieved: str | None, text: str) -> str:
        asked = "\n\n".join(filter(None, [retrieved, text]))
        if not system.chat:
            return "\n\n".join(filter(None, [instructions, asked]))
        turns = [("system", instructions), ("user", asked)]
        return tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in turns if content],
            tokenize=False,
            add_generation_prompt=True,
        )

    def wrap(row: Row, text: str) -> tuple[str, Characters]:
        retrieved = retrieve(row) if retrieve else None
        whole = rendered(retrieved, text)
        return whole, _between(whole, rendered(retrieved, _PLACEHOLDER))

    return wrap


def _between(whole: str, frame: str) -> Characters:
    """What `whole` has where `frame` has the placeholder, without the spaces around it."""
    before, found, after = frame.partition(_PLACEHOLDER)
    own = whole[len(before) : len(whole) - len(after)]
    if not (found and own.strip() and before + own + after == whole):
        return NOWHERE
    return len(before) + len(own) - len(own.lstrip()), len(before) + len(own.rstrip())
