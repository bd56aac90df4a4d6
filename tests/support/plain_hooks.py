"""The independent answer: one whole pass for each row, with PyTorch's own hooks."""

from contextlib import ExitStack

import torch

_NAMES = {
    "z": ("attn.c_proj", "self_attn.o_proj", "attention.dense", "self_attention.dense"),
    "neurons": ("mlp.c_proj", "mlp.down_proj", "mlp.dense_4h_to_h"),
    "mlp": ("mlp",),
}


def module(model, layer, what):
    base = model.base_model
    block = (base.h if hasattr(base, "h") else base.layers)[layer]
    if what == "block":
        return block
    found = dict(block.named_modules())
    return next(found[name] for name in _NAMES[what] if name in found)


def _attach(model, layer, what, function):
    target = module(model, layer, what)
    if what in ("z", "neurons"):
        return target.register_forward_pre_hook(lambda _, x: (function(x[0][0].clone())[None],))

    def after(_module, _inputs, output):
        if isinstance(output, tuple):
            return (function(output[0][0].clone())[None], *output[1:])
        return function(output[0].clone())[None]

    return target.register_forward_hook(after)


@torch.no_grad()
def log_probs(model, tokens, edits=()):
    """`edits` are (layer, what, function), each function from and to [tokens, width]."""
    with ExitStack() as stack:
        for edit in edits:
            stack.enter_context(_attach(model, *edit))
        return model(torch.tensor([tokens])).logits[0].double().log_softmax(-1)


def activation(model, tokens, layer, what):
    seen = []
    log_probs(model, tokens, [(layer, what, lambda x: seen.append(x) or x)])
    return seen[0]


def score(model, prompt, answer, edits=()):
    table = log_probs(model, [*prompt, *answer], edits)
    return sum(float(table[len(prompt) - 1 + i, token]) for i, token in enumerate(answer))


def logit_diff(model, prompt, answer, foil, edits=()):
    return score(model, prompt, answer, edits) - score(model, prompt, foil, edits)


def setting(where, columns, value=0.0):
    def edit(x):
        x[where, columns] = value
        return x

    return edit
