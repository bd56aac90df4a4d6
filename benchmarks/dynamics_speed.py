"""Modes against PyDMD, and CKA permutations against recomputing. Needs `pip install pydmd`.

    python benchmarks/dynamics_speed.py

Ours is the whole public call, from raw arrays. PyDMD is handed its matrices ready and centred.
The exit code is 1 if a ratio misses its bar or the values disagree.
"""

import sys
import time

import numpy as np
from pydmd import DMD, RDMD

from pytest_ei import analysis
from pytest_ei.analysis import pairings, worlds

RANK, OVERSAMPLING, DRAWS, RECOMPUTED = 4, 10, 9999, 100


def fastest(work, repeats=3):
    """The least of a few times, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def time_modes(items, d):
    rng = np.random.default_rng(0)
    x = worlds.planted(rng, items, rank=RANK, frequency=0.125, d=d).x
    centred = x[:, 1:] - x[:, 1:].mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    whole, before, after = (
        part.reshape(-1, d).T for part in (centred, centred[:, :-1], centred[:, 1:])
    )
    # Without a test matrix RDMD takes a full SVD to choose one. It cannot skip item boundaries.
    test_matrix = rng.standard_normal((whole.shape[1], RANK + OVERSAMPLING))
    ours, modes = fastest(lambda: analysis.modes(x, rank=RANK))
    exact, dmd = fastest(lambda: DMD(svd_rank=RANK).fit(before, after), 2)
    randomized, _ = fastest(lambda: RDMD(svd_rank=RANK, test_matrix=test_matrix).fit(whole), 2)
    theirs = np.sort_complex(dmd.eigs[dmd.eigs.imag >= 0])
    gap = np.abs(np.sort_complex([mode.eigenvalue for mode in modes]) - theirs).max()
    ratio = min(exact, randomized) / ours
    print(
        f"modes, {items} x {worlds.TOKENS} x {d}, rank {RANK}: {ours * 1e3:.0f} ms; "
        f"DMD {exact * 1e3:.0f} ms, RDMD {randomized * 1e3:.0f} ms; {ratio:.1f} times the faster; "
        f"eigenvalues differ from DMD's by {gap:.1e}"
    )
    return ratio >= 2 and gap < 1e-3


def debiased_cka(x, y):
    """From the features, by the unbiased HSIC of Song et al. (2012), with no n-cubed product."""

    def hsic(k, m):
        n, k_sums, m_sums = len(k), k.sum(axis=0), m.sum(axis=0)
        totals = k_sums.sum() * m_sums.sum() / ((n - 1) * (n - 2))
        return np.vdot(k, m) + totals - 2 * (k_sums @ m_sums) / (n - 2)

    k, m = x @ x.T, y @ y.T
    np.fill_diagonal(k, 0)
    np.fill_diagonal(m, 0)
    return hsic(k, m) / np.sqrt(hsic(k, k) * hsic(m, m))


def time_permutations(n=200, d=768):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, n, d)) + rng.standard_normal((n, d))
    x, y = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (x, y))
    ours, result = fastest(lambda: analysis.alignment(x, y, draws=DRAWS))

    def null():
        orders = pairings.grid(np.zeros(n, dtype=np.intp), DRAWS, np.random.default_rng(0))
        return orders, pairings.cka_scores(pairings.kernel(x), pairings.kernel(y), *orders)

    alone, ((x_orders, y_orders), scores) = fastest(null)
    rows, columns = (rng.integers(size, size=RECOMPUTED) for size in scores.shape)
    moves = [y_orders[b][np.argsort(x_orders[a])] for a, b in zip(rows, columns, strict=True)]
    some, again = fastest(lambda: [debiased_cka(x, y[move]) for move in moves])
    theirs = some * DRAWS / RECOMPUTED
    gap = max(*np.abs(again - scores[rows, columns]), abs(result.estimate - debiased_cka(x, y)))
    print(
        f"{DRAWS} CKA permutations, {n} x {d}: {alone * 1e3:.0f} ms, or {ours * 1e3:.0f} ms for "
        f"all of alignment(); recomputed {theirs:.1f} s (scaled from {RECOMPUTED}); "
        f"{theirs / alone:.0f} and {theirs / ours:.0f} times; values differ by {gap:.1e}"
    )
    return theirs / ours >= 100 and gap < 1e-9


if __name__ == "__main__":
    sys.exit(not all([time_modes(400, 64), time_modes(100, 768), time_permutations()]))
