"""The engine that scores a set-up's metric."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_ei.runtime.engine.evaluation import Engine
from pytest_ei.runtime.engine.readouts import Answers, Divergence, Loss, OwnMetric, Readout
from pytest_ei.runtime.engine.source_engine import SourceEngine
from pytest_ei.runtime.inputs.positions import scored
from pytest_ei.runtime.inputs.tokens import Prompt, Tokens
from pytest_ei.runtime.interventions.effects import Effect
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.activation_source import SourceSubject


def engine_for(setup: Setup, prompts: Sequence[Prompt]) -> Engine:
    """`prompts` are the set-up's prompts or its counterfactuals."""
    options = setup.study.options
    if isinstance(setup.subject, SourceSubject):
        return SourceEngine(setup.subject, prompts, options.progress)
    return Engine(
        setup.study.traces, _readout(setup, prompts), options.batch_size, options.progress
    )


def effect_of(setup: Setup, prompts: Sequence[Prompt], moves: Sequence[Intervention]) -> Effect:
    engine = engine_for(setup, prompts)
    return Effect(
        setup, engine, engine.as_made(moves) if isinstance(engine, SourceEngine) else moves
    )


def _readout(setup: Setup, prompts: Sequence[Prompt]) -> Readout:
    metric, subject, items = setup.measure, setup.subject, setup.items
    if callable(metric):
        return OwnMetric(subject, prompts, metric)
    if metric == "loss":
        return Loss(subject, prompts, [scored(setup.tokeniser, p, items.span) for p in prompts])
    if metric != "kl":
        return Answers(setup.tokeniser, prompts, metric, joined=items.joined)

    def reads(prompt: Prompt) -> Tokens:
        if items.span is None:
            return (len(prompt.tokens) - 1,)
        return tuple(position - 1 for position in scored(setup.tokeniser, prompt, items.span))

    here, there = [reads(p) for p in prompts], [reads(p) for p in setup.prompts]
    for prompt, own, other in zip(prompts, here, there, strict=True):
        if len(own) != len(other):
            raise prompt.row.error("the span differs in length between prompt and counterfactual")
    (reference,) = setup.tables(setup.prompts, [(subject.final, there)])
    return Divergence(subject, prompts, here, reference)
