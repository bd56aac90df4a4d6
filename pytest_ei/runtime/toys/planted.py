"""Saves small networks and dictionaries whose workings are known, for the self-test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, GPT2Config, PreTrainedTokenizerFast
from transformers.utils import logging as transformers_logging

from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.spec.models.model import Model
from pytest_ei.stats.design import Floats

# A norm that divides by this whatever it is given, and multiplies by it again, only centres.
_NORM = 1e4


@dataclass(frozen=True)
class Heads:
    """A layer's heads, each with one row over the stream. With no queries they attend evenly."""

    reads: Floats
    writes: Floats
    queries: Floats | None = None
    keys: Floats | None = None


@torch.no_grad()
def linear_model(folder: Path, states: Floats, layers: Sequence[Heads], readouts: Floats) -> Model:
    """Token i starts as `states[i]`, and the logit of token j is the stream times `readouts[j]`.

    Only attention is not linear. Token 0 is BOS, and the stream's last coordinate must stay 0.
    """
    (count, width), heads = states.shape, len(layers[0].reads)
    network = _gpt2(count, width, len(layers), heads, n_inner=1, layer_norm_epsilon=_NORM**2)
    for name, weight in network.named_parameters():
        weight.fill_(_NORM if "ln_" in name and name.endswith("weight") else 0)
    network.transformer.wte.weight[:] = torch.from_numpy(states)
    network.lm_head.weight[: len(readouts)] = _reader(readouts)
    size = width // heads
    for block, layer in zip(network.transformer.h, layers, strict=True):
        queries, keys, values = block.attn.c_attn.weight.T.unflatten(0, (3, heads, size))[:, :, 0]
        values[:] = _reader(layer.reads)
        if layer.queries is not None and layer.keys is not None:
            queries[:], keys[:] = _reader(layer.queries) * size**0.5, _reader(layer.keys)
        block.attn.c_proj.weight[::size] = torch.from_numpy(layer.writes)
    return _saved(network, folder)


@torch.no_grad()
def random_model(folder: Path, vocabulary: int, width: int, heads: int, seed: int) -> Model:
    """Two untrained layers, whose activations vary most along a few directions."""
    network = _gpt2(vocabulary, width, 2, heads, seed=seed, initializer_range=0.1)
    network.transformer.wte.weight *= 30 / torch.arange(1, width + 1).sqrt()
    return _saved(network, folder)


def save_numerals(folder: Path, vocabulary: int) -> None:
    """A tokenizer that spells each token as its number."""
    core = Tokenizer(models.WordLevel({str(n): n for n in range(vocabulary)}, "0"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=core, unk_token="0").save_pretrained(folder)


def coordinate_dictionary(folder: Path, site: str, width: int, latents: int) -> Dictionary:
    """Latent i is the positive part of the site's coordinate i."""
    from sae_lens import StandardSAE, StandardSAEConfig
    from sae_lens.saes.sae import SAEMetadata

    metadata = SAEMetadata(hook_name=site)
    sae = StandardSAE(StandardSAEConfig(d_in=width, d_sae=latents, metadata=metadata))
    sae.W_enc.data, sae.W_dec.data = torch.eye(width, latents), torch.eye(latents, width)
    sae.save_model(folder)
    return Dictionary(source=folder)


def _reader(rows: Floats) -> torch.Tensor:
    """Rows that sum to zero read the same from a centred stream as from the stream itself."""
    return torch.from_numpy(np.column_stack([rows[:, :-1], -rows[:, :-1].sum(axis=1)]))


def _gpt2(vocabulary: int, width: int, layers: int, heads: int, seed: int = 0, **keys: Any) -> Any:
    config = GPT2Config(
        vocab_size=vocabulary,
        n_positions=16,
        n_embd=width,
        n_layer=layers,
        n_head=heads,
        bos_token_id=0,
        eos_token_id=0,
        tie_word_embeddings=False,
        **keys,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return AutoModelForCausalLM.from_config(config)


def _saved(network: Any, folder: Path) -> Model:
    transformers_logging.disable_progress_bar()
    network.save_pretrained(folder)
    return Model(source=folder)
