"""A site as a dictionary saw it in training, if TransformerLens had processed the model's weights.

Processing leaves the logits as they are and changes what some sites hold. Here the model is never
processed, and the change is made where the site is read.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.runtime.subjects.protocol import Subject
from pytest_ei.runtime.subjects.residual_stream import IN_THE_STREAM
from pytest_ei.spec.site import Hook, Site

_VALUES = (Hook.VALUES, Hook.HEADS)
# By option, the sites that it changes by more than a shift.
_TRANSFORMED = {
    "fold_ln": ("ln1.hook_out", "ln2.hook_out", Hook.MLP_IN),
    "refactor_factored_attn_matrices": (Hook.QUERIES, Hook.KEYS, *_VALUES),
}


@dataclass(frozen=True, eq=False)
class Processing:
    centred: bool = False
    offset: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        x = x.float() if self.offset is None else x.float() - self.offset
        return x - x.mean(-1, keepdim=True) if self.centred else x


def processing_at(
    subject: Subject, site: Site, options: Mapping[str, Any], centred: bool | None
) -> Processing:
    """`options` are those with which the model was loaded; `centred`, if given, overrides them."""
    for option, sites in _TRANSFORMED.items():
        if options.get(option) and site.endswith(sites):
            raise ClaimError(
                f"this dictionary was trained with `{option}`, which changes what `{site}` holds "
                "in a way that is not reproduced here; use a dictionary of another site"
            )
    if centred is None:
        centred = (
            bool(options.get("center_writing_weights"))
            and site.endswith(IN_THE_STREAM)
            and subject.as_language_model().bridge.cfg.normalization_type in ("LN", "LNPre")
        )
    if options.get("fold_value_biases") and site.endswith(_VALUES):
        return Processing(
            centred, _value_bias(subject.as_language_model(), site, bool(options.get("fold_ln")))
        )
    return Processing(centred)


@torch.no_grad()
def _value_bias(subject: LanguageModel, site: Site, with_the_norms: bool) -> Tensor:
    """What every token's value holds, and so every head's output, since attention sums to 1."""
    layer = site.layer
    block = subject.blocks[layer]
    if not (subject.has(Site.at(layer, Hook.VALUES)) and hasattr(block.attn, "v")):
        raise ClaimError(
            f"this dictionary was trained with `fold_value_biases`, and layer {layer} of "
            f"{subject.name} has no value projection of its own; it is for another model"
        )
    projection = block.attn.v.original_component
    constant = projection.weight.new_zeros((1, subject.width(Site.at(layer, Hook.RESID_PRE))))
    if with_the_norms and getattr(getattr(block, "ln1", None), "bias", None) is not None:
        constant += block.ln1.bias
    bias = projection(constant)[0].float().to(subject.device)
    size = subject.width(Site.at(layer, Hook.HEADS)) // subject.heads_in(layer)
    return bias.view(-1, size).repeat_interleave(subject.width(site) // len(bias), 0).flatten()
