"""How far a design could go if every measurement came out as predicted. No model is run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from pytest_ei.checks.predictions.controls import first_look
from pytest_ei.errors import Unknown
from pytest_ei.gates import evidence, intervention
from pytest_ei.gates.guard import from_error, missing
from pytest_ei.gates.invariance import gate as invariance
from pytest_ei.gates.invariance import repeats
from pytest_ei.gates.invariance.regrouping import require_other_corpus
from pytest_ei.gates.judge import judge
from pytest_ei.gates.ladder import admission, ladder
from pytest_ei.gates.measured import with_controls
from pytest_ei.gates.record import Json
from pytest_ei.gates.replication import on_other_items
from pytest_ei.registration.fingerprint import models_of, weights_digest
from pytest_ei.runtime.inputs import splits
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.checks import Check, PredictionSpec
from pytest_ei.spec.claims.ladder import Mimic, Rung
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.claims.targets import Fit
from pytest_ei.spec.data.declared import Columns, Data
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.place import place_in
from pytest_ei.spec.models.model import beside, model_name
from pytest_ei.stats import Design
from pytest_ei.stats.design import MIN_ITEMS_TO_STAY
from pytest_ei.stats.power import detectable
from pytest_ei.verdict import (
    STEPS,
    Beyond,
    Disposition,
    Finding,
    Gate,
    Status,
    Step,
    at_least,
    disposition,
)


def outlook(study: Study) -> Json:
    declared = (Gate.SOURCE, Gate.OPERATIONALISATION, Gate.FIREWALL)
    found: dict[Step, list[Finding]] = {gate: judge(study, gate) for gate in declared}
    found[Gate.BOUNDARY] = _raised(
        [
            partial(models_of, study.located),
            lambda: _require_windows(study.items(), study.claim.target.windows),
        ]
    )
    found |= {step: list(find(study)) for step, find in _MEASURED.items()}
    obstacles = {s: [f for f in found[s] if f.status is not Status.PASS] for s in STEPS}
    ceiling, expect = (
        disposition({s: Status.PASS for s in STEPS if not obstacles[s]}),
        study.claim.expect,
    )
    can_fail = bool(study.claim.evidence or study.claim.predicts or study.claim.own_checks)
    reaches = can_fail if expect is Disposition.REFUTED else at_least(ceiling, expect)
    crashes = any(each.crashed for step in STEPS for each in obstacles[step])
    notes = [] if obstacles[Gate.BOUNDARY] else [*_power(study), _cost(study)]
    if (registered := intervention.registration_finding(study)).next_step:
        notes.append(f"{registered.reason}; {registered.next_step}")
    return {
        "id": study.located.id,
        "expect": expect,
        "ceiling": ceiling,
        "within_reach": reaches and not crashes,
        "obstacles": {step: [f.to_record() for f in obstacles[step]] for step in STEPS},
        "notes": notes,
    }


def _raised(tries: list[Callable[[], object]], title: str = "") -> list[Finding]:
    for attempt in tries:
        try:
            attempt()
        except Exception as error:
            return [replace(from_error("design", error), title=title)]
    return []


def _tested_on(study: Study, check: Check, items: Items | None = None) -> Items:
    """`items` are those that stand in for the check's own."""
    if items is None:
        items = study.items(check.data)
    is_split = study.claim.target.is_fitted or check.holds_out
    return splits.held_out(study, items, Items.ties) if is_split else items


def _design(items: Items) -> Design:
    return Design(items.identities(["prompt"]), items.units(), items.set_aside)


def _enough(
    study: Study, check: Check, data: Data | None = None, load: Callable[[], Items] | None = None
) -> list[Finding]:
    """`data` stands in for the check's own items, and `load` reads it in a way of its own."""

    def tested() -> Items:
        items = load() if load else study.items(check.data.over(data) if check.data else data)
        return _tested_on(study, check, items)

    def count() -> None:
        (design := _design(tested())).require_enough()
        if getattr(check, "within", None) and design.n_items < MIN_ITEMS_TO_STAY:
            raise Unknown(
                f"{design.n_items} items cannot show no change", f"{MIN_ITEMS_TO_STAY} can"
            )

    def read() -> None:
        items = tested()
        _require_columns(items, [*check.needed_columns, *_scored_columns(study, check)])
        _require_windows(items, [check.at] if check.at else [])
        _require_classes_to_fit(study)
        check.check_items(items)
        _require_of_a_source(study, check)
        if getattr(check, "controls", None) == 0:
            raise Unknown("with no controls it cannot pass", "remove `controls: 0`")

    title = check.full_title + (f", on {data.name}" if data else "")
    return _raised([count], title) + _raised([read], title)


def _require_columns(items: Items, columns: Iterable[str]) -> None:
    for column in columns:
        if not items.has(column):
            advice = "add that column"
            if column in Columns.model_fields:
                advice += ", or name yours under `columns`"
            raise Unknown(f"{items.name} has no `{column}`; it has {_columns(items)}", advice)
        for row in items.rows:
            row.need(column)


def _require_windows(items: Items, windows: Iterable[str]) -> None:
    for at in sorted(set(windows)):
        places = dict.fromkeys(filter(None, (place_in(row, at) for row in items.rows)))
        for column in (each for place in places for each in place.columns):
            if not items.has(column):
                raise Unknown(
                    f"`{column}` is not `last`, `all` or a column of {items.name}",
                    f"add that column, or name one of {_columns(items)}",
                )


def _columns(items: Items) -> str:
    return ", ".join(dict.fromkeys(column for row in items.rows for column in row))


def _scored_columns(study: Study, check: Check) -> tuple[str, ...]:
    if not isinstance(check, PredictionSpec) or study.model.is_source:
        return ()
    if (metric := check.metric or study.claim.metric) is None:
        raise Unknown("no metric is named", "add `metric: logit_diff`, or another")
    return metric_of(metric).scored_columns


def _require_classes_to_fit(study: Study) -> None:
    rule = getattr(study.claim.target, "direction", None)
    if isinstance(rule, Fit) and rule.fit in ("mean_difference", "probe"):
        items = splits.set_aside(study, Items.ties)
        if rule.label != "label" or not items.has("counterfactual"):
            _require_columns(items, [rule.label])


def _require_of_a_source(study: Study, check: Check) -> None:
    if not (model := study.model).is_source:
        return
    if isinstance(check, PredictionSpec) and not hasattr(model.source.source, "intervene"):
        raise Unknown("the source cannot be edited", "give it `behaviour` and `intervene`")
    if check.untrained_needed(model) and not study.claim.ladder.given_untrained:
        raise Unknown("it needs untrained copies", "list some under `ladder: {untrained: ...}`")


def _evidence(study: Study) -> Iterator[Finding]:
    claim = study.claim
    yield from evidence.gaps(claim)
    for rival in evidence.measured_rivals(claim):
        yield from _raised(
            [partial(evidence.require_real_rival, study, rival)], f'rival "{rival.name}"'
        )
    for check in claim.evidence:
        yield from _enough(study, check)


def _intervention(study: Study) -> Iterator[Finding]:
    yield from intervention.gaps(study.claim)
    for check in study.claim.predicts:
        yield from _enough(study, check)


def _invariance(study: Study) -> Iterator[Finding]:
    claim, across = study.claim, study.claim.across
    # What other dictionaries vary is known only once they are loaded.
    met = {"dictionary seeds", "dictionary sizes", "layers"} if across.dictionaries else set()
    # No architecture allows a rotation of neurons, and some allow none of queries and keys.
    if all(re.search(r"\.mlp\.|hook_[qk]$", site) for site in claim.target.named_sites):
        met.add("basis")
    yield from invariance.untried(study, met)
    if across.bos and not _raised([lambda: study.model]) and study.model.is_source:
        yield missing("axis", "an activation source has no BOS", "under `across`, vary `at`")
    if across.at:
        yield from _raised([lambda: _require_windows(study.items(), across.at)])
    if across.checkpoints or across.models:
        yield from _raised([partial(repeats.finding_rule, claim)])
    for repeat in repeats.applicable_repeats(study):
        check = with_controls(claim, repeat.check)
        if repeat.data:
            yield from _enough(study, check, repeat.data, partial(repeat.items, study))
        title = f"{repeat.setting}, {check.full_title}"
        yield from _raised([partial(repeat.require_possible, study)], title)
    for corpus in across.corpora:
        yield from _raised([partial(require_other_corpus, study, corpus)], corpus.name)


def _ladder(study: Study) -> Iterator[Finding]:
    claim = study.claim
    if Beyond.LADDER not in claim.steps:
        yield missing("ladder", "not tried; only `general` needs it", "")
        return
    yield from ladder.missing_rungs(claim.ladder)
    copies = isinstance(claim.ladder.untrained, int) and claim.ladder.untrained
    if copies:
        yield from _raised(
            [partial(repeats.finding_rule, claim), partial(ladder.require_copyable, study)]
        )
    if student := claim.ladder.student:
        yield from _raised([partial(_could_mimic, study, student.as_mimic(claim.model))], "student")
    for rung in claim.ladder.rungs:
        yield from _raised(
            [partial(_could_admit, study, rung)], model_name(rung.model) or "a model"
        )
        for check in claim.evidence if rung.data else ():
            yield from _enough(study, check, rung.data)


def _could_admit(study: Study, rung: Rung) -> None:
    claim = study.claim
    admission.rule_on(claim, rung)
    if weights_digest(beside(claim.model, rung.model, study.paths)) == weights_digest(study.model):
        raise Unknown("this is the claim's own model", "list another")
    if isinstance(rung, Mimic):
        _could_mimic(study, rung)


def _could_mimic(study: Study, mimic: Mimic) -> None:
    claim = study.claim
    admission.rule_on(claim, mimic)
    admission.margin_of(claim, mimic)
    if (count := _design(_tested_on(study, claim.predicts[0])).n_items) < MIN_ITEMS_TO_STAY:
        raise Unknown(f"{count} items cannot admit a mimic", f"{MIN_ITEMS_TO_STAY} can")


_MEASURED: dict[Step, Callable[[Study], Iterator[Finding]]] = {
    Gate.EVIDENCE: _evidence,
    Gate.INTERVENTION: _intervention,
    Gate.INVARIANCE: _invariance,
    Beyond.LADDER: _ladder,
}


def _power(study: Study) -> Iterator[str]:
    claim = study.claim
    for check in (*claim.evidence, *claim.predicts):
        if _raised([partial(_tested_on, study, check)]):
            continue
        design = _design(_tested_on(study, check))
        units = f"{design.n_units} {'groups' if design.grouped else 'items'}"
        said = f"{check.full_title}: on {units}, "
        said += f"80% power for an effect {detectable(design.n_units, claim.alpha):.2g} standard "
        said += "deviations beyond its bar"
        if isinstance(check, PredictionSpec) and check.predicts_change and check.controls:
            least = 1 / (check.controls + 1)
            said += f"; its controls resolve p down to {least:.2g}, for alpha {claim.alpha:g}"
            if (fewest := _controls_on_a_clear_pass(study, check)) < check.controls:
                said += f", and stop at {fewest} on a clear pass"
        yield said


def _has_placebos(study: Study, check: PredictionSpec) -> bool:
    target = study.claim.target
    return target.nodes.get(check.node or "", target).has_placebos


def _controls_on_a_clear_pass(study: Study, check: PredictionSpec) -> int:
    look = first_look(study.claim.alpha, with_placebos=_has_placebos(study, check))
    return min(look, check.controls) if check.stops_early else check.controls


def _edited_passes(study: Study, controls: Callable[[PredictionSpec], int]) -> int:
    claim = study.claim
    repeated = [with_controls(claim, each.check) for each in repeats.applicable_repeats(study)]
    again = [with_controls(claim, c) for c in claim.predicts if c.predicts_change]
    refound = len(claim.ladder.checkpoint) + len(claim.ladder.architecture)
    checks = [*claim.predicts, *repeated, *again * refound]
    drawn = sum(
        controls(check) * (2 if _has_placebos(study, check) else 1)
        for check in checks
        if check.predicts_change
    )
    # Each predicted change is also made, without controls, on other items and on ordinary text.
    return len(checks) + drawn + len(on_other_items(claim)) + len(again)


def _cost(study: Study) -> str:
    claim = study.claim
    edits = _edited_passes(study, lambda check: check.controls)
    copies = claim.ladder.untrained if isinstance(claim.ladder.untrained, int) else 0
    cost = f"cost: up to {edits:,} edited passes, controls included"
    if (fewest := _edited_passes(study, partial(_controls_on_a_clear_pass, study))) < edits:
        cost += f" ({fewest:,} if each check passes clearly)"
    cost += f", of about {len(study.items())} rows each"
    cost += f"; models to load: {len(models_of(study.located)) + copies}"
    return cost + ", with a search for the target in each" * claim.target.is_fitted
