"""A set of items as a subject is given them: prompts, counterfactuals and positions."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pytest_ei.errors import Unknown
from pytest_ei.runtime.compute.devices import sent
from pytest_ei.runtime.compute.tables import Table, present, tokens_of
from pytest_ei.runtime.inputs.alignment import shared_beginning
from pytest_ei.runtime.inputs.answers import by_stem, choices
from pytest_ei.runtime.inputs.branches import Branches, Stems, in_stems, reach_stems
from pytest_ei.runtime.inputs.positions import positions
from pytest_ei.runtime.inputs.tokens import Prompt, TextTokeniser, Tokeniser, Tokens
from pytest_ei.runtime.subjects.outliers import norm_site, ordinary
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.place import place_in
from pytest_ei.spec.site import Site
from pytest_ei.stats import Design
from pytest_ei.stats.design import Floats

Wanted = Sequence[tuple[Site, Sequence[Tokens]]]  # sites, each with its positions in every prompt


def as_key(wanted: Wanted) -> tuple[tuple[str, tuple[Tokens, ...]], ...]:
    return tuple((str(site), tuple(at)) for site, at in wanted)


class Memo(Protocol):
    def __call__[T](self, key: Hashable, make: Callable[[], T]) -> T: ...


@dataclass(frozen=True)
class Sample:
    """Clean activations, and which of them a mean or a covariance may take."""

    table: Table
    ordinary: Tensor  # [prompts, positions]: neither padding nor of huge norm


@dataclass(frozen=True, eq=False)
class Examples(ABC):
    """One set of items, made ready for one subject. A `Setup` makes them, and checks read them."""

    items: Items
    tokeniser: Tokeniser
    once: Memo  # shared by all that is measured on this subject for one claim

    @cached_property
    def prompts(self) -> list[Prompt]:
        return self.tokeniser.prompts(self.items, "prompt")

    @cached_property
    def counterfactuals(self) -> list[Prompt]:
        if not self.items.has("counterfactual"):
            raise Unknown(
                f"{self.items.name} has no counterfactuals",
                "add a `counterfactual` column, or name yours under `columns`",
            )
        pairs = zip(self.tokeniser.prompts(self.items, "counterfactual"), self.prompts, strict=True)
        return [replace(other, original=prompt) for other, prompt in pairs]

    @property
    @abstractmethod
    def identities(self) -> list[str]:
        """For each row. Rows that the subject cannot tell apart have the same."""

    @cached_property
    def design(self) -> Design:
        return Design(self.identities, self.items.units(), self.items.set_aside)

    def stems_after(self, prompts: Sequence[Prompt]) -> Sequence[Stems]:
        """The tokens of answers on which the metric runs, after the prompts or counterfactuals."""
        return [[()]] * len(prompts)

    def goes_on(self, at: str) -> bool:
        """Whether these tokens run on past the prompt, into an answer or generated text."""
        return at in ("all", "response") and place_in(self.items.rows[0], at) is None

    def places(self, at: str) -> Places:
        return self._places.setdefault(at, Places(self, at))

    @cached_property
    def _places(self) -> dict[str, Places]:
        return {}

    def positions(self, at: str, *, counterfactual: bool) -> list[Tokens]:
        prompts = self.counterfactuals if counterfactual else self.prompts
        return [positions(self.tokeniser, prompt, at) for prompt in prompts]

    @abstractmethod
    def tables(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Table]:
        """For each site and its positions, the clean activations: [prompts, positions, width]."""

    def samples(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Sample]:
        """The tables, with the residual stream's norms judged in the same pass."""
        streams_of = self.tokeniser.subject.streams_of
        streams = [[(norm_site(each), at) for each in streams_of(site)] for site, at in wanted]
        seen = self.tables(prompts, [*wanted, *(each for own in streams for each in own)])
        norms = (table[:][..., 0] for table in seen[len(wanted) :])
        return [
            Sample(table, ordinary([next(norms) for _ in own], present(table, at)))
            for table, (_, at), own in zip(seen, wanted, streams, strict=False)
        ]

    def rows_with_ordinary(self, seen: Sample) -> NDArray[np.bool_]:
        rows = [prompt.index for prompt in self.prompts]
        return np.bincount(rows, seen.ordinary.any(1).cpu().numpy()) > 0


@dataclass(frozen=True, eq=False)
class TextExamples(Examples):
    """Items as a language model's tokens."""

    tokeniser: TextTokeniser
    read: Callable[[tuple[Tokens, ...], Wanted], list[Table]]  # a row for each sequence
    scored_columns: tuple[str, ...] = ()  # the answers on which the metric runs
    is_corpus: bool = False  # a long passage is then cut into windows
    # Where the metric is generated text: what the unedited model writes after each prompt.
    continued: Callable[[Sequence[Prompt]], list[Tokens]] | None = None

    @cached_property
    def prompts(self) -> list[Prompt]:
        return self.tokeniser.prompts(self.items, "prompt", window=self.is_corpus)

    @property
    def identities(self) -> list[str]:
        keys = [""] * len(self.items)
        for prompt in self.prompts:
            keys[prompt.index] += str(prompt.tokens)
        return [hashlib.sha256(key.encode()).hexdigest() for key in keys]

    def stems_after(self, prompts: Sequence[Prompt]) -> Sequence[Stems]:
        return self._stems if prompts is self.prompts else self._counterfactual_stems

    @cached_property
    def _stems(self) -> list[Stems]:
        if self.continued:
            return [[each] for each in self.continued(self.prompts)]
        return list(map(self._stems_of, self.prompts))

    @cached_property
    def _counterfactual_stems(self) -> list[Stems]:
        if self.continued:
            return self._stems
        for other, stems in zip(self.counterfactuals, self._stems, strict=True):
            if any(stems) and self._stems_of(other) != stems:
                raise other.row.error(
                    "the answer or foil has other tokens after the counterfactual than after the "
                    "prompt, so their tokens cannot be paired; end both texts alike"
                )
        return self._stems

    def _stems_of(self, prompt: Prompt) -> Stems:
        columns = self.scored_columns
        if not columns or not all(column in prompt.row for column in columns):
            return [()]  # a check may edit rows that it does not score
        return list(by_stem(choices(self.tokeniser, prompt, columns, joined=self.items.joined)))

    def branches(
        self, prompts: Sequence[Prompt], at: Sequence[Sequence[Tokens]]
    ) -> Branches | None:
        """The sequences that hold these positions, if the prompts alone do not."""
        return Branches(prompts, self.stems_after(prompts)) if any(map(reach_stems, at)) else None

    def tables(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Table]:
        if (branches := self.branches(prompts, [at for _, at in wanted])) is None:
            return self.read(tuple(prompt.tokens for prompt in prompts), wanted)

        def joined() -> list[Table]:
            in_each = [(site, branches.positions(at)) for site, at in wanted]
            seen = self.read(branches.sequences, in_each)
            return [branches.joined(x, at) for x, (_, at) in zip(seen, wanted, strict=True)]

        return self.once(("joined", branches.sequences, as_key(wanted)), joined)


@dataclass(frozen=True, eq=False)
class Places:
    """The tokens that one `at` names, in each prompt and its counterfactual.

    `own` and `counterfactual` are what is read. An edit at `all` or `response` also reaches
    the answers, or the text that the unedited model generates.
    """

    examples: Examples
    at: str

    @cached_property
    def own(self) -> list[Tokens]:
        return self.examples.positions(self.at, counterfactual=False)

    @cached_property
    def counterfactual(self) -> list[Tokens]:
        return self.examples.positions(self.at, counterfactual=True)

    def side(self, counterfactual: bool) -> list[Tokens]:
        return self.counterfactual if counterfactual else self.own

    def row_means(
        self, seen: Sample, measure: Callable[[Tensor], Tensor], *, counterfactual: bool = False
    ) -> Floats:
        """The mean of a measure over each row's ordinary tokens, or over all if it has none."""
        examples, site = self.examples, seen.table
        rows = [prompt.index for prompt in examples.prompts]
        has_ordinary = sent(examples.rows_with_ordinary(seen)[rows, None], site.device)
        counted = seen.ordinary.where(has_ordinary, present(site, self.side(counterfactual)))
        row_of, totals = sent(rows, site.device), None
        for prompts, x in tokens_of(site, counted):
            x = measure(x)
            totals = x.new_zeros((len(examples.items), *x.shape[1:])) if totals is None else totals
            totals.index_add_(0, row_of[prompts], x)
        assert totals is not None
        counts = np.bincount(rows, counted.sum(1).cpu().numpy()).astype(np.float32)
        means = totals.movedim(0, -1) / sent(counts, site.device)
        return means.movedim(-1, 0).double().cpu().numpy()

    @cached_property
    def edited(self) -> list[Tokens]:
        return self._with_answers(self.own, self.examples.prompts)

    @cached_property
    def edited_in_counterfactual(self) -> list[Tokens]:
        return self._with_answers(self.counterfactual, self.examples.counterfactuals)

    @cached_property
    def differing(self) -> tuple[list[Tokens], list[Tokens]]:
        """Both sides' edited positions, one for one, from where the two texts first differ."""
        examples, here, there = self.examples, [], []
        rows = zip(
            self.counterfactual, self.own, examples.prompts, examples.counterfactuals, strict=True
        )
        for theirs, own, prompt, other in rows:
            if len(own) != len(theirs):
                advice = "give them the same length"
                if self.at != "all":
                    advice += f", or take one token of each, as `last of {self.at}`"
                raise prompt.row.error(
                    f"at `{self.at}` the prompt has {len(own)} tokens and the counterfactual "
                    f"{len(theirs)}, so they cannot be paired; {advice}"
                )
            shared = shared_beginning(prompt.tokens, other.tokens)
            kept = [(a, b) for a, b in zip(own, theirs, strict=True) if a != b or a >= shared]
            here.append(tuple(a for a, _ in kept))
            there.append(tuple(b for _, b in kept))
        return (
            self._with_answers(here, examples.prompts),
            self._with_answers(there, examples.counterfactuals),
        )

    def _with_answers(self, at: list[Tokens], prompts: list[Prompt]) -> list[Tokens]:
        if not self.examples.goes_on(self.at):
            return at
        rows = zip(at, prompts, self.examples.stems_after(prompts), strict=True)
        return [own + in_stems(prompt, stems) for own, prompt, stems in rows]
