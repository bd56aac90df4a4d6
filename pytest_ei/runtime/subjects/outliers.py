"""Tokens of huge norm, which would decide any mean, covariance or share of variance.

Many models keep a huge, nearly constant vector in the residual stream of a few tokens: the first,
and in Pythia also the first full stop. Such tokens are edited like any other.
"""

from __future__ import annotations

import math

from torch import Tensor

from pytest_ei.runtime.subjects.language_model import layer_of

# Times the median. In distilgpt2, Pythia-70m and SmolLM2-135M ordinary tokens stay under 2, and
# huge ones reach 5 to 13.
_HUGE = 3


def streams_of(site: str) -> list[str]:
    """The residual stream's sites by which this site's tokens are judged.

    An MLP may write the huge vector or erase it, so the stream counts both before and after.
    """
    if site.endswith(("hook_resid_pre", "hook_resid_post")):
        return [site]
    before, after = (f"blocks.{layer_of(site)}.hook_resid_{end}" for end in ("pre", "post"))
    return [before] if "attn" in site or "ln1" in site else [before, after]


def ordinary(norms: list[Tensor], counted: Tensor, *, by_row: bool = False) -> Tensor:
    """The counted tokens without those of huge norm. All tensors are [rows, tokens].

    The median is that of the counted tokens, so where most are huge, that is what is ordinary.
    """
    kept = counted
    for each in norms:
        among = each.where(counted, math.nan)
        median = among.nanmedian(1, keepdim=True).values if by_row else among.nanmedian()
        # A token that is not finite stays, and is reported.
        is_huge = (each > _HUGE * median) & each.isfinite() & (median > 0)
        kept = kept & ~is_huge
    return kept


def norms_of(stream: Tensor) -> Tensor:
    return stream.float().norm(dim=-1)
