"""Causal scrubbing: each part takes its activation from another row of the same class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.inputs.branches import reach_stems
from pytest_ei.runtime.inputs.tokens import Tokens
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.site import Site


class Scrubber:
    """`classes` names, for each node, the column in which equivalent rows agree."""

    def __init__(self, setup: Setup, classes: Mapping[str, str], outside: Condition) -> None:
        self.setup, self.outside = setup, outside
        nodes = setup.target.nodes
        self.columns = {name: classes[name] for name in nodes}
        setups = {name: setup.using(target=node) for name, node in nodes.items()}
        parts = [(name, part, here) for name, here in setups.items() for part in here.parts]
        if len(parts) > 1:
            parts.sort(key=lambda each: (each[1].site.layer, not each[1].site.is_of_attention))
        self.parts = parts
        for _, part, here in parts:
            for prompt, at in zip(setup.prompts, here.places(part).edited, strict=True):
                if reach_stems([at]) and metric_of(setup.measure).is_generated:
                    raise Unknown(
                        "another row has no activations to give for generated text",
                        "scrub at tokens of the prompt, or use a metric of the logits",
                    )
                if reach_stems([at]):
                    raise Unknown(
                        f"{prompt.row.location}: the answer or foil has "
                        "several tokens, which `all` includes, and another row has none to give "
                        "for them",
                        "use answers and foils of one token; move a shared beginning into the "
                        "prompt",
                    )

    def conditions(self, seeds: Sequence[int], *, within_classes: bool) -> list[Condition]:
        """A donor's activation is itself computed with all that lies before it scrubbed."""
        rngs = [np.random.default_rng([self.setup.seed, seed]) for seed in seeds]
        donors = [
            {name: self._donors(name, rng, within_classes) for name in self.columns} for rng in rngs
        ]
        conditions: list[list[Edit]] = [[] for _ in seeds]
        for name, part, here in self.parts:
            at = here.places(part).own
            before = [e for e in self.outside if e.site.layer <= part.site.layer]
            seen = self._states([[*before, *c] for c in conditions], part.site, at)
            for edits, values, chosen in zip(conditions, seen, donors, strict=True):
                edits.append(Intervention.towards(part, at, values[chosen[name]]).edit())
        return [[*self.outside, *edits] for edits in conditions]

    def _states(self, conditions: list[list[Edit]], site: Site, at: list[Tokens]) -> list[Tensor]:
        if any(conditions):
            return list(self.setup.states_under(conditions, site, at))
        (clean,) = self.setup.examples.tables(self.setup.prompts, [(site, at)])
        return [clean[:]] * len(conditions)

    def _donors(
        self, name: str, rng: np.random.Generator, within_classes: bool
    ) -> NDArray[np.intp]:
        """Never the row itself or a copy of it, which would test nothing."""
        prompts, column = self.setup.prompts, self.columns[name]
        sizes = [here.places(part).own for node, part, here in self.parts if node == name]
        groups: dict[tuple[object, ...], dict[tuple[int, ...], list[int]]] = {}
        for index in sorted(range(len(prompts)), key=lambda i: prompts[i].tokens):
            kind = prompts[index].row.category(column) if within_classes else ""
            group = groups.setdefault((kind, *(len(at[index]) for at in sizes)), {})
            group.setdefault(prompts[index].tokens, []).append(index)
        donors = np.empty(len(prompts), dtype=np.intp)
        for group in groups.values():
            copies = list(group.values())
            if len(copies) < 2:
                row = prompts[copies[0][0]].row
                raise Unknown(
                    f"{row.location}: no other row has its `{column}` and length",
                    "add rows to that class",
                )
            order = rng.permutation(len(copies))
            for taker, giver in zip(order, np.roll(order, 1), strict=True):
                donors[copies[taker]] = copies[giver][0]
        return donors
