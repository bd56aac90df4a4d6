"""A model's heads and MLPs as functions of the residual stream, each of which runs alone.

Only the projections are taken apart. Between them the model's own attention runs, so rotary
positions, windows, sinks and soft caps need no code here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.batch_budget import is_out_of_memory
from pytest_ei.runtime.compute.kernels import linear
from pytest_ei.runtime.compute.rounding import agree, widened
from pytest_ei.runtime.subjects.hook_points import weights_of
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.site import Hook, Site

QKV = "qkv"
_HOOKS = (Hook.RESID_PRE, Hook.HEADS, Hook.ATTENTION_OUT, Hook.MLP_OUT)
_CHECKED_TOKENS = 8

Call = tuple[tuple[Any, ...], dict[str, Any]]  # the arguments of a layer's attention
Seen = dict[str, Tensor]  # one layer's activations, by hook or by q, k and v: [tokens, width]


def is_parallel(subject: LanguageModel, layer: int) -> bool:
    """Whether the layer's MLP reads the stream from before its heads have written."""
    return not subject.has(Site.at(layer, Hook.RESID_MID))


class Block:
    """One layer. It takes and gives float32 on the subject's device, wherever its weights are."""

    def __init__(self, subject: LanguageModel, layer: int) -> None:
        self.module, self.device = subject.blocks[layer], subject.device
        self.heads, self.is_parallel = subject.heads_in(layer), is_parallel(subject, layer)
        self.maps = {name: getattr(self.module.attn, name).original_component for name in "qkvo"}
        self.scale = float(getattr(self.module, "residual_contribution_scale", 1.0))
        # Query heads that share keys and values each get their own, as their edges may differ.
        self.group = len(self._weights("o").T) // len(self._weights("v"))

    def normed(self, stream: Tensor) -> Tensor:
        """The stream as the heads read it, in the weights' dtype and on their device."""
        return self.module.ln1.original_component(self._sent(stream))

    def by_head(self, letter: str, projected: Tensor, heads: Sequence[int]) -> Tensor:
        """From a projection's whole output to [..., heads, size]."""
        units = projected.unflatten(-1, (self._count(letter), -1))
        return units[..., [self._unit(letter, head) for head in heads], :]

    def projected(self, letter: str, normed: Tensor, head: int | None = None) -> Tensor:
        """The queries, keys or values of one head, or else of all."""
        weight, bias = self._weights(letter), self.maps[letter].bias
        if head is not None:
            size, unit = len(weight) // self._count(letter), self._unit(letter, head)
            rows = slice(unit * size, (unit + 1) * size)
            weight, bias = weight[rows], None if bias is None else bias[rows]
        return self._back(linear(normed, weight, bias))

    def unprojected(self, letter: str, gradient: Tensor) -> Tensor:
        """From [tokens, heads, size] to each head's gradient at the normed stream."""
        weights = self._weights(letter).unflatten(0, (self._count(letter), -1))
        by_unit = self._sent(gradient).transpose(0, 1).reshape(len(weights), -1, weights.shape[1])
        return (by_unit @ weights).view(self.heads, len(gradient), -1)

    def attend(self, heads: Sequence[int], inputs: Sequence[Tensor], call: Call) -> Tensor:
        """What these heads give their output projection. All are [rows, tokens, heads, size]."""
        turns: dict[int, list[int]] = {}
        for place, head in enumerate(heads):
            sharing = sum(other // self.group == head // self.group for other in heads[:place])
            turns.setdefault(sharing, []).append(place)
        if len(turns) == 1:
            return self._attend(heads, inputs, call)
        outputs = [
            self._attend([heads[place] for place in turn], [x[:, :, turn] for x in inputs], call)
            for turn in turns.values()
        ]
        order = [place for turn in turns.values() for place in turn]
        return torch.cat(outputs, 2)[:, :, [order.index(place) for place in range(len(heads))]]

    def written(self, head: int, z: Tensor) -> Tensor:
        """What one head adds to the stream."""
        weights = self._weights("o").unflatten(1, (self.heads, -1))[:, head]
        return self._back(self._sent(self.scale * z) @ weights.T)

    def attention_output(self, z: Tensor) -> Tensor:
        """What all heads add, with the bias, which belongs to none of them."""
        return self.scale * self._back(self.maps["o"](self._sent(z)))

    def mlp(self, stream: Tensor) -> Tensor:
        norm = getattr(self.module, "ln2", self.module.ln1).original_component
        output = self.module.mlp(norm(self._sent(stream))[None])
        output = output if isinstance(output, Tensor) else output[0]
        return self.scale * self._back(output).view(stream.shape)

    def _attend(self, heads: Sequence[int], inputs: Sequence[Tensor], call: Call) -> Tensor:
        """No two of these heads share keys. The places of all others hold zeros."""
        (args, keys), seen, (rows, tokens) = call, list[Tensor](), inputs[0].shape[:2]

        def given(letter: str, x: Tensor, _hidden: Tensor) -> Tensor:
            whole = x.new_zeros((rows, tokens, self._count(letter), x.shape[-1]))
            whole[:, :, [self._unit(letter, head) for head in heads]] = x
            return self._sent(whole.flatten(2))

        def taken(z: Tensor) -> Tensor:
            seen.append(z)
            return hidden

        weight = self._weights("q")
        hidden = weight.new_zeros(()).expand(rows, tokens, weight.shape[1])
        with ExitStack() as stack:
            for letter, x in zip(QKV, inputs, strict=True):
                stack.enter_context(self._in_place_of(letter, partial(given, letter, x)))
            stack.enter_context(self._in_place_of("o", taken))
            if "hidden_states" in keys:
                self.module.attn(*args, **keys | {"hidden_states": hidden})
            else:
                self.module.attn(hidden, *args[1:], **keys)
        return self._back(seen[0].reshape(rows, tokens, self.heads, -1)[:, :, list(heads)])

    @contextmanager
    def _in_place_of(self, name: str, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
        # Plain assignment would be handed on to the module that the bridge wraps.
        members = vars(getattr(self.module.attn, name))
        members["forward"] = forward
        try:
            yield
        finally:
            del members["forward"]

    def _count(self, letter: str) -> int:
        return self.heads if letter == "q" else self.heads // self.group

    def _unit(self, letter: str, head: int) -> int:
        return head if letter == "q" else head // self.group

    def _weights(self, name: str) -> Tensor:
        """[outputs, inputs]"""
        return weights_of(self.maps[name]).T

    def _sent(self, x: Tensor) -> Tensor:
        return x.to(self.maps["o"].weight)

    def _back(self, x: Tensor) -> Tensor:
        return x.to(self.device, torch.float32)


class Sublayers:
    """All of a model's blocks. It is unknown unless they reproduce a whole pass."""

    def __init__(self, subject: LanguageModel) -> None:
        self.subject, self._calls = subject, dict[int, list[Call]]()
        try:
            fault = next(filter(None, map(self._lack, range(subject.n_layers))), None)
            if not fault:
                self.blocks = [Block(subject, layer) for layer in range(subject.n_layers)]
                fault = subject.budget.fitting(lambda: next(self._differences(), None))
        except Exception as error:  # a model that cannot take it refuses in a way of its own
            if is_out_of_memory(error):
                raise
            fault = f"its heads and MLPs do not run alone ({type(error).__name__}: {error!s:.120})"
        if fault:
            raise Unknown(
                f"{subject.name} cannot be run edge by edge: {fault}",
                "claim its heads and MLPs as a `circuit`",
            )

    def final(self, stream: Tensor) -> Tensor:
        """What the unembedding reads."""
        norm = self.subject.bridge.ln_final.original_component
        return norm(stream.to(next(norm.parameters(), stream))).to(self.subject.device)

    def calls(self, length: int) -> list[Call]:
        """Each layer's masks and positions, for any number of rows of this length."""
        if length not in self._calls:
            self._calls[length] = self._watched_calls(length)
        return self._calls[length]

    @torch.no_grad()
    def watch(self, ids: Tensor) -> list[Seen]:
        """A whole pass."""
        seen: list[Seen] = [{} for _ in self.blocks]

        def keep(layer: int, name: str, *given: Any) -> None:
            x = given[-1].reshape(ids.numel(), -1)
            seen[layer][name] = x.to(self.subject.device, torch.float32, copy=True)

        hooks = [
            (Site.at(n, hook), partial(keep, n, hook)) for n in range(len(seen)) for hook in _HOOKS
        ]
        with ExitStack() as stack:
            for layer, block in enumerate(self.blocks):
                for letter in QKV:
                    projection = getattr(block.module.attn, letter)
                    hook = partial(keep, layer, letter)
                    stack.enter_context(projection.register_forward_hook(hook))
            self.subject.run(ids, hooks)
        return seen

    @torch.no_grad()
    def _watched_calls(self, length: int) -> list[Call]:
        calls: list[Call] = []

        def note(_module: Any, args: tuple[Any, ...], keys: dict[str, Any]) -> None:
            calls.append((args, dict(keys)))

        with ExitStack() as stack:
            for block in self.blocks:
                attention = block.module.attn
                stack.enter_context(attention.register_forward_pre_hook(note, with_kwargs=True))
            ids = torch.zeros((1, length), dtype=torch.long, device=self.subject.device)
            self.subject.run(ids, [(self.subject.final, lambda _: None)])
        return calls

    def _lack(self, layer: int) -> str | None:
        block = self.subject.blocks[layer]
        if not all(self.subject.has(Site.at(layer, hook)) for hook in _HOOKS):
            return f"layer {layer} is not made of heads and one MLP"
        if "ln1_post" in block.submodules:
            return (
                f"layer {layer} normalises the sum of its heads, so none has an output of its own"
            )
        maps = (getattr(getattr(block.attn, x, None), "original_component", None) for x in "qkvo")
        if not all(isinstance(each, nn.Linear | Conv1D) for each in maps):
            return f"layer {layer} has no plain linear maps to its queries, keys and values"
        return None

    @torch.no_grad()
    def _differences(self) -> Iterator[str]:
        """From a whole pass in float32, as half precision's rounding would hide a real one."""
        subject, random = self.subject, torch.Generator().manual_seed(0)
        shape = 2, min(_CHECKED_TOKENS, subject.context)
        ids = torch.randint(subject.vocabulary, shape, generator=random).to(subject.device)
        with subject.in_float32():
            seen, calls = self.watch(ids), self._watched_calls(shape[1])
            final = subject.observe(ids, [subject.final])[subject.final].flatten(0, 1)
        stream = seen[0][Hook.RESID_PRE]
        for layer, (block, here, call) in enumerate(zip(self.blocks, seen, calls, strict=True)):
            if not agree(stream, here[Hook.RESID_PRE]):
                yield f"layer {layer - 1} does more than add to the residual stream"
            with widened(block.module.parameters()):
                fault = _difference(block, here, call, shape)
            if fault:
                yield f"in layer {layer}, {fault}"
            stream = here[Hook.RESID_PRE] + here[Hook.ATTENTION_OUT] + here[Hook.MLP_OUT]
        with widened(subject.bridge.ln_final.parameters()):
            is_read = agree(self.final(stream), final)
        if not is_read:
            yield "the logits do not read the sum of all outputs through one norm"


def _difference(block: Block, seen: Seen, call: Call, shape: tuple[int, int]) -> str | None:
    stream, z = seen[Hook.RESID_PRE], seen[Hook.HEADS].unflatten(-1, (block.heads, -1))
    normed = block.normed(stream)
    # In two halves, since a head that depends on its neighbours would be right among them all.
    for heads in filter(None, (range(first, block.heads, 2) for first in (0, 1))):
        inputs = [
            torch.stack([block.projected(x, normed, head) for head in heads], 1).unflatten(0, shape)
            for x in QKV
        ]
        if not agree(block.attend(heads, inputs, call).flatten(0, 1), z[:, heads]):
            return "a head's output depends on more than its own queries, keys and values"
    bias = block.attention_output(torch.zeros_like(seen[Hook.HEADS]))
    added = sum((block.written(head, z[:, head]) for head in range(block.heads)), bias)
    if not agree(added, seen[Hook.ATTENTION_OUT]):
        return "attention does not write the sum of its heads"
    if not agree(block.mlp(stream if block.is_parallel else stream + added), seen[Hook.MLP_OUT]):
        return "the MLP's output depends on more than the normed residual stream"
    return None
