"""Trajectories of activations on each split, and the mode that a target names in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from torch import Tensor

from pytest_ei import analysis
from pytest_ei.analysis.held_out import fit_directions
from pytest_ei.errors import Unknown
from pytest_ei.runtime import features
from pytest_ei.runtime.discovery.fitting import principal
from pytest_ei.runtime.discovery.untrained import Untrained
from pytest_ei.runtime.parts import Part, Whole
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.symmetry import Frame
from pytest_ei.spec.site import Site
from pytest_ei.stats.design import Floats, finite


def along_tokens(setup: Setup) -> Setup:
    """One token is no trajectory, so `last` stands for all of them."""
    return setup.using(at="all") if setup.where == "last" else setup


def surroundings(setup: Setup) -> list[Part]:
    """The target, but with a subspace's whole site: it is slow only beside the rest."""
    return [Whole(p.subject, p.site, at=p.at) if p.span else p for p in setup.parts]


def trajectories(
    setup: Setup, parts: Sequence[Part], copy: Untrained | None = None
) -> list[Floats]:
    if copy is None:
        return features.trajectories(setup, parts, setup.read_parts(parts))
    theirs = copy.counterparts(parts)
    return features.trajectories(setup, theirs, copy.read(setup, theirs))


def mode_vectors(
    setup: Setup,
    site: Site,
    frame: Frame,
    mode: str | int,
    rank: int,
    statistic: Literal["gap", "rotation"],
) -> Tensor:
    """[rank, width]. The site is seen only along the axes of `frame`."""
    discovery = along_tokens(setup.on_resampled_discovery())
    x = [frame.seen(finite(each)) for each in trajectories(discovery, [Whole(setup.subject, site)])]
    if isinstance(mode, str):
        basis = fit_directions(x, rank, statistic).basis
    elif len(found := analysis.modes(x, seed=setup.seed)) < mode:
        raise Unknown(f"{len(found)} modes stand above the noise floor", "name a slower one")
    else:
        basis = found[mode - 1].basis
    inside = np.vstack(x) @ basis.T
    vectors = principal(inside - inside.mean(axis=0), len(basis)) @ basis
    return frame.in_site(vectors)
