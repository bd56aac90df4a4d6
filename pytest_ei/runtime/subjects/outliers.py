"""Tokens of huge norm, which would decide any mean, covariance or share of variance.

Many models keep a huge, nearly constant vector in the residual stream of a few tokens: the first,
and in Pythia also the first full stop. Such tokens are edited like any other.
"""

from __future__ import annotations

import math

from torch import Tensor

from pytest_ei.spec.site import Hook, Site

# Times the median. In distilgpt2, Pythia-70m and SmolLM2-135M ordinary tokens stay under 2, and
# huge ones reach 5 to 13.
_HUGE = 3
NORM = ".norm"


def streams_of(site: Site) -> list[Site]:
    """The residual stream's sites by which this site's tokens are judged.

    An MLP may write the huge vector or erase it, so the stream counts both before and after.
    """
    if site.hook in (Hook.RESID_PRE, Hook.RESID_POST):
        return [site]
    before, after = site.beside(Hook.RESID_PRE), site.beside(Hook.RESID_POST)
    return [before] if site.is_of_attention or site.hook.startswith("ln1") else [before, after]


def norm_site(site: Site) -> Site:
    """Read in place of a site, it gives only the length of that site's activation."""
    return Site(site + NORM)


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
