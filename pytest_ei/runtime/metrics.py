"""Scores a set-up's metric, without and with interventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pytest_ei.runtime.engine.judges import judge_for
from pytest_ei.runtime.engine.protocol import Engine
from pytest_ei.runtime.engine.source_engine import SourceEngine
from pytest_ei.runtime.engine.text_engine import TextEngine
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.runtime.interventions.effects import Effect
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.metric import Generated


def engine_for(setup: Setup, prompts: Sequence[Prompt]) -> Engine:
    """`prompts` are the set-up's prompts or its counterfactuals."""
    study = setup.study
    if study.model.is_source:
        return SourceEngine(study.source_subject, prompts, study.options.progress)
    if isinstance(metric := setup.measure, Generated):
        make = partial(judge_for, metric, study.paths, setup.subject.device)
        judge = study.once(("judge", metric), make)
        return TextEngine(setup.text_examples, prompts, setup.decoder, judge, setup.unedited)
    return setup.model_engine(prompts)


def effect_of(
    setup: Setup, prompts: Sequence[Prompt], interventions: Sequence[Intervention]
) -> Effect:
    engine = engine_for(setup, prompts)
    if isinstance(engine, SourceEngine):
        edits = [each.edit() for each in interventions]
        made = engine.amounts_made(edits, [each.part.width for each in interventions])
        interventions = [
            replace(each, wanted=partial(lambda amounts, _x, prompts: amounts[prompts], amounts))
            for each, amounts in zip(interventions, made, strict=True)
        ]
    return Effect(setup, engine, interventions)
