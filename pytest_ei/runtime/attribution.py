"""Direct effects: what a write to the residual stream adds to the logit difference by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.engine import Engine
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.moves import Move
from pytest_ei.runtime.parts import Units, written_by
from pytest_ei.runtime.passes import Condition
from pytest_ei.runtime.precision import widened
from pytest_ei.runtime.readouts import Answers
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subject import layer_of
from pytest_ei.stats.design import Floats

# For each site that feeds a sublayer's output, the site of that output.
_SUBLAYERS = {"attn.hook_z": "hook_attn_out", "mlp.hook_post": "hook_mlp_out"}
_PROJECTIONS = {"attn.hook_z": "attn.o.hook_out", "mlp.hook_post": "mlp.out.hook_out"}
_IN_THE_STREAM = ("hook_resid_pre", "hook_resid_mid", "hook_resid_post", *_SUBLAYERS.values())


@dataclass(frozen=True)
class States:
    """Activations at each prompt's last token, by site."""

    by_site: dict[str, Tensor]

    def at(self, layer: int, name: str) -> Tensor:
        return self.by_site[f"blocks.{layer}.{name}"]


def require_writer(site: str) -> None:
    if not site.endswith((*_SUBLAYERS, *_IN_THE_STREAM)):
        raise Unknown(f"`{site}` does not write to the residual stream", "use another site")


def gain_sites(site: str) -> list[str]:
    """The output of the site's projection, and what the block then adds to the stream."""
    layer, name = layer_of(site), site.split(".", 2)[2]
    return [
        f"blocks.{layer}.{table[name]}" for table in (_PROJECTIONS, _SUBLAYERS) if name in table
    ]


def gain(site: str, seen: dict[str, Tensor]) -> Tensor | float:
    """What a norm or scale after the sublayer multiplies its output by, held fixed."""
    if not (sites := gain_sites(site)):
        return 1.0
    before, after = (seen[each] for each in sites)
    return (after / before).where(before != 0, 1)


class Attribution:
    """Holds the final norm's scale at its clean value, which makes the read-out linear."""

    def __init__(self, setup: Setup, moves: Sequence[Move]) -> None:
        self.setup, self.moves, self.subject = setup, moves, setup.subject
        for move in moves:
            require_writer(move.part.site)
        self.layers = range(min(layer_of(move.part.site) for move in moves), self.subject.n_layers)
        self.engine: Engine = engine_for(setup.using(metric="logit_diff"), setup.prompts)
        assert isinstance(self.engine.readout, Answers)
        choices = self.engine.readout.choices
        if any(len(side) > 1 or len(side[0]) > 1 for row in choices for side in row):
            raise Unknown("a direct effect needs one answer and one foil, each of one token")
        tokens = torch.tensor([[side[0][0] for side in row] for row in choices])
        answer, foil = self.subject.unembedding.weight[tokens.T].float()
        self.reader = (answer - foil) * self.subject.bridge.adapter.output_logits_scale()
        self.clean = self._states(())
        for layer in self.layers:
            added = sum(
                self.clean.at(layer, name) for name in ("hook_resid_pre", *_SUBLAYERS.values())
            )
            if not self.subject.agree(
                torch.as_tensor(added), self.clean.at(layer, "hook_resid_post")
            ):
                raise Unknown("this model's layers do not simply add to a residual stream")
        self.scale = self._normalised(self.clean.at(self.layers[-1], "hook_resid_post")[:, None])[1]

    def of_moves(self) -> Floats:
        """For each row, the change in logit difference that the moves would make directly."""
        prompts = torch.arange(len(self.reader), device=self.reader.device)
        ends = self.engine.readout.reads
        total, touches_the_end = torch.zeros(len(prompts), device=prompts.device), False
        for move in self.moves:
            edit, site = move.edit(), move.part.site
            at_end = edit.positions == ends
            x = self.clean.by_site[site][:, None].expand(-1, at_end.shape[1], -1)
            change = edit.change(x, prompts).where(at_end[..., None], 0).sum(1)
            write = written_by(self.subject, site, change) * gain(site, self.clean.by_site)
            total += self._effect(write[:, None])[:, 0]
            touches_the_end |= bool(at_end.any())
        if not touches_the_end:
            raise Unknown("only the last token has a direct effect", "measure it `at: last`")
        return total.double().cpu().numpy()

    def responses(self) -> dict[str, Floats]:
        """How the direct effect of every other head and MLP changes under the moves."""
        edited = self._states([move.edit() for move in self.moves])
        found: dict[str, Tensor] = {}
        parts = [move.part for move in self.moves]
        for layer in self.layers:
            site = f"blocks.{layer}.attn.hook_z"
            here = [part for part in parts if part.site == site]
            if all(type(part) is Units for part in here):
                own = {unit for part in here if isinstance(part, Units) for unit in part.units}
                change = self._heads(edited, site) - self._heads(self.clean, site)
                found |= {f"L{layer}H{h}": each for h, each in enumerate(change.T) if h not in own}
            if not any(layer_of(part.site) == layer and "mlp" in part.site for part in parts):
                write = edited.at(layer, "hook_mlp_out") - self.clean.at(layer, "hook_mlp_out")
                found[f"MLP {layer}"] = self._effect(write[:, None])[:, 0]
        return {name: each.double().cpu().numpy() for name, each in found.items()}

    def _heads(self, states: States, site: str) -> Tensor:
        matrix = self.subject.output_weights(site)
        assert matrix is not None
        weights = matrix.float().unflatten(0, (self.subject.n_heads, -1))
        z = states.by_site[site].unflatten(-1, weights.shape[:2])
        writes = torch.einsum("nhe,hed->hnd", z, weights) * gain(site, states.by_site)
        return self._effect(writes.transpose(0, 1))

    def _states(self, condition: Condition) -> States:
        names = (
            "hook_resid_pre",
            "hook_resid_post",
            "attn.hook_z",
            "attn.o.hook_out",
            *_SUBLAYERS.values(),
        )
        sites = [f"blocks.{layer}.{name}" for layer in self.layers for name in names]
        for site in (move.part.site for move in self.moves):
            sites += [site, *gain_sites(site)]
        sites = list(dict.fromkeys(sites))
        if any(site not in self.subject.points for site in (*sites, "ln_final.hook_scale")):
            raise Unknown("this model's layers are not attention and an MLP before a final norm")
        seen = self.engine.states(condition, sites)
        return States({site: x[:, 0].float() for site, x in zip(sites, seen, strict=True)})

    def _effect(self, writes: Tensor) -> Tensor:
        """From [rows, components, width] to [rows, components]."""
        normalised, own_scale = self._normalised(writes)
        offset = self._normalised(torch.zeros_like(writes[:1, :1]))[0]
        held = (normalised - offset) * own_scale / self.scale
        return torch.einsum("nkd,nd->nk", held, self.reader)

    @torch.no_grad()
    def _normalised(self, x: Tensor) -> tuple[Tensor, Tensor]:
        norm, scales = self.subject.bridge.ln_final, []
        hook = norm.hook_scale.register_forward_hook(lambda _m, _i, scale: scales.append(scale))
        with hook, widened(norm.parameters()):
            return norm(x.contiguous()), scales[0]
