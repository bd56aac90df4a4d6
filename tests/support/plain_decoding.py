"""Greedy decoding by whole passes of the transformers model, with PyTorch's own hooks."""

from contextlib import ExitStack

import torch
from torch import nn


def blocks_of(network):
    lists = (
        m for n, m in network.named_modules() if "vis" not in n and isinstance(m, nn.ModuleList)
    )
    return next(lists)


def streams(network, ids):
    """After each block, as [tokens, width]."""
    seen = []
    with ExitStack() as stack:
        for block in blocks_of(network):
            stack.enter_context(
                block.register_forward_hook(lambda *x: seen.append(_hidden(x[2])[0]))
            )
        network(torch.tensor([ids]), use_cache=False)
    return seen


def _hidden(output):
    return output[0] if isinstance(output, tuple) else output


@torch.no_grad()
def greedy(network, prompt, tokens, edits=None, start=None, stops=(0,)):
    """`edits` maps a layer to a function of the stream after it from `start` on, and of the text.

    By default they start at the prompt's last token.
    """
    ids, start = list(prompt), len(prompt) - 1 if start is None else start

    def edited(function):
        def hook(_module, _inputs, output):
            x = _hidden(output).clone()
            x[0, start:] = function(x[0, start:], ids[len(prompt) :])
            return (x, *output[1:]) if isinstance(output, tuple) else x

        return hook

    with ExitStack() as stack:
        for layer, function in (edits or {}).items():
            stack.enter_context(blocks_of(network)[layer].register_forward_hook(edited(function)))
        for _ in range(tokens):
            token = int(network(torch.tensor([ids]), use_cache=False).logits[0, -1].argmax())
            if token in stops:
                break
            ids.append(token)
    return ids[len(prompt) :]


def adding(vector):
    return lambda x, _: x + vector


def clamping(vector, value=0):
    unit = vector / vector.norm()
    return lambda x, _: x + (value - x @ unit)[:, None] * unit
