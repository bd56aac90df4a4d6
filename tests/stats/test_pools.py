"""The pools of an exact randomisation test, against enumeration."""

from itertools import combinations

import numpy as np
import pytest

from pytest_ei.stats.pools import Pool, layered_pool


def model(layers, heads):
    return [[(layer, head) for head in range(heads)] for layer in range(layers)]


def shape(units, *, movable):
    layers, counts = np.unique([layer for layer, _ in units], return_counts=True)
    return sorted(counts) if movable else list(zip(layers, counts, strict=True))


@pytest.mark.parametrize("movable", [False, True])
@pytest.mark.parametrize("own", [[(1, 0)], [(0, 1), (2, 3)], [(0, 0), (0, 1), (1, 0)]])
def test_a_pool_gives_every_other_set_of_its_shape_once(own, movable):
    layers = model(3, 4)
    every = map(frozenset, combinations([unit for layer in layers for unit in layer], len(own)))
    alike = {s for s in every if shape(s, movable=movable) == shape(own, movable=movable)}
    pool = Pool(own, layers, movable=movable)
    drawn = list(map(frozenset, pool.others(np.random.default_rng(0))))
    assert (pool.size, len(drawn)) == (len(alike), len(alike) - 1)
    assert set(drawn) == alike - {frozenset(own)}


@pytest.mark.parametrize(
    ("own", "size", "name"),
    [
        ([(9, 6)], 144, "single heads from among the 144 of layers 0 to 11"),
        ([(9, 6), (9, 9)], 12 * 66, "sets of 2 heads from any one layer"),
        ([(9, 6), (10, 0)], 66 * 144, "sets of 2 heads from any 2 layers"),
        ([(3, 0), (3, 1), (3, 4)], 220, "sets of 3 heads from layer 3"),
        ([(9, 6), (9, 9), (10, 0)], 66 * 12, "sets of 3 heads from layers 9 and 10"),
        ([(9, head) for head in range(8)], 12 * 495, "sets of 8 heads from any one layer"),
    ],
)
def test_a_pool_is_widened_only_where_the_targets_layers_cannot_decide(own, size, name):
    pool, said = layered_pool(own, model(12, 12), "head", 0.05)
    assert (pool.size, said) == (size, name)


def test_every_set_of_a_pool_has_that_same_pool():
    """That is what makes the test exact."""
    layers, rng = model(6, 8), np.random.default_rng(0)
    for own in (
        [(0, 0), (0, 1)],
        [(1, 0), (1, 1), (1, 2), (1, 3), (2, 0)],
        [(0, 0), (3, 1), (4, 1)],
    ):
        pool, _ = layered_pool(own, layers, "head", 0.05)
        for others, _ in zip(pool.others(rng), range(20), strict=False):
            theirs, _ = layered_pool(others, layers, "head", 0.05)
            assert (theirs.size, set(theirs.units)) == (pool.size, set(pool.units))
