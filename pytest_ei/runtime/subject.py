"""A loaded model: its sites, its hooks and its logits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from pytest_ei.errors import ClaimError, NoSuchPartError
from pytest_ei.runtime.devices import free_bytes
from pytest_ei.runtime.focus import focus_of
from pytest_ei.runtime.logits import Logits
from pytest_ei.runtime.memory import Room
from pytest_ei.spec.base import suggest

Hook = Callable[[Tensor], Tensor | None]

_EDITABLE = re.compile(
    r"blocks\.(\d+)\.(hook_resid_(pre|mid|post)|hook_(attn|mlp)_out"
    r"|attn\.hook_[qkvz]|mlp\.hook_(in|pre|post)|ln[12]\.hook_(normalized|out))"
)
# What a pass holds for a token, in stream widths: its working tensors, and its trace by layer.
_WORKING_WIDTHS, _WIDTHS_A_LAYER = 40, 3


class _Finished(BaseException):
    """Ends a pass once all that was wanted has been seen."""


def layer_of(site: str) -> int:
    return int(site.split(".")[1])


class Subject:
    final = "unembed.hook_in"

    def __init__(self, bridge: Any, tokenizer: Any, name: str) -> None:
        self.bridge, self.tokenizer, self.name = bridge, tokenizer, name
        self.network = bridge.original_model
        self.focus = focus_of(self.network)
        self.blocks = list(bridge.blocks)
        self.points: dict[str, Any] = bridge.hook_dict
        self.unembedding = self.network.get_output_embeddings()
        self.output = Logits(self.unembedding, bridge.adapter.apply_output_logits_transform)
        self.device: torch.device = self.network.get_input_embeddings().weight.device
        self.dtype: torch.dtype = self.unembedding.weight.dtype
        self.n_layers, self.n_heads = len(self.blocks), int(bridge.cfg.n_heads or 0)
        self.context, self.vocabulary = int(bridge.cfg.n_ctx), len(self.unembedding.weight)
        # The engine's shortcuts that were checked, by the length at which they were.
        self.checked_shortcuts: dict[int, Any] = {}
        self.is_lent = False
        self.weight_views: dict[str, Tensor] = {}

    @cached_property
    def room(self) -> Room:
        widths = _WORKING_WIDTHS + _WIDTHS_A_LAYER * self.n_layers
        return Room(
            self.device, free_bytes(self.device), widths * self.unembedding.weight[0].nbytes
        )

    def width(self, site: str) -> int:
        """The size of a site's activation at one token. The site must exist."""
        if (layer := re.match(r"blocks\.(\d+)", site)) and int(layer[1]) >= self.n_layers:
            last = self.n_layers - 1
            raise NoSuchPartError(f"{self.name} has layers 0 to {last}, and no layer {layer[1]}")
        if site not in (widths := self._forms[0]):
            raise NoSuchPartError(f"{self.name} has no site `{site}`; {suggest(site, widths)}")
        return widths[site]

    @property
    def block_extras(self) -> dict[int, tuple[None, ...]]:
        """For the blocks that return a tuple, what follows the hidden states in it."""
        return self._forms[1]

    @cached_property
    @torch.no_grad()
    def _forms(self) -> tuple[dict[str, int], dict[int, tuple[None, ...]]]:
        widths, extras = dict[str, int](), dict[int, tuple[None, ...]]()

        def note_width(site: str, _module: Any, _inputs: Any, x: Tensor) -> None:
            widths[site] = x.numel() // 2

        def note_extras(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
            if not isinstance(output, Tensor):
                extras[layer] = (None,) * (len(output) - 1)

        with ExitStack() as stack:
            for site in filter(_EDITABLE.fullmatch, self.points):
                stack.enter_context(
                    self.points[site].register_forward_hook(partial(note_width, site))
                )
            for layer, block in enumerate(self.blocks):
                stack.enter_context(block.register_forward_hook(partial(note_extras, layer)))
            two_tokens = torch.zeros((1, 2), dtype=torch.long, device=self.device)
            self.run(two_tokens, [(self.final, lambda _: None)])
        return widths, extras

    def layers_between(self, sites: Iterable[str]) -> tuple[int, int]:
        """The first layer that must run to reach all these sites, and one more than the last."""
        spans = [
            (layer_of(site) + site.endswith("hook_resid_post"), layer_of(site) + 1)
            if site.startswith("blocks.")
            else (self.n_layers, self.n_layers)
            for site in sites
        ]
        return min(first for first, _ in spans), max(end for _, end in spans)

    def late_maps(self, layer: int) -> set[nn.Module]:
        """The modules of a block whose output at one token has no path to another in it."""

        def inside(owner: Any, name: str) -> set[nn.Module]:
            return set(getattr(owner, name).modules()) if hasattr(owner, name) else set()

        block = self.blocks[layer]
        attention = getattr(block, "attn", None)
        # Where the MLP has no module of its own, the bridge's stands for the whole block.
        mlp = inside(block, "mlp") - inside(block, "attn")
        return inside(attention, "q") | inside(attention, "o") | mlp

    def output_weights(self, site: str) -> Tensor | None:
        """The matrix through which a site writes to the residual stream, if it is not there yet."""
        if not site.endswith(("attn.hook_z", "mlp.hook_post")):
            return None
        if site not in self.weight_views:
            block = self.blocks[layer_of(site)]
            weights = block.attn.W_O.flatten(0, 1) if "attn" in site else block.mlp.W_out
            self.weight_views[site] = weights.detach().to(self.device)
        return self.weight_views[site]

    def run(self, ids: Tensor, hooks: Sequence[tuple[str, Hook]], **inputs: Any) -> None:
        """Run until each hook has fired. Only these hooks are removed afterwards.

        A hook gets its activation in one piece and on `device`, wherever its layer is.
        """
        waiting = set(range(len(hooks)))

        def attached(index: int, hook: Hook) -> Callable[..., Tensor | None]:
            def fire(_module: Any, _inputs: Any, activation: Tensor) -> Tensor | None:
                if index not in waiting:
                    raise ClaimError(f"{self.name} passes `{hooks[index][0]}` more than once")
                waiting.remove(index)
                result = hook(given := activation.to(self.device).contiguous())
                if not waiting:
                    raise _Finished
                if result is given and given is not activation:  # changed in place, in a copy
                    return activation.copy_(given)
                return None if result is None else result.to(activation.device)

            return fire

        with ExitStack() as stack, suppress(_Finished):
            for index, (site, hook) in enumerate(hooks):
                stack.enter_context(self.points[site].register_forward_hook(attached(index, hook)))
            self.network(input_ids=ids, **{"use_cache": False} | inputs)
        if waiting:
            raise NoSuchPartError(f"{self.name} never computes `{hooks[min(waiting)][0]}`")

    @torch.no_grad()
    def observe(self, ids: Tensor, sites: Iterable[str]) -> dict[str, Tensor]:
        """Each site's activations on a whole pass, as [rows, tokens, width]."""
        names = list(sites)

        def some(rows: Tensor) -> dict[str, Tensor]:
            seen: dict[str, Tensor] = {}

            def keep(site: str, x: Tensor) -> None:
                seen[site] = x.reshape(*rows.shape, -1).clone()

            self.run(rows, [(site, partial(keep, site)) for site in names])
            return seen

        parts = self.room.fitting(lambda: list(map(some, ids.split(self.room.rows(1, len(ids))))))
        return {site: torch.cat([part[site] for part in parts]) for site in names}

    def logits(self, final: Tensor) -> Tensor:
        return self.output.whole(final)

    @cached_property
    def reach(self) -> int:
        """How many tokens every layer can see at once."""
        windows = (getattr(self.network.config, n, None) for n in ("sliding_window", "window_size"))
        return min(
            [self.context, *(each for each in windows if isinstance(each, int) and each > 0)]
        )

    @cached_property
    def resolution(self) -> float:
        """The relative change of an activation below which it may be rounding."""
        return max(2e-6, torch.finfo(self.dtype).eps / 4)

    def agree(self, one: Tensor, other: Tensor) -> bool:
        """Whether two routes to the same vectors differ by no more than rounding."""
        one, other = one.float(), other.float()
        if not torch.equal(one.isfinite(), other.isfinite()):
            return False
        one, other = one.nan_to_num(0, 0, 0), other.nan_to_num(0, 0, 0)
        tolerance = max(1e-3, 16 * torch.finfo(self.dtype).eps)
        return bool(((one - other).norm(dim=-1) <= tolerance * other.norm(dim=-1)).all())
