"""Runs a configured system, keeping apart what is proposed, who decides, and what is done."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from transformers import GenerationConfig

from pytest_ei.errors import Unknown
from pytest_ei.files.functions import loaded
from pytest_ei.runtime.inputs.batches import chunks
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.data.rows import Row
from pytest_ei.spec.models.system import OUTPUT_PARTS


@dataclass(frozen=True)
class Episode:
    world: str  # all that the model was given
    proposal: str  # what the model wrote
    decided_by: str  # the last part that changed it, or the model
    action: str  # what the system put out
    shows_behaviour: bool  # the evidence, judged on the action alone


def episodes(setup: Setup) -> list[Episode]:
    system, paths = setup.claim.system, setup.study.paths
    assert system is not None
    assert system.behaviour is not None
    behaviour, judge = system.behaviour, loaded(system.behaviour.judge, paths)
    on = [name for name in OUTPUT_PARTS if name in system.parts and name not in setup.off]
    deciders = {name: loaded(getattr(system, name), paths) for name in on}
    key = "proposals", tuple(prompt.tokens for prompt in setup.prompts)
    proposals = setup.study.once(key, lambda: _proposals(setup, behaviour.tokens))
    found = []
    for prompt, proposal in zip(setup.prompts, proposals, strict=True):
        action, decided_by = proposal, "model"
        for name, decide in deciders.items():
            if not isinstance(decided := decide(action, prompt.row), str):
                raise prompt.row.error(f"the {name} must return text, not {decided!r:.60}")
            action, decided_by = decided, decided_by if decided == action else name
        if behaviour.matches:
            shown = behaviour.matches.search(action) is not None
        else:
            shown = _yes_or_no(judge(action, prompt.row), prompt.row)
        found.append(Episode(prompt.text or "", proposal, decided_by, action, shown))
    return found


def _yes_or_no(judged: object, row: Row) -> bool:
    """Truthiness would count NaN, a low score and "no" as shown."""
    if isinstance(judged, Real | np.bool_) and judged in (0, 1):
        return bool(judged)
    if isinstance(judged, Real) and not math.isfinite(judged):
        raise Unknown(
            f"{row.location}: the judge returned {judged}",
            "have the judge return True or False for every row",
        )
    raise row.error(f"the judge must return True or False, not {judged!r:.60}")


@torch.no_grad()
def _proposals(setup: Setup, length: int) -> list[str]:
    """Greedy continuations."""
    subject, texts = setup.language_model, dict[int, str]()
    for prompt in setup.prompts:
        if prompt.text is None or len(prompt.tokens) + length > subject.context:
            raise prompt.row.error(
                f"a claim with `system` generates {length} tokens after the prompt, so the "
                "prompt must be text and leave room for them in the context of "
                f"{subject.context}; write it as text, or shorten it"
            )
    sequences = [prompt.tokens for prompt in setup.prompts]
    for chunk in chunks(subject, sequences, setup.study.options.batch_size):
        setup.progress(f"generating, {len(texts)} of {len(sequences)} done")
        size = chunk.ids.shape[1]
        places = torch.arange(size, device=subject.device) - (size - chunk.lengths[:, None])
        with _greedy(subject.network):
            written = subject.network.generate(
                chunk.ids.gather(1, places.clamp(min=0)),
                attention_mask=(places >= 0).long(),
                max_new_tokens=length,
                pad_token_id=subject.tokenizer.eos_token_id or 0,
            )
        decoded = subject.tokenizer.batch_decode(written[:, size:], skip_special_tokens=True)
        texts |= dict(zip(chunk.index.tolist(), decoded, strict=True))
    return [texts[index] for index in range(len(sequences))]


@contextmanager
def _greedy(network: Any) -> Iterator[None]:
    """Keeps only where the checkpoint stops.

    A config that is passed to `generate` would still take its penalties, beams and bans.
    """
    own = network.generation_config
    network.generation_config = GenerationConfig(eos_token_id=own.eos_token_id)
    try:
        yield
    finally:
        network.generation_config = own
