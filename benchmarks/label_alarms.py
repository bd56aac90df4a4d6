"""How often the label guard raises a false alarm, and how often it sees a real change.

    python benchmarks/label_alarms.py

200 latents of a dictionary on GPT-2's layer 10. The truth is each latent's correlation with its
earlier self over every token of the corpus, computed here in full: under 0.8 it has changed,
and over 0.95 it has not.
"""

import tempfile
from collections import Counter
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.labels.suite_run import SuiteRun
from pytest_ei.runtime.options import Options
from pytest_ei.spec.labels.listing import Label, LocatedSuite
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.models.dictionary import resolve_dictionary
from pytest_ei.spec.models.model import resolve_model

ROOT = Path(__file__).parents[1]
PATHS, LABELS = Paths(ROOT, ROOT), [Label(index, "a label", str(index)) for index in range(200)]
GPT2, DICTIONARY = resolve_model("gpt2", PATHS), resolve_dictionary("gpt2-layer10-wide", PATHS)[0]


def fine_tuned(steps, rate):
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(GPT2.source, revision=GPT2.revision)
    tokenizer = AutoTokenizer.from_pretrained(GPT2.source, revision=GPT2.revision)
    lines = (ROOT / "fixtures/prose.txt").read_text().splitlines()
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    for line in lines[:steps]:
        ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(line)]])
        network(ids, labels=ids).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return ei.Model(network, tokenizer=tokenizer)


def run_of(folder, model=GPT2, dictionary=DICTIONARY):
    suite = Suite(labels="-", model=model, dictionary=dictionary, data="fixtures/corpus.txt")
    return SuiteRun(LocatedSuite(suite, folder / "a.labels.yaml", PATHS, LABELS), LABELS, Options())


@torch.no_grad()
def every_activation(run):
    site, batches = run.features.site, run.corpus.batches(Options())
    seen = (run.subject.observe(batch.chunk.ids, [site])[site][batch.counted] for batch in batches)
    values = torch.cat([run.features.values(x)[:, : len(LABELS)] for x in seen])
    return values - values.mean(0)


def main(folder):
    recorded = run_of(folder)
    exercised = [each["status"] == "pass" for each in recorded.update()]
    before = every_activation(recorded)
    print(f"{sum(exercised)} of {len(LABELS)} labels are exercised")
    changes = {
        "nothing": dict,
        "bfloat16": lambda: {"model": GPT2.but(dtype="bfloat16")},
        "20 steps at 1e-5": lambda: {"model": fine_tuned(20, 1e-5)},
        "40 steps at 5e-5": lambda: {"model": fine_tuned(40, 5e-5)},
        "retrained": lambda: {"dictionary": DICTIONARY.but(train=DICTIONARY.train.but(seed=1))},
    }
    for name, change in changes.items():
        run = run_of(folder, **change())
        truth, entries = (
            torch.cosine_similarity(before, every_activation(run), dim=0),
            run.compare(),
        )
        counted = [
            (e, float(t)) for e, t, kept in zip(entries, truth, exercised, strict=True) if kept
        ]
        same = [e["red"] for e, t in counted if t > 0.95]
        changed = [e["red"] for e, t in counted if t < 0.8]
        by_output = sum("logits" in e["reason"] for e, t in counted if t > 0.95)
        print(
            f"{name}: alarms on {sum(same)} of {len(same)} that fire as before ({by_output} for "
            f"their output), and on {sum(changed)} of {len(changed)} that do not; "
            f"{dict(Counter(e['change'] for e, _ in counted))}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
