"""The peak memory of a whole claim on a model of 3B parameters in bfloat16. Nothing is downloaded.

    python benchmarks/memory.py [--layers 28] [--device cpu]

The model has random weights in the shape of Llama 3.2 3B, but for one head that is planted so that
the prediction holds and its controls are run. It is saved under TMPDIR, and a new process judges
the claim. On a CPU the peak is that process's resident set, with libraries and mapped files; on a
GPU it is what torch has allocated there. It exits 1 if the peak is over 1.3 times the weights.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

MOST = 1.3
ITEMS, TOKENS, ANSWER, FOIL = 24, 3, 1000, 2000


def save_model(folder, layers, planted):
    """Returns the size of its weights."""
    import torch
    from transformers import AutoModelForCausalLM, LlamaConfig
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    config = LlamaConfig(
        vocab_size=128_256,
        hidden_size=3072,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=24,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    network.to_empty(device="cpu").requires_grad_(False).tie_weights()
    # Drawing each weight would take longer than the claim, so they are runs of one long draw.
    rng, length = random.Random(0), 10_000_019
    draw = (0.02 * torch.randn(2 * length, generator=torch.manual_seed(0))).bfloat16()
    for weight in network.parameters():
        for run in weight.view(-1).split(length):
            run.copy_(draw[rng.randrange(length) :][: len(run)] if weight.ndim > 1 else 1)
    # The stream's first coordinate is constant. The head reads it, and writes the answer.
    embedding, blocks = network.lm_head.weight, network.model.layers
    embedding[:, 0] = 4
    for block in blocks:
        block.self_attn.o_proj.weight[0] = block.mlp.down_proj.weight[0] = 0
    blocks[planted].self_attn.v_proj.weight[0] = torch.eye(1, config.hidden_size)
    blocks[planted].self_attn.o_proj.weight[:, 0] = 20 * (embedding[ANSWER] - embedding[FOIL])
    network.save_pretrained(folder / "model", max_shard_size="1GB")
    return sum(weight.nbytes for weight in network.parameters())


def judge(folder, planted, device):
    """Returns the report, the peak, and the processor's time."""
    import torch

    import pytest_ei as ei

    def rows(seed):
        rng = random.Random(seed)
        prompts = (rng.sample(range(10, 30_000), TOKENS) for _ in range(ITEMS))
        return [{"prompt": each, "answer": [ANSWER], "foil": [FOIL]} for each in prompts]

    claim = ei.Claim(
        "One head writes the answer",
        model=ei.Model(folder / "model", dtype="auto", bos=False),
        source={"own": True, "says": "It was planted"},
        role="a constant answer",
        target=ei.Heads(f"L{planted}H0"),
        data=rows(0),
        metric="logit_diff",
        evidence=[{"direct_effect": {"with": "zero", "at_least": 1}}],
        rivals=["any head would do as much"],
        predicts=[ei.Ablate("zero", drops=1, controls=19)],
        across={"data": {"rows": rows(1)}, "controls": 19},
        not_claimed="That the model has learned anything",
    )
    result = ei.run(claim, device=device, root=folder, cache=False)
    assert result.checks("intervention")[0].status == "pass", result
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    resident *= 1 if sys.platform == "darwin" else 1024
    peak = resident if device == "cpu" else torch.cuda.max_memory_allocated(device)
    return repr(result), peak, time.process_time()


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=28)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    planted = options.layers * 3 // 4
    with tempfile.TemporaryDirectory() as folder:
        size = apart(save_model, Path(folder), options.layers, planted)
        report, peak, seconds = apart(judge, Path(folder), planted, options.device)
    print(report)
    print("| Parameters | Weights | Peak | Ratio | Processor time |")
    sizes = f"{size / 2e9:.2f}B | {size / 2**30:.2f} GiB | {peak / 2**30:.2f} GiB"
    print(f"| {sizes} | {peak / size:.2f}x | {seconds:.0f} s |")
    return int(peak > MOST * size)


if __name__ == "__main__":
    sys.exit(main())
