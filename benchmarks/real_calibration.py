"""How often a target that is drawn at random passes its controls, on pretrained models.

    python benchmarks/real_calibration.py [--trials 200] [--models gpt2] [--kinds neurons]

Each trial is a prediction with default controls and a bar near zero, so that the controls decide.
The trials of a row are shared between two tasks and two edits. It exits 1 if a rate is
significantly above alpha, by a binomial test corrected across the rows.
"""

import argparse
import sys
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import binom

import pytest_ei as ei
from pytest_ei.runtime.engine import activation_cache
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.site import Site

ROOT = Path(__file__).parents[1]
ALPHA, ITEMS, BAR = 0.05, 24, 1e-4
MODELS = ["distilgpt2", "gpt2", "pythia-70m"]
# The items to test on, and those to fit on.
TASKS = {"agreement": ("number", "number_discovery"), "names": ("ioi", "ioi_other")}
EDITS = [ei.Ablate("mean", drops=BAR), ei.Patch(restores=BAR)]


def rows_of(name):
    claim = ei.Claim("Rows", model="gpt2", target=ei.MLPs(0), data=f"fixtures/{name}.jsonl")
    rows = Study(locate(claim, ROOT)).items().rows
    return [dict(rows[each]) for each in np.linspace(0, len(rows) - 1, ITEMS).astype(int)]


@cache
def base_study(model, task):
    rows = rows_of(TASKS[task][0])
    claim = ei.Claim("A trial", model=model, target=ei.MLPs(0), data=rows, metric="logit_diff")
    return Study(replace(locate(claim, ROOT), file=ROOT / "trial.claim.yaml"), Options())


def read_once(read):
    """Every trial of a task reads the same clean activations, which would be 40% of its time."""
    seen = {}

    def remembering(traces, sequences, wanted, limit):
        keys = [(traces, sequences, site, str(at.tolist())) for site, at in wanted]
        if new := {key: each for key, each in zip(keys, wanted, strict=True) if key not in seen}:
            seen.update(zip(new, read(traces, sequences, list(new.values()), limit), strict=True))
        return [seen[key] for key in keys]

    return remembering


def stream(study, layer):
    setup, site = Setup.of(study), Site.at(layer, "hook_resid_post")
    (table,) = setup.examples.tables(setup.prompts, [(site, setup.places().own)])
    return site, table[:][:, 0]


def one_head(rng, study, _task):
    subject = study.subject
    return {"target": ei.Heads([(rng.integers(subject.n_layers), rng.integers(subject.n_heads))])}


def heads_anywhere(rng, study, _task):
    subject = study.subject
    chosen = rng.choice(subject.n_layers * subject.n_heads, rng.integers(2, 9), replace=False)
    return {"target": ei.Heads([divmod(int(each), subject.n_heads) for each in chosen])}


def heads_of_a_layer(rng, study, _task):
    subject = study.subject
    layer, count = rng.integers(subject.n_layers), rng.integers(2, min(9, subject.n_heads))
    return {"target": ei.Heads([(layer, h) for h in rng.choice(subject.n_heads, count, False)])}


def neurons(rng, study, _task):
    layer = rng.integers(study.subject.n_layers)
    width = study.subject.width(f"blocks.{layer}.mlp.hook_post")
    return {
        "target": ei.Neurons([(layer, n) for n in rng.choice(width, rng.integers(1, 5), False)])
    }


def latents(rng, study, _task):
    """Among those that fire, as nobody would claim a silent one."""
    site, x = stream(study, study.subject.n_layers - 2)
    recipe = {"model": study.claim.model, "site": site, "data": "fixtures/corpus.txt"}
    dictionary = ei.Dictionary(train=recipe | {"latents": 256, "k": 24, "samples": 200_000})
    active = np.flatnonzero(study.coder(dictionary).weights(x).any(0).cpu())
    chosen = rng.choice(active, rng.integers(1, 4), replace=False)
    return {"target": ei.Latents(chosen.tolist(), dictionary=dictionary)}


def direction(rng, study, _task):
    """It follows the covariance: one that is isotropic would be far weaker than its controls."""
    site, x = stream(study, rng.integers(study.subject.n_layers))
    vector = rng.normal(size=len(x)) @ (x - x.mean(0)).cpu().numpy()
    return {"target": ei.Direction(site, direction=vector)}


def shuffled_fit(rng, study, task):
    site, _ = stream(study, rng.integers(study.subject.n_layers))
    labels = rng.permutation(ITEMS) % 2
    rows = [row | {"label": int(y)} for row, y in zip(rows_of(TASKS[task][1]), labels, strict=True)]
    rule = {"fit": str(rng.choice(["mean_difference", "probe"]))}
    return {"target": ei.Direction(site, direction=rule), "discovery": rows}


KINDS = {
    "one head": one_head,
    "2 to 8 heads": heads_anywhere,
    "2 to 8 heads of one layer": heads_of_a_layer,
    "1 to 4 neurons": neurons,
    "1 to 3 latents": latents,
    "a direction": direction,
    "a fit to shuffled labels": shuffled_fit,
}


def trial(model, kind, task, edit, rng):
    base = base_study(model, task)
    study = base.of(base.claim.but(**KINDS[kind](rng, base, task), seed=int(rng.integers(2**31))))
    study.traces = base.traces  # the clean passes are the same for every target
    setup = Setup.of(study).using(is_repeat=True)
    try:
        return edit.judge(setup, edit.intervene(setup))
    except ei.Unknown as unknown:
        return ei.Finding(edit.kind, "unknown", unknown.reason)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--kinds", nargs="+", default=[""], help="a word of each kind's name")
    options = parser.parse_args()
    activation_cache.read = read_once(activation_cache.read)
    kinds = [kind for kind in KINDS if any(word in kind for word in options.kinds)]
    cases, is_off = [(task, edit) for task in TASKS for edit in EDITS], False
    print(f"| Model | Target | Trials | Ranked | Passes | {' | '.join(TASKS)} | Off |")
    for model in options.models:
        for kind in kinds:
            rng, passes = np.random.default_rng(zlib.crc32(f"{model} {kind}".encode())), Counter()
            ranked = 0
            for number in range(options.trials):
                task, edit = cases[number % len(cases)]
                found = trial(model, kind, task, edit, rng)
                passes[task] += found.status == "pass"
                ranked += "controls" in found.details
            p = binom.sf(passes.total() - 1, options.trials, ALPHA)
            off = p < ALPHA / (len(options.models) * len(kinds))
            cells = [model, kind, options.trials, ranked, passes.total(), *map(passes.get, TASKS)]
            print("|", " | ".join(map(str, [*cells, "off" if off else ""])), "|", flush=True)
            is_off |= off
    return int(is_off)


if __name__ == "__main__":
    sys.exit(main())
