"""A prediction with its controls on a GPU, beside plain PyTorch hooks. Nothing is downloaded.

    python benchmarks/gpu.py [--layers 16] [--device cuda] [--sizes 32x16 ...]

The model has random weights in the shape of Llama 3.2 1B, in bfloat16. Three heads, three quarters
of the way up, are zeroed at the last token. Plain hooks run whole passes, with conditions stacked
into full batches and only the last token's logits computed.
"""

import argparse
import gc
import math
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

import pytest_ei as ei
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate

SIZES = ["32x16", "512x16", "32x256", "256x256"]  # items, and tokens in each
CONTROLS, ANSWER, FOIL = 199, 1000, 2000
HEADS, HEAD_WIDTH = 32, 64
TOKENS_A_PASS = 32_768
# Plain hooks are timed on at most this many tokens, and that time is scaled to all the conditions.
TOKENS_TIMED = 8 * TOKENS_A_PASS


def random_llama(layers, device):
    config = LlamaConfig(
        vocab_size=128_256,
        hidden_size=HEADS * HEAD_WIDTH,
        intermediate_size=8192,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    with torch.device(device):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def timed(work, repeats):
    """Its result and its median time. Both sides end by copying their values to the host."""
    result, times = work(), []
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return result, median(times)


@torch.no_grad()
def plain_hooks(network, ids, conditions):
    """[conditions, items]: the logit difference with each condition's heads zeroed."""
    kept = torch.ones(len(conditions), len(network.model.layers), HEADS, device=ids.device)
    for number, heads in enumerate(conditions):
        for layer, head in heads:
            kept[number, layer, head] = 0
    kept = kept.to(network.dtype).repeat_interleave(HEAD_WIDTH, -1)
    pairs = torch.arange(len(conditions) * len(ids), device=ids.device)
    found = []
    for some in pairs.split(max(1, TOKENS_A_PASS // ids.shape[1])):

        def zeroing(layer, some=some):
            def hook(_module, inputs):
                inputs[0][:, -1] *= kept[some // len(ids), layer]

            return network.model.layers[layer].self_attn.o_proj.register_forward_pre_hook(hook)

        hooks = [zeroing(layer) for layer in {n for heads in conditions for n, _ in heads}]
        logits = network(ids[some % len(ids)], logits_to_keep=1, use_cache=False).logits[:, -1]
        found.append(logits[:, ANSWER].float() - logits[:, FOIL].float())
        for handle in hooks:
            handle.remove()
    return torch.cat(found).view(len(conditions), -1).cpu().numpy()


def setup_of(model, ids, heads, device):
    rows = [{"prompt": each, "answer": [ANSWER], "foil": [FOIL]} for each in ids.tolist()]
    claim = ei.Claim("Timing", model=model, target=ei.Heads(heads), data=rows, metric="logit_diff")
    return Setup.of(Study(locate(claim), Options(device=device)))


def ours(model, ids, heads, device):
    """The target's values. Every control is run, and the clean passes are charged."""
    effect = ei.Ablate("zero", drops=1).intervene(setup_of(model, ids, heads, device))
    assert sum(1 for _ in effect.run(effect.controls().draws, CONTROLS)) == CONTROLS
    return effect.values, effect.noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="items x tokens")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    is_gpu = torch.device(options.device).type == "cuda"
    device, layer = options.device, min(options.layers * 3 // 4, options.layers - 2)
    heads = [(layer, 2), (layer, 6), (layer + 1, 0)]
    network = random_llama(options.layers, device)
    plain_weights = sum(each.nbytes for each in network.parameters())
    name = torch.cuda.get_device_name(device) if is_gpu else device
    print(f"{name}, torch {torch.__version__}, ", end="")
    print(f"{network.num_parameters() / 1e9:.2f}B parameters")
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        model = ei.Model(Path(folder), dtype="bfloat16", bos=False)
        start = time.perf_counter()
        _ = setup_of(model, torch.full((1, 2), 5), heads, device).subject
        print(f"Hashing, loading and checking the model: {time.perf_counter() - start:.1f} s")
        print("| Items x tokens | pytest-ei | Plain hooks | Ratio | Mean gap | Noise | Peak GiB |")
        for size in options.sizes:
            items, tokens = map(int, size.split("x"))
            ids = torch.randint(10, 30_000, (items, tokens), generator=torch.manual_seed(0))
            if is_gpu:
                gc.collect()  # the last size's clean passes
                torch.cuda.reset_peak_memory_stats(device)
            work = partial(ours, model, ids, heads, device)
            (values, noise), taken = timed(work, options.repeats)
            held = torch.cuda.max_memory_allocated(device) if is_gpu else math.nan
            peak = (held - plain_weights) / 2**30
            most = TOKENS_TIMED if is_gpu else 0
            count, ids = min(CONTROLS + 1, max(1, most // ids.numel())), ids.to(device)
            work = partial(plain_hooks, network, ids, [heads] * count)
            plain, theirs = timed(work, options.repeats)
            theirs *= (CONTROLS + 1) / count
            gap = np.abs(values - plain[0]).mean()
            times = f"{taken:.2f} s | {theirs:.2f} s | {theirs / taken:.1f}x"
            print(f"| {items} x {tokens} | {times} | {gap:.3f} | {noise:.3f} | {peak:.1f} |")
            assert gap <= 3 * noise, f"the values differ by {gap}, and rounding explains {noise}"


if __name__ == "__main__":
    main()
