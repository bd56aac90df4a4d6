"""Chooses the latents that a label raises, on the discovery split."""

from __future__ import annotations

import numpy as np

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.runtime import features
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.latents import LatentUnits
from pytest_ei.runtime.setup import Setup


def most_raised(setup: Setup, coder: Coder, column: str, count: int) -> list[int]:
    """By the difference of the two classes' means, in the stream's own units."""
    discovery = setup.on_resampled_discovery()
    labels = features.labels(discovery, column)
    if set(labels) != {"0", "1"}:
        raise ClaimError(f"`{column}` must hold 1 where the latent should fire, and 0 elsewhere")
    every = LatentUnits.of(setup.subject, coder, range(coder.size))
    x = features.coordinates(discovery, [every]) * every.rows.norm(dim=-1).cpu().numpy()
    kept = features.ordinary_rows(discovery, every, labels)
    x, labels = x[kept], labels[kept]
    gaps = x[labels == "1"].mean(axis=0) - x[labels == "0"].mean(axis=0)
    chosen = [int(each) for each in np.argsort(-gaps, kind="stable")[:count] if gaps[each] > 0]
    if not chosen:
        raise Unknown(f"no latent is raised where `{column}` is 1", "try another position")
    return sorted(chosen)
