"""What each intervention would do to a whole site. A part then takes its own share of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import torch
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.tables import Table, tokens_of
from pytest_ei.runtime.engine.passes import Edit
from pytest_ei.runtime.inputs.batches import padded
from pytest_ei.runtime.inputs.examples import Sample
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.setup import Setup

Change = Callable[[Tensor, Tensor], Tensor]


Recipe = Callable[[Setup, Sequence[Part]], list["Intervention"]]


@dataclass(frozen=True, eq=False)
class Intervention:
    """`recipe` makes the same intervention on other parts or other text, as controls need."""

    part: Part
    positions: list[Tokens]
    wanted: Change
    recipe: Recipe | None = None

    @classmethod
    def towards(
        cls, part: Part, positions: list[Tokens], donor: Table, dose: float = 1
    ) -> Intervention:
        """`donor` is [prompts, positions, width]."""
        seen = part.viewed(donor)
        return cls(part, positions, lambda x, prompts: dose * (seen[prompts] - x))

    def on_site(self, x: Tensor, prompts: Tensor) -> Tensor:
        """The intervention on the part's view of the whole site, from the site's activations."""
        return self.wanted(self.part.view(x), prompts)

    def edit(self, positions: Tensor | None = None) -> Edit:
        """`positions` are its own, padded, and perhaps with some left out."""

        def change(x: Tensor, prompts: Tensor) -> Tensor:
            return self.part.embed(self.part.coordinates(self.on_site(x, prompts)))

        if positions is None:
            positions = padded(self.positions, self.part.subject.device)
        return Edit(self.part.site, positions, change, self.positions)


def ablation(setup: Setup, kind: str, parts: Sequence[Part] | None = None) -> list[Intervention]:
    if kind == "resample":
        return interchange(setup, parts=parts)
    return _made(partial(_replacing, kind=kind), setup, parts)


def interchange(
    setup: Setup,
    *,
    into_counterfactual: bool = False,
    dose: float = 1,
    parts: Sequence[Part] | None = None,
) -> list[Intervention]:
    """Give the prompt the counterfactual's activations, or the reverse."""
    recipe = partial(_exchanging, into_counterfactual=into_counterfactual, dose=dose)
    return _made(recipe, setup, parts)


def pushing(setup: Setup, dose: float) -> list[Intervention]:
    """Add a multiple of each part's own direction."""
    return _made(partial(_adding, dose=dose), setup, None)


def _made(recipe: Recipe, setup: Setup, parts: Sequence[Part] | None) -> list[Intervention]:
    return [replace(each, recipe=recipe) for each in recipe(setup, parts or setup.parts)]


def _replacing(setup: Setup, parts: Sequence[Part], kind: str) -> list[Intervention]:
    if kind == "zero":
        return [Intervention(part, setup.places(part).edited, lambda x, _: -x) for part in parts]
    has_others = setup.items.has("counterfactual")

    def to_mean(part: Part, seen: Sample) -> Intervention:
        """The mean has none of the answers' tokens, so it is the same for every metric."""
        tokens = tokens_of(seen.table, seen.ordinary)
        total = reduce(torch.add, (part.view(x).double().sum(0) for _, x in tokens))
        centre = (total / seen.ordinary.sum()).float()
        return Intervention(part, setup.places(part).edited, lambda x, _: centre - x)

    return list(map(to_mean, parts, setup.sites_of(parts, counterfactual=has_others)))


def _exchanging(
    setup: Setup, parts: Sequence[Part], into_counterfactual: bool, dose: float
) -> list[Intervention]:
    sides = [setup.places(part).differing[:: -1 if into_counterfactual else 1] for part in parts]
    donors = setup.examples.tables(
        setup.prompts if into_counterfactual else setup.counterfactuals,
        [(part.site, there) for part, (_, there) in zip(parts, sides, strict=True)],
    )
    return [
        Intervention.towards(part, here, donor, dose)
        for part, (here, _), donor in zip(parts, sides, donors, strict=True)
    ]


def _adding(setup: Setup, parts: Sequence[Part], dose: float) -> list[Intervention]:
    def along(part: Part) -> Intervention:
        if (push := part.push) is None:
            raise Unknown(
                "this target has no single direction to add", "steer `along: counterfactual`"
            )
        return Intervention(
            part, setup.places(part).edited, lambda x, _: (dose * push).expand_as(x)
        )

    return list(map(along, parts))
