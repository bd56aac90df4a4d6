"""Time to remove a group of latents and read the loss, beside whole passes with plain hooks.

    python benchmarks/group_ablation.py

GPT-2, 50 latents after layer 8, 16 passages of 48 tokens. The values are checked to agree.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from peer_work import seconds
from sae_lens import StandardSAE, StandardSAEConfig
from sae_lens.saes.sae import SAEMetadata
from transformers import AutoModelForCausalLM

import pytest_ei as ei
from pytest_ei.runtime.compute.kernels import use_fast_kernels
from pytest_ei.runtime.interventions.members import Members
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate

LAYER, GROUP, WIDTH = 8, list(range(50)), 768
IDS = torch.randint(1000, 20000, (16, 48), generator=torch.Generator().manual_seed(0))


def save_dictionary(folder):
    basis = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=torch.manual_seed(0)))[0]
    rows = torch.cat([basis, -basis])
    stated = SAEMetadata(hook_name=f"blocks.{LAYER}.hook_resid_post")
    sae = StandardSAE(StandardSAEConfig(d_in=WIDTH, d_sae=len(rows), metadata=stated))
    sae.W_enc.data, sae.W_dec.data = rows.T.contiguous(), rows
    sae.save_model(folder)
    return rows[GROUP]


def plain_hooks(network, rows):
    def loss():
        logits = network(tokens, use_cache=False).logits[:, :-1].flatten(0, 1)
        losses = torch.nn.functional.cross_entropy(logits, IDS.flatten(), reduction="none")
        return losses.view(IDS.shape).mean(dim=1).numpy()

    def remove(_module, _inputs, x):
        x[:, 1:] -= (x[:, 1:] @ rows.T).relu() @ rows

    tokens = torch.nn.functional.pad(IDS, (1, 0), value=network.config.bos_token_id)
    network.transformer.h[LAYER].register_forward_hook(remove)
    return loss


@torch.no_grad()
def main(folder):
    rows = save_dictionary(folder)
    target = ei.Latents(GROUP, dictionary={"source": folder}, at="all")
    data = [{"prompt": row} for row in IDS.tolist()]
    study = Study(locate(ei.Claim("group", model="gpt2", target=target, data=data, metric="loss")))
    group = Members.of_target(Setup.of(study))
    values = group.baseline + group.changes([GROUP])[0]
    ours = seconds(lambda: group.changes([GROUP]), 7)

    network = AutoModelForCausalLM.from_pretrained(
        study.model.source, revision=study.model.revision
    )
    block, unembedding = 12 * WIDTH**2, WIDTH * network.config.vocab_size
    allowed = (12 * block + unembedding) / ((11 - LAYER) * block + unembedding)
    print(f"pytest-ei: {1000 * ours:.0f} ms; the skipped arithmetic allows {allowed:.2f}x")
    peer = plain_hooks(network, rows)
    for name in ("plain hooks", "plain hooks with the same kernels"):
        np.testing.assert_allclose(peer(), values, atol=1e-3)
        ratio = seconds(peer) / ours
        print(f"{name}: {1000 * ratio * ours:.0f} ms, {ratio:.2f}x, {ratio / allowed:.0%} of that")
        use_fast_kernels(network)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
