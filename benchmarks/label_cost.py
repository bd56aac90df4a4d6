"""What guarding labels costs, beside one bare pass through the model and the encoder.

    python benchmarks/label_cost.py

GPT-2 to layer 6, a 12,288-latent dictionary, and passages of 64 random tokens.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sae_lens import StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata
from transformers import AutoTokenizer

from pytest_ei.files.paths import Paths
from pytest_ei.labels.suite_run import SuiteRun
from pytest_ei.runtime.options import Options
from pytest_ei.spec.labels.listing import Label, LocatedSuite
from pytest_ei.spec.labels.suite import Suite

ROOT, SITE, BASES = Path(__file__).parents[1], "blocks.6.hook_resid_post", 8


def write_inputs(folder):
    """Both signs of several orthonormal bases reconstruct exactly, with no training."""
    torch.manual_seed(0)
    rows = torch.cat([torch.linalg.qr(torch.randn(768, 768))[0] for _ in range(BASES)])
    rows = torch.cat([rows, -rows])
    stated = SAEMetadata(hook_name=SITE)
    sae = StandardSAE(StandardSAEConfig(d_in=768, d_sae=len(rows), metadata=stated))
    sae.W_enc.data, sae.W_dec.data = rows.T.contiguous(), rows / BASES
    sae.save_model(folder / "sae")
    vocabulary = AutoTokenizer.from_pretrained("openai-community/gpt2").get_vocab()
    words = sorted(w[1:] for w in vocabulary if w[0] == "Ġ" and w[1:].isascii() and w[1:].isalpha())
    lines = [" ".join(each) for each in np.random.default_rng(0).choice(words, (2000, 63))]
    for count in (200, 400, 2000):
        (folder / f"{count}.txt").write_text("\n".join(lines[:count]))


def run_of(folder, labels, passages, outputs=False):
    suite = Suite(
        labels="-", model="gpt2", dictionary="sae", data=f"{passages}.txt", outputs=outputs
    )
    listed = [Label(index, "a label", str(index)) for index in range(labels)]
    source = LocatedSuite(suite, folder / "a.labels.yaml", Paths(folder, ROOT), listed)
    return SuiteRun(source, listed, Options())


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@torch.no_grad()
def main(folder):
    write_inputs(folder)
    run = run_of(folder, 1, 400)
    batches = [batch.chunk.ids for batch in run.corpus.batches(Options())]

    def bare_pass():
        for ids in batches:
            run.features.coder.sae.encode(run.subject.observe(ids, [SITE])[SITE])

    bare = min(seconds(bare_pass), seconds(bare_pass))
    print(f"bare pass over {sum(ids.numel() for ids in batches)} tokens: {bare:.1f} s")
    for labels, outputs in ((1000, False), (10_000, False), (1000, True)):
        run_of(folder, labels, 400, outputs).update()
        cost = seconds(lambda: run_of(folder, labels, 400, outputs).compare())  # noqa: B023
        what = "firing and output" if outputs else "firing"
        print(f"{labels} labels, {what}: {cost:.1f} s, {cost / bare:.2f}x", flush=True)
    small, large = (
        int(subprocess.check_output([sys.executable, __file__, folder, passages]))
        for passages in ("200", "2000")
    )
    print(f"peak memory, 200 and 2000 passages: {small} and {large} MiB, {large / small:.2f}x")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_of(Path(sys.argv[1]), 1000, int(sys.argv[2])).update()
        # Not getrusage, whose peak a new process inherits from its parent.
        print(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
