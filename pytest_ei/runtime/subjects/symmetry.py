"""Rotations of a site that the weights around it could absorb, leaving every output as it was."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.subjects.activation_source import SourceSubject
from pytest_ei.runtime.subjects.language_model import Subject, layer_of
from pytest_ei.spec.claims.across import Basis


def why_fixed(subject: Subject, site: str) -> str | None:
    """Why the architecture allows no rotation of this site, or None if it allows some."""
    if isinstance(subject, SourceSubject):
        return None
    block, config = subject.blocks[layer_of(site)], subject.bridge.cfg
    if ".mlp." in site:
        return "the activation function acts on each neuron apart"
    if ".attn." in site and any(hasattr(block.attn, f"hook_{g}") for g in ("q_gate", "gate")):
        return "a gate acts on the coordinates of each head apart"
    if site.endswith(("hook_q", "hook_k")):
        if config.positional_embedding_type == "rotary" or "q_norm" in block.attn.submodules:
            return "rotary positions or a norm act on the coordinates of queries and keys"
    elif ".attn." not in site and (
        "ln1_post" in block.submodules or "ln_final.hook_in" not in subject.points
    ):
        return "norms after each sublayer scale the residual stream's coordinates apart"
    return None


def rotation(subject: Subject, site: str, basis: Basis) -> Tensor:
    """Q, such that the rotated model holds x @ Q where this one holds x, and reads it back."""
    width = subject.width(site)
    in_transformer = not isinstance(subject, SourceSubject)
    in_heads = in_transformer and ".attn." in site
    size = _head_size(subject, site) if in_heads else width
    # LayerNorm subtracts the mean, so a rotation of the stream must leave that direction alone.
    keeps_mean = in_transformer and not in_heads and not subject.bridge.ln_final.uses_rms_norm
    if basis.degrees is None:
        free = _haar(size - keeps_mean, basis.seed)
        turned = _about_the_mean(free) if keeps_mean else free
    elif keeps_mean or max(basis.plane) >= size or len(set(basis.plane)) < 2:
        raise NoSuchPartError(
            f"turning the plane {list(basis.plane)} is no symmetry of `{site}`; give a seed instead"
        )
    else:
        turned, angle = torch.eye(size), math.radians(basis.degrees)
        cos, sin, plane = math.cos(angle), math.sin(angle), torch.tensor(basis.plane)
        turned[plane[:, None], plane] = torch.tensor([[cos, -sin], [sin, cos]])
    # The same turn in every head suits grouped keys and values too.
    return torch.block_diag(*[turned] * (width // size)).to(subject.device)


def _head_size(subject: Subject, site: str) -> int:
    layer, name = layer_of(site), "q" if site.endswith(("hook_q", "hook_k")) else "z"
    return subject.width(f"blocks.{layer}.attn.hook_{name}") // subject.heads_in(layer)


def _haar(size: int, seed: int) -> Tensor:
    q, r = torch.linalg.qr(torch.randn(size, size, generator=torch.Generator().manual_seed(seed)))
    return q * r.diagonal().sign()


def _about_the_mean(rotation: Tensor) -> Tensor:
    size = len(rotation) + 1
    frame = torch.linalg.qr(torch.ones(size, 1), mode="complete")[0]
    return frame @ torch.block_diag(torch.ones(1, 1), rotation) @ frame.T
