"""Groups of features that fire on the same items, and whether there are any."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.stats import Levels
from pytest_ei.stats.design import MIN_ITEMS, Floats, finite
from pytest_ei.verdict import Status

Method = Literal["kmeans", "hierarchical"]

MOST_GROUPS, MOST_FEATURES = 12, 4096
_LEAST_FEATURES, _LEAST_FIRING, _COMPONENTS = 8, 5, 16
# Evenly spread loadings are no groups, yet score a little above Gaussian ones.
_MARGIN = 1.1


@dataclass(frozen=True)
class Coalitions:
    """The result of `coalitions`.

    `estimate` is a mean silhouette. `groups` holds column indices, whatever the `status`.
    """

    status: Status
    estimate: float | None
    reason: str
    groups: list[list[int]] = field(default_factory=list)
    p: float | None = None


def coalitions(
    x: ArrayLike,
    *,
    k: int | None = None,
    method: Method = "kmeans",
    draws: int = 39,
    alpha: float = 0.05,
    checks: int = 1,
    seed: int = 0,
) -> Coalitions:
    """Cluster the columns of [items, features], and test that against features with no groups.

    The null has the same mean and covariance, and chooses its own k in every draw. `checks` counts
    the tests that share `alpha` as their chance of a false fail.
    """
    from sklearn import config_context
    from threadpoolctl import threadpool_limits

    if method not in get_args(Method):
        raise ValueError(f"method must be {' or '.join(get_args(Method))}, not `{method}`")
    try:
        kept, points = _patterns(x)
    except Unknown as unknown:
        return Coalitions(Status.UNKNOWN, None, unknown.reason)
    if k is not None and not 2 <= k <= len(kept) // 2:
        return Coalitions(Status.UNKNOWN, None, f"{len(kept)} features cannot form {k} groups")
    counts = [k] if k else range(2, min(MOST_GROUPS, len(kept) // 3) + 1)
    rng = np.random.default_rng(seed)
    # These problems are so small that threads, and checking each array again, only cost time.
    with threadpool_limits(1), config_context(assume_finite=True, skip_parameter_validation=True):
        score, labels = _best(points, counts, method, seed)
        groups = sorted(kept[labels == label].tolist() for label in np.unique(labels))
        if not draws:
            return Coalitions(Status.UNKNOWN, score, "the null was not drawn", groups)
        null = (
            _MARGIN * _best(each, counts, method, seed)[0] for each in _without_groups(points, rng)
        )
        rank = stats.rank_among(score, null, draws, Levels(alpha, checks))
    reason = (
        f"{len(kept)} features fall into {len(groups)} groups with a silhouette of {score:.2f}; "
        f"{rank.as_strong} of {len(rank.null)} draws without groups come as near"
    )
    # The margin guards against a false pass, and must not bring about a fail.
    plain = np.divide(rank.null, _MARGIN)
    fails = stats.rank_among(score, plain, draws, Levels(alpha, checks)).status is Status.FAIL
    status = Status.UNKNOWN if rank.status is Status.FAIL and not fails else rank.status
    return Coalitions(status, score, reason, groups, rank.p)


def _patterns(x: ArrayLike) -> tuple[NDArray[np.intp], Floats]:
    """The features that vary enough, and for each its standardised pattern, of length one."""
    values = finite(x)
    if values.ndim != 2:
        raise ValueError(f"x must be [items, features], and its shape is {list(values.shape)}")
    values = np.unique(values, axis=0)
    if len(values) < MIN_ITEMS:
        raise Unknown(f"{len(values)} distinct items; {MIN_ITEMS} are needed")
    kept = np.flatnonzero((values != np.median(values, axis=0)).sum(axis=0) >= _LEAST_FIRING)
    if not _LEAST_FEATURES <= len(kept) <= MOST_FEATURES:
        raise Unknown(
            f"{len(kept)} features vary on {_LEAST_FIRING} items or more; "
            f"{_LEAST_FEATURES} to {MOST_FEATURES} are needed"
        )
    return kept, _unit((values[:, kept] - values[:, kept].mean(axis=0)).T)


def _unit(points: Floats) -> Floats:
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _best(points: Floats, counts: Sequence[int], method: Method, seed: int) -> tuple[float, Any]:
    from sklearn.cluster import AgglomerativeClustering, KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import euclidean_distances
    from sklearn.utils.extmath import randomized_svd

    scores, lengths, _ = randomized_svd(
        points - points.mean(axis=0), _COMPONENTS, n_iter=2, random_state=seed
    )
    distances = np.maximum(1 - points @ points.T, 0)
    found = []
    for count in counts:
        clusterer = (
            KMeans(count, n_init=2, random_state=seed)
            if method == "kmeans"
            else AgglomerativeClustering(count)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # identical features
            labels = np.unique(clusterer.fit_predict(scores * lengths), return_inverse=True)[1]
        found.append((_silhouette(distances, labels), labels))
    labels = max(found, key=lambda each: each[0])[1]
    # Scored in as many components as there are groups, since the rest is noise that hides them.
    leading = (scores * lengths)[:, : labels.max() + 1]
    return _silhouette(euclidean_distances(leading), labels), labels


def _silhouette(distances: Floats, labels: NDArray[np.intp]) -> float:
    from sklearn.metrics import silhouette_score

    np.fill_diagonal(distances, 0)
    return float(silhouette_score(distances, labels, metric="precomputed")) if labels.any() else 0.0


def _without_groups(points: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Gaussian features, whose mean and covariance match once they too have length one."""
    centre = points.mean(axis=0)
    _, lengths, axes = np.linalg.svd(points - centre, full_matrices=False)
    axes, lengths = axes[lengths > 1e-9], lengths[lengths > 1e-9]
    mean = np.append(axes @ centre, np.linalg.norm(centre - axes.T @ (axes @ centre)))
    spread = np.append(lengths / np.sqrt(len(points)), 0)
    location, scale, noise = mean.copy(), spread.copy(), rng.standard_normal((1000, len(mean)))
    noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)
    for _ in range(25):
        sample = _unit(location + scale * noise)
        location += mean - sample.mean(axis=0)
        scale *= spread / np.maximum(sample.std(axis=0), 1e-12)
    while True:
        yield _unit(location + scale * rng.standard_normal((len(points), len(mean))))
