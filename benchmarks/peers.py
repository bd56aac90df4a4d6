"""Time and peak memory of pytest-ei beside TransformerLens, nnsight and plain hooks, on the CPU.

    python benchmarks/peers.py              # table, grid and scale
    python benchmarks/peers.py table        # or grid, largest, scale, or one row by its name
    python benchmarks/peers.py --small      # only to see that it runs

Each tool has a process of its own. A ratio is printed only if the tools' values agree.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from pathlib import Path

import numpy as np
from peer_ours import save_dictionary, time_cold, time_ours
from peer_work import GRID, LARGEST, SCALE, TABLE

PEERS = ["TransformerLens", "nnsight", "plain hooks"]
SAME_KERNELS = "same kernels"  # no peer: plain hooks with pytest-ei's kernels, to show their share
GROUPS = {"table": TABLE, "grid": GRID, "largest": LARGEST, "scale": SCALE}


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_peer(*arguments):
    return import_module("peer_tools").time_peer(*arguments)


def peers_on(tool, works, folder):
    """Work whose first batch is the same is timed once."""
    batches = {work: replace(work, name="", items=work.peer_items, target=None) for work in works}
    distinct = sorted(set(batches.values()), key=lambda w: (w.items * w.tokens, w.kind == "latent"))
    timed = dict(zip(distinct, apart(time_peer, tool, distinct, folder), strict=True))
    return {
        work: replace(timed[batch], seconds=timed[batch].seconds * work.items / batch.items)
        for work, batch in batches.items()
    }


def largest_gap(work, ours, theirs):
    """Pythia's logits reach 1,000, so its float32 noise is a hundred times the others'."""
    expected = np.broadcast_to(ours.changes[:, : work.peer_items], theirs.changes.shape)
    allowed = 3e-2 if work.model == "pythia-70m" else 1e-4 if work.kind == "latent" else 1e-3
    assert np.abs(expected).max() > 3 * allowed, f"{work.name}: the edit did too little to compare"
    np.testing.assert_allclose(theirs.changes, expected, atol=allowed, err_msg=work.name)
    return np.abs(theirs.changes - expected).max()


def cell(result):
    return f"{1000 * result.seconds:,.1f} ms, {result.peak:,.0f} MiB"


def compare(works, folder, tools):
    for work in works:
        if work.kind == "latent":
            apart(save_dictionary, work, folder)
    ours = {work: time_cold(work, folder) for work in works if work.kind == "cold"}
    warm = [work for work in works if work not in ours]
    ours |= dict(zip(warm, apart(time_ours, warm, folder) if warm else [], strict=True))
    timed = {tool: peers_on(tool, works, folder) for tool in tools}
    for work in works:
        own, theirs = ours[work], {tool: timed[tool][work] for tool in tools}
        gap = max(largest_gap(work, own, each) for each in theirs.values())
        ratios = {tool: each.seconds / own.seconds for tool, each in theirs.items()}
        cells = [work.name, f"{own.seconds * (own.conditions or work.conditions):.1f} s", cell(own)]
        cells += [*(cell(theirs[tool]) for tool in PEERS), f"{min(map(ratios.get, PEERS)):.1f}x"]
        if SAME_KERNELS in tools:
            cells += [f"{work.target:g}x", f"{ratios[SAME_KERNELS]:.1f}x"]
        show(*cells, f"{gap:.0e}")


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    show(*cells)
    show(*["---"] * len(cells))


def main(folder):
    names = [*GROUPS, *(work.name for group in GROUPS.values() for work in group)]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(names)}")
    parser.add_argument("--small", action="store_true", help="a few items and controls")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no row `{unknown.pop()}`; there are: {', '.join(names)}")
    table, grid, largest, scale = (
        [
            work.smaller() if options.small else work
            for work in group
            if {name, work.name} & set(options.rows or ["table", "grid", "scale"])
        ]
        for name, group in GROUPS.items()
    )
    columns = ["Work", "In all", "pytest-ei, a condition", *PEERS, "Against the fastest"]
    if table:
        heading(*columns, "Target", "With the same kernels", "Largest gap")
        compare(table, folder, [*PEERS, SAME_KERNELS])
    if grid := sorted(grid + largest, key=lambda work: work.model):
        heading(*columns, "Largest gap")
        for _, works in groupby(grid, lambda work: work.model):
            compare(list(works), folder, PEERS)
    if scale:
        heading("Work", "In all", "Peak memory", "Time against the first of its kind", "Memory")
        timed = {work: apart(time_ours, [work], folder)[0] for work in scale}
        totals = {work: each.seconds * work.conditions for work, each in timed.items()}
        for work, each in timed.items():
            first = next(other for other in scale if other.kind == work.kind)
            time, memory = totals[work] / totals[first], each.peak / timed[first].peak
            cells = (
                f"{totals[work]:.1f} s",
                f"{each.peak:,.0f} MiB",
                f"{time:.1f}x",
                f"{memory:.2f}x",
            )
            show(work.name, *cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
