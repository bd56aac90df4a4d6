"""Scores every edge at once by integrated gradients (EAP-IG; Hanna et al. 2024).

An edge's score is how far its sender moves from the counterfactual to the prompt, times the
metric's gradient at its receiver. That is averaged over embeddings on the line between the two.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.engine.backgrounds import Background, Backgrounds, totals
from pytest_ei.runtime.engine.wiring import Wiring
from pytest_ei.runtime.subjects.sublayers import QKV, Block
from pytest_ei.spec.claims.graph import LOGITS, Node
from pytest_ei.spec.site import Hook
from pytest_ei.stats.design import Floats


def edge_scores(
    wiring: Wiring,
    backgrounds: Backgrounds,
    steps: int,
    batch_size: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Floats:
    """[senders, receivers]: what each edge adds to the mean metric. One step is plain EAP."""

    def work() -> Floats:
        chunks, scores = (
            list(backgrounds.chunks(batch_size, steps)),
            np.zeros(wiring.everything.shape),
        )
        for number, chunk in enumerate(chunks, 1):
            progress(f"scoring edges, batch {number} of {len(chunks)}")
            scores += _Line(wiring, backgrounds, backgrounds.of(chunk), steps).scores()
        return scores

    return backgrounds.sublayers.subject.budget.fitting(work)


class _Line:
    """One chunk at all steps, stacked. The last step is the prompt itself."""

    def __init__(
        self, wiring: Wiring, backgrounds: Backgrounds, background: Background, steps: int
    ) -> None:
        self.wiring, self.background, self.steps = wiring, background, steps
        self.sublayers, self.readout = backgrounds.sublayers, backgrounds.readout
        embedding = background.embedding
        self.changes = embedding.new_empty((len(wiring.senders), *embedding.shape))
        self.streams: list[Tensor] = []  # before each layer
        # What receivers take in. A layer's heads are one tensor, under the first of them.
        self.taken: dict[tuple[Node, str], Tensor] = {}

    def scores(self) -> Floats:
        with torch.enable_grad():
            if not (metric := self._metric()).requires_grad:
                raise Unknown(
                    "the metric has no gradient, so edges cannot be scored",
                    "return a tensor that is computed from the logits",
                )
            gradients = torch.autograd.grad(metric, list(self.taken.values()))
        scores = self.changes.new_zeros(self.wiring.everything.shape)
        for (node, letter), gradient in zip(self.taken, gradients, strict=True):
            at_stream = self._at_stream(node.layer, letter, gradient) if letter else gradient[None]
            summed = at_stream.unflatten(1, (self.steps, -1)).sum(1).flatten(1)
            first = self.wiring.column[node, letter]
            senders = self.changes[: self.wiring.reach[first]].flatten(1)
            scores[: len(senders), first : first + len(summed)] = senders @ summed.T
        return scores.double().cpu().numpy()

    def _metric(self) -> Tensor:
        """This chunk's share of the mean over steps and rows."""
        background, start = self.background, self.background.layers[0][Hook.RESID_PRE]
        self.changes[0] = background.embedding - start
        way = torch.arange(1, self.steps + 1, device=start.device)[:, None, None] / self.steps
        stream = (start + way * self.changes[0]).flatten(0, 1).requires_grad_()
        for layer, block in enumerate(self.sublayers.blocks):
            self.streams.append(stream.detach())
            midway = stream + self._attention(layer, block, stream)
            output = block.mlp(self._take(Node(layer), stream if block.is_parallel else midway))
            change = self._on_the_prompts(output) - background.layers[layer][Hook.MLP_OUT]
            self.changes[self.wiring.row[Node(layer)]] = change
            stream = midway + output
        read = self._take(LOGITS, stream).unflatten(0, (self.steps, -1))[:, : background.reads]
        terms = [totals(self.readout, each, background) for each in self.sublayers.final(read)]
        return self.readout.combine(torch.stack(terms)).mean()

    def _attention(self, layer: int, block: Block, stream: Tensor) -> Tensor:
        background, heads, inputs = self.background, range(block.heads), []
        seen, normed = background.layers[layer], block.normed(stream)
        for letter in QKV:
            own = block.by_head(letter, block.projected(letter, normed), heads)
            self.taken[Node(layer, 0), letter] = own
            whole = block.by_head(letter, seen[letter], heads).expand(self.steps, -1, -1, -1)
            whole = whole.index_copy(1, background.live, own.unflatten(0, (self.steps, -1)))
            inputs.append(whole.reshape(-1, background.shape[1], *own.shape[1:]))
        z = block.attend(heads, inputs, background.calls[layer])
        z = z.reshape(self.steps, -1, *z.shape[2:]).index_select(1, background.live).flatten(0, 1)
        change = self._on_the_prompts(z) - seen[Hook.HEADS].unflatten(-1, (block.heads, -1))
        for head in heads:
            self.changes[self.wiring.row[Node(layer, head)]] = block.written(head, change[:, head])
        return block.attention_output(z.flatten(1))

    def _take(self, node: Node, stream: Tensor) -> Tensor:
        """A copy, whose gradient is this receiver's alone."""
        return self.taken.setdefault((node, ""), stream.clone())

    def _on_the_prompts(self, x: Tensor) -> Tensor:
        return x.detach()[-len(self.background.live) :]

    def _at_stream(self, layer: int, letter: str, gradient: Tensor) -> Tensor:
        """Each head's gradient, taken back through its projection and the norm."""
        block = self.sublayers.blocks[layer]
        copies = self.streams[layer].repeat(block.heads, 1, 1).requires_grad_()
        with torch.enable_grad():
            normed = block.normed(copies)
        return torch.autograd.grad(normed, copies, block.unprojected(letter, gradient))[0]
