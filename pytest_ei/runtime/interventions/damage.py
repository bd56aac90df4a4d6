"""How far an edit moves the next token's distribution, on the task and on ordinary text.

The ordinary text is model-written, and ships with the package. Each passage stands in for one of
the task's prompts: it is edited and read at the same distances from its end.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from pytest_ei.errors import Unknown
from pytest_ei.runtime import moves
from pytest_ei.runtime.engine.evaluation import Engine
from pytest_ei.runtime.engine.readouts import Answers, UnroundedDivergence
from pytest_ei.runtime.inputs.branches import Stems
from pytest_ei.runtime.inputs.places import Places
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.runtime.interventions.effects import Effect
from pytest_ei.runtime.parts import Part
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.activation_source import SourceSubject
from pytest_ei.runtime.subjects.language_model import Subject
from pytest_ei.spec.data.items import Items, Row
from pytest_ei.stats.design import Floats

# In tokens. A passage is cut somewhere in the first range, or is as long as the task's prompt.
_USUAL_LENGTHS, _LONGEST = range(8, 20), 256
# Where the metric reads many tokens of a prompt, fewer passages tell as much.
_ENOUGH_READS, _FEWEST_PAIRS = 384, 16
# Models of natural language have 30,000 tokens or more, or else spell every word.
_VOCABULARY_OF_A_LANGUAGE = 16_384
_MOST_UNKNOWN_TOKENS = 0.1
# Divergences below this are rounding. The floor also keeps a ratio of them finite.
_LEAST_DIVERGENCE = 1e-6


@cache
def passages() -> list[str]:
    return files(__package__).joinpath("ordinary_text.txt").read_text("utf-8").splitlines()


def reads_text(subject: Subject) -> bool:
    """False of an activation source, and of a toy whose few tokens cannot spell ordinary text."""
    if isinstance(subject, SourceSubject):
        return False
    return subject.vocabulary >= _VOCABULARY_OF_A_LANGUAGE or _encoded(subject) is not None


def _encoded(subject: Subject) -> list[Tokens] | None:
    if (tokenizer := subject.tokenizer) is None:
        return None
    encoded = tokenizer(passages(), add_special_tokens=False)["input_ids"]
    ids = np.concatenate(encoded)
    if not len(ids) or ids.max() >= subject.vocabulary:
        return None
    spelled = len(tokenizer.decode(ids, skip_special_tokens=True))
    if spelled < (1 - _MOST_UNKNOWN_TOKENS) * sum(map(len, passages())):
        return None
    return [tuple(each) for each in encoded]


def divergences(effect: Effect) -> tuple[Floats, Floats]:
    """The KL that the edit causes on each of the task's rows, and on each ordinary passage."""
    setup, readout = effect.setup, effect.engine.readout
    # Where a prompt has several answers, the first stands for all.
    firsts = np.unique(readout.owners, return_index=True)[1]
    sequences = [readout.sequences[each] for each in firsts]
    reads = [tuple(int(p) for p in readout.places[each] if p >= 0) for each in firsts]
    if isinstance(readout, Answers):
        reads = list(map(_deciding, reads, readout.choices))
    on_task = _divergence(setup, readout.prompts, sequences, reads, effect.moves)

    pairs = int(np.clip(_ENOUGH_READS / 2 // np.mean(list(map(len, reads))), _FEWEST_PAIRS, None))
    text = OrdinaryText(
        setup.study, setup.target, at=setup.at, task=setup, pairs=min(pairs, len(passages()) // 2)
    )
    recipe = effect.moves[0].recipe or (lambda on, _: moves.ablation(on, "mean"))
    edits = recipe(text, [move.part for move in effect.moves])
    prompts = text.prompts if readout.prompts is setup.prompts else text.counterfactuals
    longer, there = [], []
    for prompt, mirrored, (stem,) in zip(
        prompts, text.mirrored, text.stems_after(prompts), strict=True
    ):
        longer.append(prompt.tokens + stem)
        shift = len(prompt.tokens) - len(readout.prompts[mirrored].tokens)
        there.append(_shifted(reads[mirrored], shift, 0))
    return on_task, _divergence(text, prompts, longer, there, edits)


def _deciding(reads: Tokens, sides: Sequence[Sequence[Tokens]]) -> Tokens:
    """Where answer and foil part ways. Other tokens would dilute the task's divergence."""
    if len(sides) == 1:
        return reads
    (answer, *_), (foil, *_) = sides
    differing = (read for read, a, b in zip(reads, answer, foil, strict=False) if a != b)
    return (next(differing, reads[-1]),)


def _divergence(
    setup: Setup,
    prompts: Sequence[Prompt],
    sequences: Sequence[Tokens],
    reads: list[Tokens],
    made: Sequence[moves.Intervention],
) -> Floats:
    subject, options = setup.subject, setup.study.options
    whole = [replace(p, tokens=tokens) for p, tokens in zip(prompts, sequences, strict=True)]
    (reference,) = setup.tables(whole, [(subject.final, reads)])
    readout = UnroundedDivergence(subject, whole, reads, reference)
    engine = Engine(setup.study.traces, readout, options.batch_size, options.progress)
    (values,) = engine.values([[move.edit() for move in made]])
    return np.maximum(values, _LEAST_DIVERGENCE)


def _shifted(positions: Tokens, shift: int, first: int) -> Tokens:
    return tuple(sorted({max(position + shift, first) for position in positions}))


@dataclass(frozen=True, eq=False)
class OrdinaryText(Setup):
    """The `task`'s target on ordinary passages. Each is its neighbour's counterfactual."""

    task: Setup = field(kw_only=True)
    pairs: int = field(kw_only=True)

    @cached_property
    def mirrored(self) -> list[int]:
        """For each passage, the task's prompt that it stands in for. Neighbours share one."""
        prompts, pairs = self.task.prompts, self.pairs
        # By content, so that the order of the rows changes nothing.
        order = sorted(range(len(prompts)), key=lambda number: prompts[number].tokens)
        return [order[number // 2 * len(order) // pairs] for number in range(2 * pairs)]

    def cut(self, number: int, beyond: int = 0) -> Tokens:
        """A passage's tokens, with `beyond` more than its prompt has. It may run into the next."""
        like, encoded = self.task.prompts[self.mirrored[number]], self._passages
        usual = _USUAL_LENGTHS[number // 2 % len(_USUAL_LENGTHS)]
        usual = min(usual, self.subject.context // 2)  # which leaves room for an answer
        length = min(max(len(like.tokens), usual), _LONGEST) - like.first + beyond
        following = itertools.cycle([*encoded[number:], *encoded[:number]])
        body = itertools.islice(itertools.chain.from_iterable(following), length)
        return (*like.tokens[: like.first], *body)

    @cached_property
    def _passages(self) -> list[Tokens]:
        if (encoded := _encoded(self.subject)) is None:
            raise Unknown(
                "ordinary text cannot be put to this model, as it has no tokenizer that spells it",
                "give the model its `tokenizer`; or predict what stays, with `within` and `data`",
            )
        return encoded

    @cached_property
    def items(self) -> Items:
        used = passages()[: 2 * self.pairs]
        rows = (Row("ordinary text", n, {"prompt": each}) for n, each in enumerate(used, 1))
        return Items("ordinary text", tuple(rows))

    @cached_property
    def prompts(self) -> list[Prompt]:
        return [
            Prompt(self.items.rows[n], n, self.cut(n), self.task.prompts[like].first, 0, None)
            for n, like in enumerate(self.mirrored)
        ]

    @cached_property
    def counterfactuals(self) -> list[Prompt]:
        return [replace(p, tokens=self.prompts[p.index ^ 1].tokens) for p in self.prompts]

    def stems_after(self, prompts: Sequence[Prompt]) -> Sequence[Stems]:
        """Each passage goes on for as many tokens as the first answer of its task's prompt."""
        stems, is_swapped = self.task.stems_after(self.task.prompts), prompts is not self.prompts
        return [
            [self.cut(number ^ is_swapped, len(stems[like][0]))[len(prompts[number].tokens) :]]
            for number, like in enumerate(self.mirrored)
        ]

    @cached_property
    def parts(self) -> list[Part]:
        return self.task.parts

    def places(self, part: Part | None = None, *, at: str | None = None) -> Places:
        at = self.task.places(part, at=at).at
        return self._places.setdefault(at, _Mirrored(self, at))


@dataclass(frozen=True, eq=False)
class _Mirrored(Places):
    setup: OrdinaryText

    @cached_property
    def own(self) -> list[Tokens]:
        if self.at == "all":
            return [tuple(range(1, len(prompt.tokens))) for prompt in self.setup.prompts]
        task = self.setup.task
        named = task.places(at=self.at).own
        return [
            _shifted(named[like], len(prompt.tokens) - len(task.prompts[like].tokens), 1)
            for prompt, like in zip(self.setup.prompts, self.setup.mirrored, strict=True)
        ]

    @cached_property
    def counterfactual(self) -> list[Tokens]:
        return self.own
