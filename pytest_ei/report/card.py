"""The interpretability section of a model card, in the words that each disposition allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum

from pytest_ei.report import labels
from pytest_ei.report.contents import DECLARED_GATES, Json, missing_rungs, steps, suites, tried
from pytest_ei.report.markdown import escape, row
from pytest_ei.report.words import amendment, describe, sample, scope
from pytest_ei.verdict import MEASURED_GATES, Beyond, Disposition, Gate, Status, Step


class Topic(StrEnum):
    """The word that opens a line of the card."""

    RESULT = "Result"
    STATEMENT = "Statement"
    ATTRIBUTION = "Attribution"
    SCOPE = "Scope"
    GATES = "Gates"
    REGISTRATION = "Registration"
    AMENDED = "Amended"
    FAILED = "Failed"
    HELD = "Held"
    UNSETTLED = "Not settled"
    UNCOUNTED = "Not counted"
    UNTESTED = "Not tested"
    UNCLAIMED = "Not claimed"


Line = tuple[Topic, str]

_INTRODUCTION = (
    "## Interpretability\n\n"
    "These results were judged by pytest-ei. They concern mechanisms, and each holds only for the "
    "model, target and items named with it. A measured gate is an experiment. A declared gate "
    "checks what the authors wrote, and measures nothing. Unknown is not a pass."
)
_RESULTS = {
    Disposition.DRAFT: "Nothing is claimed.",
    Disposition.HYPOTHESIS: "It is not established that the target has {role}.",
    Disposition.CORRELATE: "The target's activity tracks {role}. It is not shown to matter to "
    "the output.",
    Disposition.CAUSAL: "The target matters to {role}, in this decomposition and set-up only.",
    Disposition.INVARIANT: "The target matters to {role}, in each set-up that was tried. The "
    "wording has not passed the firewall.",
    Disposition.VALIDATED: "The target has {role}, within the scope below.",
    Disposition.GENERAL: "The target is a learned functional correlate of {role}, seen in "
    "several architectures, within the scope below.",
    Disposition.REFUTED: "A prediction was wrong: {wrong}.",
}
_PUBLISHED = (Disposition.VALIDATED, Disposition.GENERAL)
_MOST_LISTED = 20


def section(record: Json) -> str:
    """The text between a card's markers. `record` must be publishable."""
    parts = [_INTRODUCTION]
    if record["claims"]:
        rows = [[c["id"], _subject(c), c["disposition"]] for c in record["claims"]]
        body = (row(map(escape, cells)) for cells in rows)
        parts.append("\n".join([row(["Claim", "About", "Result"]), row(["---"] * 3), *body]))
    subjects = [(claim["id"], _claim(claim)) for claim in record["claims"]]
    subjects += [(suite, _suite(own)) for suite, own in suites(record).items()]
    for name, lines in subjects:
        ordered = sorted(lines, key=lambda line: list(Topic).index(line[0]))
        items = (f"- **{topic}:** {escape(text)}" for topic, text in ordered)
        parts += [f"### {escape(name)}", "\n".join(items)]
    return "\n\n".join(parts) + "\n"


def _claim(claim: Json) -> Iterator[Line]:
    yield Topic.RESULT, _result(claim)
    yield from _statement(claim)
    yield from _scope(claim)
    yield Topic.GATES, _gates(claim)
    yield from _registration(claim)
    is_draft = claim["disposition"] == Disposition.DRAFT
    yield from (line for line in _findings(claim) if not is_draft or line[0] is Topic.FAILED)
    if claim["not_tried"]:
        yield Topic.UNTESTED, "; ".join(claim["not_tried"])
    if (rungs := missing_rungs(claim)) and not is_draft:
        yield Topic.UNTESTED, f"the ladder of null models ({', '.join(rungs)})"
    yield from ((Topic.UNCLAIMED, limit) for limit in claim["not_claimed"])


def _result(claim: Json) -> str:
    reached = Disposition(claim["disposition"])
    named = claim["role"] and _may_quote(claim, claim["role"])
    checks = (c for gate in (Gate.EVIDENCE, Gate.INTERVENTION) for c in _checks(claim, gate))
    words = _RESULTS[reached].format(
        role=f"the role “{claim['role']}”" if named else "the role under test",
        wrong="; ".join(c["title"] or c["kind"] for c in checks if c["status"] == Status.FAIL),
    )
    missed = not claim["met"] and reached != claim["expect"]
    return f"{reached}. {words}" + f" The authors expected {claim['expect']}." * missed


def _may_quote(claim: Json, text: str) -> bool:
    """The author's own words are kept off the card unless the firewall lets them through."""
    if claim["disposition"] in _PUBLISHED:
        return True
    is_stopped = claim["gates"][Gate.FIREWALL]["status"] == Status.FAIL
    return not is_stopped and not (claim["label"] and claim["label"].casefold() in text.casefold())


def _statement(claim: Json) -> Iterator[Line]:
    reached, statement = claim["disposition"], claim["claim"]
    if reached != Disposition.DRAFT and _may_quote(claim, statement):
        # Free text can say more than its result, and can speak of the model for the system.
        asserted = reached in _PUBLISHED and claim["attributed_to"] == "model"
        standing = "supported" if asserted else "tested, and not asserted here"
        standing = "tested, and refuted" if reached == Disposition.REFUTED else standing
        yield Topic.STATEMENT, f"{standing}: “{statement}”"
    if claim["label"]:
        named = f"the borrowed label “{claim['label']}”"
        label = named if reached in _PUBLISHED else "the borrowed label behind this claim"
        yield Topic.UNCLAIMED, f"That {label} applies in the sense that its source gives it"


def _scope(claim: Json) -> Iterator[Line]:
    yield Topic.SCOPE, scope(claim)
    if claim["system"]:
        whole = f"the system (the model with its {', '.join(claim['system'])})"
        owners = {
            "model": f"tested in {whole}; it holds in the model alone too",
            "system": f"this is a property of {whole}, and not of the model",
            None: f"tested in {whole}; it is not shown to be a property of the model",
        }
        yield Topic.ATTRIBUTION, owners[claim["attributed_to"]]


def _subject(claim: Json) -> str:
    model = claim["model"]["name"] if claim["model"] else "an unrecorded model"
    return "a system around " * (claim["attributed_to"] != "model") + model


def _gates(claim: Json) -> str:
    def listed(*, measured: bool) -> str:
        gates = (gate for gate in Gate if (gate in MEASURED_GATES) == measured)
        return ", ".join(f"{gate} {claim['gates'][gate]['status']}" for gate in gates)

    intervals = f"with {100 * (1 - 2 * claim['alpha']):g}% intervals"
    return f"measured, {intervals}: {listed(measured=True)}. Declared: {listed(measured=False)}"


def _registration(claim: Json) -> Iterator[Line]:
    state = claim["registration"] or {"status": "unregistered", "amendments": []}
    if state["status"] == "registered":
        yield Topic.REGISTRATION, f"registered as {state['hash'][:12]}"
    elif state["status"] == "changed":
        yield Topic.REGISTRATION, f"changed since it was registered ({', '.join(state['changed'])})"
    else:
        yield Topic.REGISTRATION, "not registered, so the predictions were not fixed beforehand"
    yield from ((Topic.AMENDED, amendment(each)) for each in state["amendments"])


def _checks(claim: Json, step: Step) -> list[Json]:
    return [check for check in tried(steps(claim)[step]) if check["kind"] != "registration"]


def _findings(claim: Json) -> Iterator[Line]:
    for step in steps(claim):
        repeats: dict[int, list[str]] = {}
        for check in _checks(claim, step):
            if step in DECLARED_GATES:
                yield from _declared(claim, step, check)
            elif check["kind"] == "repeat" and check["status"] == Status.PASS:
                place = check["details"]
                repeats.setdefault(place["prediction"], []).append(place["setting"])
            else:
                yield _measured(step, check)
        for prediction, settings in repeats.items():
            title = claim["predicts"][prediction]["title"]
            yield Topic.HELD, f"{title}, repeated: {'; '.join(settings)} ({step})"


def _declared(claim: Json, gate: Step, check: Json) -> Iterator[Line]:
    if check["status"] != Status.PASS:
        topic = Topic.FAILED if check["status"] == Status.FAIL else Topic.UNSETTLED
        # The reason may quote the very word that was stopped.
        found = f"the check on its {check['kind']}" if claim["label"] else describe(check)[0]
        yield topic, f"{found} ({gate}, declared)"


def _measured(step: Step, check: Json) -> Line:
    details, context = check["details"], [str(step)]
    if check["kind"] == "own":
        context.append("the authors' own check")
    # A rung's figures are in the checks that it repeated.
    inner = details.get("checks", ()) if step is Beyond.LADDER else ()
    context += [describe(each)[0] for each in inner]
    if 0 < len(details.get("found", ())) <= _MOST_LISTED:
        context.append(f"found {', '.join(sorted(map(str, details['found'])))}")
    if "metric" in details and "data" in details:
        context.append(f"{details['metric']} on {details['data']}")
    if "items" in details:
        context.append(sample(details))
    unknown = Topic.UNTESTED if check["estimate"] is None and not inner else Topic.UNSETTLED
    topic = {"pass": Topic.HELD, "fail": Topic.FAILED}.get(check["status"], unknown)
    topic = Topic.UNCOUNTED if check["kind"] == "surrogates" else topic
    return topic, f"{describe(check)[0]} ({'; '.join(context)})"


def _suite(own: Sequence[Json]) -> Iterator[Line]:
    counts, *meanings = labels.counts(own)
    if recorded := any(map(labels.was_recorded, own)):
        yield Topic.RESULT, f"recorded as a baseline, {counts}"
        yield Topic.UNTESTED, "whether any label has changed: this run compared nothing"
    else:
        yield Topic.RESULT, f"compared with their recorded baseline, {counts}"
    if about := labels.scope(own):
        yield Topic.SCOPE, about
    if tested := sum("tracks_the_text" in label for label in own):
        yield Topic.RESULT, f"what they say was tested for {tested}; {'; '.join(meanings)}"
        yield Topic.UNTESTED, "any label's effect on the output against matched controls"
    if tested < len(own):
        which = "the other labels" if tested else "the labels"
        yield (
            Topic.UNTESTED,
            f"what {which} say" + ": this guards only against change" * (not recorded),
        )
    for status, topic in ((Status.FAIL, Topic.FAILED), (Status.UNKNOWN, Topic.UNSETTLED)):
        found = [label for label in own if label["status"] == status]
        for label in found[:_MOST_LISTED]:
            bare = {**label, "before": (), "after": (), "next_step": ""}
            yield topic, f"label {'; '.join(labels.describe_label(bare))}"
        if len(found) > _MOST_LISTED:
            yield topic, f"{len(found) - _MOST_LISTED} more labels"
