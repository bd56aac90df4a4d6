"""The model, target, items and positions on which one check runs."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

from torch import Tensor

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.files.functions import UserFunction, loaded
from pytest_ei.runtime.compute.tables import Table, present
from pytest_ei.runtime.engine.activation_cache import recalled
from pytest_ei.runtime.engine.clean import NORM
from pytest_ei.runtime.inputs.answers import by_stem, choices
from pytest_ei.runtime.inputs.branches import Branches, Stems, reach_stems
from pytest_ei.runtime.inputs.places import Places
from pytest_ei.runtime.inputs.splits import discovery_items, held_out
from pytest_ei.runtime.inputs.tokens import Prompt, Tokeniser, Tokens
from pytest_ei.runtime.interventions.episodes import context_of
from pytest_ei.runtime.parts import Part, Span, Units, Whole
from pytest_ei.runtime.subjects.language_model import Subject
from pytest_ei.runtime.subjects.outliers import ordinary, streams_of
from pytest_ei.spec.claims.across import Basis
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.metric import SCORED_COLUMNS
from pytest_ei.spec.claims.targets import Target
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items
from pytest_ei.stats import Design, Levels

if TYPE_CHECKING:
    from pytest_ei.runtime.study import Study

Wanted = Sequence[tuple[str, Sequence[Tokens]]]  # sites, each with its positions in every prompt


@dataclass(frozen=True)
class Sample:
    """Clean activations, and which of them a mean or a covariance may take."""

    table: Table
    ordinary: Tensor  # [prompts, positions]: neither padding nor of huge norm


@dataclass(frozen=True, eq=False)
class Setup:
    """A field that is None is as the claim states it."""

    study: Study
    target: Target
    levels: Levels = Levels()  # noqa: RUF009
    data: Data | None = None
    at: str | None = None
    bos: bool | None = None
    metric: str | UserFunction | None = None
    fitting_seed: int | None = None
    basis: Basis | None = None
    readable_only: bool = False
    is_repeat: bool = False  # of a prediction that is explained where it is first made
    off: frozenset[str] = frozenset()  # the parts of the system that are switched off
    given_items: Items | None = None
    within: Setup | None = None  # for a node, its circuit

    def using(self, **changes: Any) -> Setup:
        """A variant. A change that is None is no change; data with no source amends this data."""
        if changes.get("data") is not None:
            changes["data"] = changes["data"].over(self.data)
        return replace(self, **{key: new for key, new in changes.items() if new is not None})

    @property
    def claim(self) -> Claim:
        return self.study.claim

    @property
    def subject(self) -> Subject:
        return self.study.subject

    @property
    def model(self) -> Subject:
        return self.study.subject

    @property
    def seed(self) -> int:
        return self.claim.seed if self.fitting_seed is None else self.fitting_seed

    @property
    def where(self) -> str:
        return self.at or self.target.at

    @cached_property
    def measure(self) -> str | UserFunction:
        if (metric := self.metric or self.claim.metric) is None:
            raise Unknown("no metric is named", "add `metric: logit_diff`, or another")
        if metric == "behaviour":
            raise ClaimError("`behaviour` is an activation source's metric; name another")
        return loaded(metric, self.study.paths)

    @cached_property
    def all_items(self) -> Items:
        return self.study.items(self.data) if self.given_items is None else self.given_items

    @cached_property
    def items(self) -> Items:
        """The items to test on, which a fitted target has not seen."""
        fresh = self.given_items is not None or not self.target.is_fitted
        return (
            self.all_items if fresh else held_out(self.study, self.all_items, self.study.setup.ties)
        )

    def ties(self, items: Items) -> list[set[str]]:
        """What keeps rows on one side of a split."""
        return items.ties()

    def node(self, name: str) -> Setup:
        """One node of a circuit, on the same items. Its controls still avoid the other nodes."""
        return self.using(target=self.target.node(name), given_items=self.items, within=self)

    def on_discovery(self) -> Setup:
        return self.using(given_items=discovery_items(self))

    def on_held_out(self) -> Setup:
        return self.using(given_items=held_out(self.study, self.all_items, self.study.setup.ties))

    @cached_property
    def parts(self) -> list[Part]:
        # Other items, positions and BOS test the same target; a seed or a basis finds it afresh.
        seed = self.fitting_seed if self.target.is_fitted else None
        as_claimed = self.study.setup.using(target=self.target, fitting_seed=seed, basis=self.basis)
        key = "parts", self.target, seed, self.basis
        parts = self.study.once(key, lambda: self.target.resolve(as_claimed))
        if any(part.at for part in parts):
            self.require_apart(parts)
        parts = [part.bound(self) for part in parts]
        if self.readable_only:
            return [(part.readable or part) if isinstance(part, Span) else part for part in parts]
        return parts

    def require_apart(self, parts: Sequence[Part]) -> None:
        """A unit that two nodes hold at one token would be edited twice, and edits can cancel."""
        for one, other in combinations(parts, 2):
            if not (shared := _shared_names(one, other)):
                continue
            here, there = self.places(one), self.places(other)
            for prompt, own, theirs in zip(self.prompts, here.own, there.own, strict=True):
                if set(own).isdisjoint(theirs):
                    continue
                reason = f"two nodes hold {', '.join(shared)} at the same token"
                if self.at:  # the nodes as claimed may well be apart
                    raise Unknown(f"at `{self.at}`, {reason}", "vary `bos` and not `at`")
                raise prompt.row.error(
                    f"{reason} (`{here.at}` and `{there.at}`); keep it in one, or part their tokens"
                )

    @cached_property
    def uses_bos(self) -> bool:
        if self.bos is not None:
            return self.bos
        # A dictionary holds only for text that begins as its training text did.
        coders = map(self.study.coder, self.claim.target.dictionaries)
        stated = {coder.bos: coder.name for coder in coders if coder.bos is not None}
        if len(stated) > 1:
            raise ClaimError(
                f"dictionary `{stated[True]}` needs BOS on and `{stated[False]}` needs it off; "
                "use dictionaries that agree"
            )
        return next(iter(stated), self.study.model.bos)

    @cached_property
    def tokeniser(self) -> Tokeniser:
        strict, system = self.bos is not None, self.claim.system
        # A chat template has its own BOS, or none. Only a repeat that varies BOS overrules it.
        adds_bos = self.uses_bos and (strict or not (system and system.chat))
        return Tokeniser(self.subject, bos=adds_bos, strict=strict, wrap=context_of(self))

    @cached_property
    def prompts(self) -> list[Prompt]:
        items = self.items
        is_corpus = (
            (self.metric or self.claim.metric) == "loss"
            and {self.where, *self.target.windows} <= {"all", "last"}
            and items.span is None
            and not any(map(items.has, ("answer", "counterfactual", "label")))
        )
        return self.tokeniser.prompts(items, "prompt", window=is_corpus)

    @cached_property
    def counterfactuals(self) -> list[Prompt]:
        if not self.items.has("counterfactual"):
            raise Unknown(
                f"{self.items.name} has no counterfactuals",
                "add a `counterfactual` column, or name yours under `columns`",
            )
        pairs = zip(self.tokeniser.prompts(self.items, "counterfactual"), self.prompts, strict=True)
        return [replace(other, original=prompt) for other, prompt in pairs]

    def stems_after(self, prompts: Sequence[Prompt]) -> Sequence[Stems]:
        """The tokens of answers on which the metric runs, after the prompts or counterfactuals."""
        return self._stems if prompts is self.prompts else self._counterfactual_stems

    @cached_property
    def _stems(self) -> list[Stems]:
        return list(map(self._stems_of, self.prompts))

    @cached_property
    def _counterfactual_stems(self) -> list[Stems]:
        for other, stems in zip(self.counterfactuals, self._stems, strict=True):
            if any(stems) and self._stems_of(other) != stems:
                raise other.row.error(
                    "the answer or foil has other tokens after the counterfactual than after the "
                    "prompt, so at `all` they cannot be paired; end both texts alike"
                )
        return self._stems

    def _stems_of(self, prompt: Prompt) -> Stems:
        metric = self.metric or self.claim.metric
        if not (isinstance(metric, str) and metric in SCORED_COLUMNS):
            return [()]
        if not all(column in prompt.row for column in SCORED_COLUMNS[metric]):
            return [()]  # a check may edit rows that it does not score
        return list(by_stem(choices(self.tokeniser, prompt, metric, joined=self.items.joined)))

    def branches(
        self, prompts: Sequence[Prompt], at: Sequence[Sequence[Tokens]]
    ) -> Branches | None:
        """The sequences that hold these positions, if the prompts alone do not."""
        return Branches(prompts, self.stems_after(prompts)) if any(map(reach_stems, at)) else None

    @cached_property
    def _places(self) -> dict[str, Places]:
        return {}

    def places(self, part: Part | None = None, *, at: str | None = None) -> Places:
        at = at or self.at or (part and part.at) or self.target.at
        return self._places.setdefault(at, Places(self, at))

    def read_parts(self, parts: Sequence[Part], *, counterfactual: bool = False) -> list[Tensor]:
        seen = self.sites_of(parts, counterfactual=counterfactual)
        return [part.viewed(each.table)[:] for part, each in zip(parts, seen, strict=True)]

    def sites_of(self, parts: Sequence[Part], *, counterfactual: bool = False) -> list[Sample]:
        """Each part's whole site, at its own tokens."""
        wanted = [(part.site, self.places(part).side(counterfactual)) for part in parts]
        return self.samples(self.counterfactuals if counterfactual else self.prompts, wanted)

    def read(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Tensor]:
        """For each site and its positions, the clean activations: [prompts, positions, width]."""
        return [table[:] for table in self.tables(prompts, wanted)]

    def tables(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Table]:
        """The same, without bringing large ones into memory."""
        if (branches := self.branches(prompts, [at for _, at in wanted])) is None:
            return recalled(self.study, tuple(prompt.tokens for prompt in prompts), wanted)

        def joined() -> list[Table]:
            in_each = [(site, branches.positions(at)) for site, at in wanted]
            seen = recalled(self.study, branches.sequences, in_each)
            return [branches.joined(x, at) for x, (_, at) in zip(seen, wanted, strict=True)]

        key = "joined", branches.sequences, *((site, tuple(at)) for site, at in wanted)
        return self.study.once(key, joined)

    def samples(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Sample]:
        """The tables, with the residual stream's norms judged in the same pass."""
        streams = [[(each + NORM, at) for each in self._streams(site)] for site, at in wanted]
        seen = self.tables(prompts, [*wanted, *(each for own in streams for each in own)])
        norms = (table[:][..., 0] for table in seen[len(wanted) :])
        return [
            Sample(table, ordinary([next(norms) for _ in own], present(table, at)))
            for table, (_, at), own in zip(seen, wanted, streams, strict=False)
        ]

    def _streams(self, site: str) -> list[str]:
        return streams_of(site)

    @cached_property
    def design(self) -> Design:
        """An item is a prompt, as tokens: rows that share one are averaged."""
        keys = [""] * len(self.items)
        for prompt in self.prompts:
            keys[prompt.index] += str(prompt.tokens)
        return Design(
            [hashlib.sha256(key.encode()).hexdigest() for key in keys],
            self.items.units(),
            self.items.set_aside,
        )

    def progress(self, step: str) -> None:
        self.study.options.progress(step)


def _shared_names(one: Part, other: Part) -> list[str]:
    if one.site != other.site:
        return []
    if isinstance(one, Whole) or isinstance(other, Whole):
        return [one.site]
    if (type(one) is Units and type(other) is Units) or (
        one.overlaps(other) and other.overlaps(one)
    ):
        common = [name for name in one.names if name in other.names]
        return common if isinstance(one, Units) and isinstance(other, Units) else [one.site]
    return []
