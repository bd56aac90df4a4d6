"""Markdown in which users' text stays text, and the summary of a CI job."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_ei.record.checks import status_of
from pytest_ei.record.contents import DECLARED_GATES, steps, suites, tried
from pytest_ei.record.entries import ClaimEntry, Record
from pytest_ei.report import history, labels, limits, sentences
from pytest_ei.report.words import READING, claim_name, describe, outcome, without_controls
from pytest_ei.verdict import STEPS

# GitHub drops a step's whole summary past 1 MiB. The rest is left to the step's other commands.
MOST_BYTES = 900_000
_LONGEST_LINE = 2000
_NAMED = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKUP = re.compile(
    # A backslash is an entity because the Hugging Face Hub reads `\\(` as the start of a formula.
    r"(?P<entity>[<>&\\]|[^\S ]|\A | \Z)"
    r"|[`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|\A[-+=:]|:(?=//)|(?<=www)\."
)
_LIST_NUMBER = re.compile(r"\A(\d+)([.)](?= |\Z))")


def escape(text: str) -> str:
    """One line that renders as `text`, in a paragraph, heading, list item or table cell."""

    def literal(match: re.Match[str]) -> str:
        return _NAMED.get(match[0], f"&#{ord(match[0])};") if match["entity"] else f"\\{match[0]}"

    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(literal, without_controls(text)))


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def summary(record: Record) -> str:
    """A run in brief, red things first, short enough for a GitHub job summary."""
    lines, size = [], 0
    for line in _summary(record):
        size += len(line.encode()) + 1
        if size > MOST_BYTES:
            lines.append("\n**Cut short here.** The record has the rest.")
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _summary(record: Record) -> Iterator[str]:
    claims = sorted(record["claims"], key=lambda claim: not claim["red"])
    red = f"**RED: {failing}.** " if (failing := limits.red(record)) else ""
    yield f"## Interpretability claims\n\n{red}{' '.join(limits.headline(record))}"
    yield from (f"\n**{_brief(caution.strip())}**" for caution in limits.of_record(record))
    if claims:
        yield from _overview(claims)
    for suite, own in suites(record).items():
        yield f"\n### {_brief(suite)}\n\n{_brief('; '.join(labels.summary(own)))}\n"
        yield from (_item(status, lines) for status, lines in labels.worth_a_look(own))
    for claim in claims:
        yield from _details(claim)


def _overview(claims: Sequence[ClaimEntry]) -> Iterator[str]:
    shown = [step for step in STEPS if any(tried(steps(claim).get(step)) for claim in claims)]
    yield ""
    headings = (f"{step}\\*" if step in DECLARED_GATES else step for step in shown)
    yield row(["Claim", *headings, "Disposition"])
    yield row(["---"] * (len(shown) + 2))
    for claim in claims:
        statuses = {step: judged["status"] for step, judged in steps(claim).items()}
        marks = (statuses.get(step, "not run").replace("fail", "**FAIL**") for step in shown)
        verdict = f"**RED** {outcome(claim)}" if claim["red"] else outcome(claim)
        owner = " (system)" if claim["attributed_to"] == "system" else ""
        yield row([_brief(claim_name(claim)), *marks, verdict + owner])
    yield "\n\\* Declared by the author, not measured. Unknown is never a pass."


def _details(claim: ClaimEntry) -> Iterator[str]:
    yield f"\n### {_brief(claim_name(claim))}\n"
    said = sentences.said(claim)
    yield from (f"**Wrong:** {_brief(each)}\n" for each in said.wrong)
    yield from (f"{_brief(each)}\n" for each in said.measured)
    yield f"**{outcome(claim)}.** {_brief(' '.join([said.standing, *said.limits]))}\n"
    yield f"{READING}: {_brief(sentences.reading(claim['claim'], claim['role']))}\n"
    yield from (f"{_brief(each)}\n" for each in (*history.of_claim(claim), *history.waivers(claim)))
    for step, judged in steps(claim).items():
        for check in tried(judged):
            if check["status"] != "pass" and check["kind"] != "surrogates":
                found, *rest = describe(check)
                yield _item(status_of(check), [f"{step}: {found}", *rest])


def _item(status: str, lines: Sequence[str]) -> str:
    return f"- **{status.upper()}** " + "\n  - ".join(map(_brief, lines))


def _brief(text: str) -> str:
    return escape(text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…")
