"""How near a target is to being the model's own readout, which computes nothing."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from pytest_ei.runtime.engine.evaluation import Engine
from pytest_ei.runtime.engine.readouts import Answers
from pytest_ei.runtime.parts import Part, Span, Whole
from pytest_ei.runtime.subjects.language_model import Subject

_IN_THE_STREAM = ("resid_pre", "resid_mid", "resid_post", "attn_out", "mlp_out")


def is_a_table(subject: Subject) -> bool:
    """Whether its blocks have no weights, so that the readout is all that it computes."""
    weights = (each for block in subject.blocks for each in block.parameters() if each.ndim > 1)
    return not any(each.any() for each in weights)


def after_last_block(subject: Subject, parts: Sequence[Part]) -> list[str]:
    """The sites at which an edit of these parts is an edit of the logits, and of nothing else.

    The last MLP as a whole is a component like any other. A direction in its output is not,
    and neither is one among its neurons.
    """
    last = f"blocks.{subject.n_layers - 1}"
    final_writes = [f"{last}.hook_mlp_out"]
    final_units = [f"{last}.mlp.hook_post"]
    if not subject.has(f"{last}.hook_resid_mid"):  # its MLP does not read what its attention writes
        final_writes.append(f"{last}.hook_attn_out")
        final_units.append(f"{last}.attn.hook_z")
    return [
        part.site
        for part in parts
        if part.site == f"{last}.hook_resid_post"
        or (part.site in final_writes and not isinstance(part, Whole))
        or (part.site in final_units and isinstance(part, Span))
    ]


@torch.no_grad()
def readout_cosine(parts: Sequence[Part], engine: Engine) -> float | None:
    """A direction's mean cosine, over rows, with the unembedding of answer minus foil."""
    part, readout = parts[0], engine.readout
    is_direction = len(parts) == 1 and isinstance(part, Span)
    if not (is_direction and isinstance(readout, Answers) and part.site.endswith(_IN_THE_STREAM)):
        return None
    pairs = {}
    for number, sides in enumerate(readout.choices):
        # Answers of several tokens are told apart where they first differ.
        differing = (
            each for each in zip(*(s[0] for s in sides), strict=False) if len(set(each)) > 1
        )
        if pair := next(differing, None):
            pairs[number] = pair
    weights = part.subject.unembedding.weight
    if not pairs or weights.shape[1] != part.width:
        return None
    answers, foils = weights[torch.tensor(list(pairs.values())).T].float().to(part.subject.device)
    readers = torch.nn.functional.normalize(answers - foils)
    return float(part.coordinates(readers).norm(dim=-1).mean())
