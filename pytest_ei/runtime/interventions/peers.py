"""The controls of heads, neurons and latents: other sets of units, each edited as it is.

They are not scaled to the target's size, which would take them off the model's manifold. Each
comes with the size of its edit, so that a target cannot stand out merely by being loud.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.compute.tables import blocks
from pytest_ei.runtime.engine.passes import Edit
from pytest_ei.runtime.inputs.batches import ABSENT
from pytest_ei.runtime.interventions.controls import (
    Control,
    Controls,
    ControlTemplate,
    MakeTemplates,
    OneByOne,
)
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Part, Units
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.site import Site
from pytest_ei.stats.pools import AMPLE_SETS, Pool, layered_pool

Unit = tuple[int, int]  # its layer, and its index there
# The search for sets that the edit moves ends after this many in a row that it does not.
_MOST_STILL = 2000
_MOST_ALONE = 200
_ROUNDING = 1e-5


def has_peers(parts: Sequence[Part]) -> bool:
    """Whether they are all heads, all neurons, or latents of one dictionary."""
    classes = {part.peer_class for part in parts}
    return len(classes) == 1 and None not in classes


class Peers:
    """Draws other sets of units, and makes the target's intervention on each.

    `admits` says at which sites a control may lie.
    """

    def __init__(
        self,
        setup: Setup,
        interventions: Sequence[Intervention],
        templates_of: MakeTemplates,
        admits: Callable[[Site], bool],
    ) -> None:
        self.setup, self.interventions = setup, interventions
        self.templates_of, self.admits = templates_of, admits
        self.parts = [cast(Units, intervention.part) for intervention in interventions]
        self.own = list(dict.fromkeys(unit for part in self.parts for unit in _units_of(part)))
        # By the tokens and the layer of the intervention. It is the same for every unit there.
        self._clean = {_place(each.intervention.part): each for each in templates_of(interventions)}

    def controls(self, least_size: float) -> Controls:
        """A set whose edit is under `least_size` could not show its strength, and is passed over.

        Counted as weak, silent units would let any active one stand out.
        """
        pool, name = self._pool()
        whole = _size(self._placed(pool.own, pool.own))

        def control(own: Sequence[Unit], others: Sequence[Unit]) -> Control | None:
            placed = self._placed(own, others)
            size = _size(placed) / whole
            return Control([_edit(*each) for each in placed], size) if size > least_size else None

        def draws() -> Iterator[Control]:
            still = 0
            for others in pool.others(np.random.default_rng(self.setup.seed)):
                if drawn := control(pool.own, others):
                    still = 0
                    yield drawn
                elif (still := still + 1) == _MOST_STILL:
                    return

        def each_alone() -> dict[Unit, Control]:
            return {u: alone for u in pool.units if (alone := control(pool.own[:1], [u]))}

        shares_tokens = len({part.at for part in self.parts}) == 1
        is_small = len(pool.own) > 1 and len(pool.units) <= _MOST_ALONE and shares_tokens
        return Controls(name, draws(), one_by_one=OneByOne(pool, each_alone) if is_small else None)

    def _pool(self) -> tuple[Pool[Unit], str]:
        first, still = self.parts[0], self._still()
        own = [unit for unit in self.own if unit not in still]
        if first.strata:
            layer = first.site.layer
            strata = [
                [(layer, n) for n in each if (layer, n) not in still] for each in first.strata
            ]
            sets = "single latents" if len(own) == 1 else f"sets of {len(own)} latents"
            name = f"{sets} from among the {sum(map(len, strata))} nearest in firing rate"
            return Pool(own, strata), name
        circuit = self.setup.within.parts if self.setup.within else []
        alike = filter(None, (p.own_units for p in circuit if p.site.hook == first.site.hook))
        other_nodes = {unit for part in alike for unit in _units_of(part)} - set(self.own)
        left_out, count = other_nodes | still, first.width // first.size
        layers = [
            [(layer, index) for index in range(count) if (layer, index) not in left_out]
            for layer in self._layers()
        ]
        noun = "neuron" if first.site.is_of_mlp else "head"
        pool, name = layered_pool(own, layers, noun, self.setup.claim.alpha)
        self._reach({layer for layer, _ in pool.units})
        return pool, f"{name}, outside the circuit's other nodes" if other_nodes else name

    def _still(self) -> set[Unit]:
        """The neurons or latents of the target's layers that the edit leaves as they are."""
        if self.parts[0].size > 1:
            return set()
        largest: dict[int, Tensor] = {}
        for (_, layer), clean in self._clean.items():
            for some in blocks(clean.wanted):
                sizes = clean.wanted[some].abs().where(clean.positions[some, :, None] >= 0, 0)
                most = sizes.amax((0, 1))
                largest[layer] = most.maximum(largest.get(layer, most))
        still = {
            (layer, int(index))
            for layer, most in largest.items()
            for index in np.flatnonzero((most <= _ROUNDING * most.max()).cpu())
        }
        return set() if still >= set(self.own) else still

    def _layers(self) -> list[int]:
        """The target's own, and the others in which the same edit could be needed and made."""
        subject, first = self.setup.language_model, self.parts[0]
        layers = {part.site.layer for part in self.parts}
        is_wide = first.width // first.size > 2 * max(AMPLE_SETS, len(self.own))
        if not is_wide and all(intervention.recipe for intervention in self.interventions):
            for layer in range(subject.n_layers):
                site = first.site.in_layer(layer)
                with suppress(NoSuchPartError):
                    if self.admits(site) and subject.width(site) == first.width:
                        layers.add(layer)
        return sorted(layers)

    def _reach(self, layers: set[int]) -> None:
        """Make the target's edit in these layers too, all from one clean pass."""
        elsewhere = (
            replace(p, site=p.site.in_layer(n)) for p in self.parts for n in sorted(layers)
        )
        wanted = {_place(part): part for part in elsewhere if _place(part) not in self._clean}
        if wanted and (recipe := self.interventions[0].recipe):
            interventions = recipe(self.setup, list(wanted.values()))
            self._clean |= dict(zip(wanted, self.templates_of(interventions), strict=True))

    def _placed(
        self, own: Sequence[Unit], others: Sequence[Unit]
    ) -> list[tuple[ControlTemplate, Units]]:
        """Each stand-in takes the tokens of the unit that it stands for."""
        stand_in = dict(zip(own, others, strict=True))
        by_place: dict[tuple[str | None, int], list[int]] = {}
        for part in self.parts:
            for layer, index in (stand_in[u] for u in _units_of(part) if u in stand_in):
                by_place.setdefault((part.at, layer), []).append(index)
        placed = []
        for place in by_place:
            clean = self._clean[place]
            part = cast(Units, clean.intervention.part)
            placed.append((clean, replace(part, units=tuple(sorted(by_place[place])))))
        return placed


def _size(placed: Sequence[tuple[ControlTemplate, Units]]) -> float:
    """The length of a set's whole write, in which members of one layer may cancel or add up.

    Each layer is written to at a place of its own, so layers count as perpendicular. Taken as
    one vector, three name movers lost to the best of them with two idle heads.
    """
    return float(torch.stack([clean.size(part) for clean, part in placed]).norm())


def _edit(clean: ControlTemplate, part: Units) -> Edit:
    if not part.is_sparse:
        return replace(clean.intervention, part=part).edit(clean.positions)
    # One encoding serves all controls, and tokens at which these latents are silent are not run.
    return Edit(
        part.site,
        clean.positions.where(clean.moving(part), ABSENT),
        lambda _x, prompts: part.embed(part.coordinates(clean.wanted[prompts])),
        clean.intervention.positions,
        onward=replace(clean.intervention, part=part).onward_as(part.embed),
    )


def _units_of(part: Units) -> list[Unit]:
    return [(part.site.layer, index) for index in part.units]


def _place(part: Part) -> tuple[str | None, int]:
    return part.at, part.site.layer
