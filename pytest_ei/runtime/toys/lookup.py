"""A causal model that is only a table of states and a linear read-out, for synthetic worlds."""

from __future__ import annotations

import math
from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from pytest_ei.stats.design import Floats

# One constant coordinate outweighs the rest, which makes the final norm all but linear.
_BALLAST = 1000.0


@torch.no_grad()
def lookup_model(states: Floats, readouts: Floats) -> Any:
    """Token i has the state `states[i]`, and the logit of token j is that times `readouts[j]`."""
    count, width = len(states), states.shape[1] + 1
    config = LlamaConfig(
        vocab_size=count,
        hidden_size=width,
        intermediate_size=2,
        num_hidden_layers=1,
        num_attention_heads=1,
        head_dim=2,
        bos_token_id=0,
        tie_word_embeddings=False,
    )
    network = AutoModelForCausalLM.from_config(config)
    for name, weight in network.named_parameters():
        weight.fill_("norm" in name)
    network.model.embed_tokens.weight[:, :-1] = torch.from_numpy(states)
    network.model.embed_tokens.weight[:, -1] = _BALLAST
    scale = _BALLAST / math.sqrt(width)
    network.lm_head.weight[: len(readouts), :-1] = torch.from_numpy(readouts) * scale
    return network
