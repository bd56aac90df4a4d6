"""A conversation as the model's own chat template writes it, and where each turn lies in that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jinja2 import TemplateError

from pytest_ei.spec.data.messages import Messages
from pytest_ei.spec.data.rows import Row

# Stands for a turn's content, to learn what a template puts between the turns.
PLACEHOLDER = "\ue000text\ue000"


class Turn(NamedTuple):
    """`characters` is where its content lies. It is None if the template rewrites that."""

    role: str
    characters: tuple[int, int] | None


def rendered(tokenizer: Any, messages: Messages, row: Row) -> str:
    """With the generation prompt; or, if the last turn is the assistant's, left open there."""
    if not tokenizer.chat_template:
        raise row.error(
            "the row is a conversation, and the model's tokenizer has no chat template; name a "
            "chat model, or write the row as a `prompt` of plain text"
        )
    is_prefilled = messages[-1]["role"] == "assistant"
    try:
        return tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=not is_prefilled,
            continue_final_message=is_prefilled,
        )
    except (TemplateError, ValueError) as error:
        raise row.error(
            f"the model's chat template refuses these turns ({error!s:.200}); write them as it asks"
        ) from None


def turns_in(text: str, render: Callable[[Messages], str], messages: Messages) -> tuple[Turn, ...]:
    """`text` is the conversation as rendered. A search for each content could find a copy of it."""
    marked = [turn | {"content": PLACEHOLDER} for turn in messages]
    frames, found = render(marked).split(PLACEHOLDER), list[Turn]()
    is_on_track, start = len(frames) == len(messages) + 1 and text.startswith(frames[0]), 0
    for number, turn in enumerate(messages):
        characters = None
        if is_on_track:
            start += len(frames[number])
            content, following = turn["content"], frames[number + 1]
            forms = content, content.rstrip(), content.lstrip(), content.strip()
            kept = next((each for each in forms if text.startswith(each + following, start)), None)
            if is_on_track := kept is not None:
                assert kept is not None
                characters = start + len(kept) - len(kept.lstrip()), start + len(kept.rstrip())
                start += len(kept)
        found.append(Turn(turn["role"], characters))
    return tuple(found)


def end_of_turn(tokenizer: Any) -> int | None:
    """The special token with which the template closes an answer. Not every config lists it."""
    if not getattr(tokenizer, "chat_template", None):
        return None
    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": PLACEHOLDER}]
    try:
        after = tokenizer.apply_chat_template(turns, tokenize=False).partition(PLACEHOLDER)[2]
    except (TemplateError, ValueError):
        return None
    first = next(iter(tokenizer.encode(after.strip(), add_special_tokens=False)), None)
    added = tokenizer.added_tokens_decoder.get(first)
    return first if added and added.special and first != tokenizer.unk_token_id else None
