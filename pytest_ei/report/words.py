"""The plain wording that the views share."""

from __future__ import annotations

import re

from pytest_ei.record.checks import CheckEntry, Details
from pytest_ei.record.contents import checks_of
from pytest_ei.record.entries import Amendment, ClaimEntry, ModelEntry
from pytest_ei.verdict import Gate

CIRCUIT = "a circuit of "
READING = "Authors' reading, not asserted"

# With the marks that would turn the rest of a line around, its numbers included.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_OTHER_LINE_ENDS = re.compile(r"\r\n?|[\f\u2028\u2029]")
# A CI runner obeys `::error::` at the start of a line of its log, and `##[error]` anywhere.
_COMMAND = re.compile(r"^[^\S\n]*(?=::)|##(?=(?:vso)?\[)", re.MULTILINE)


def without_controls(words: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", words)


def without_commands(lines: str) -> str:
    return _COMMAND.sub(r"\g<0>\\", lines)


def printable(words: str) -> str:
    """Text that neither a terminal nor a CI runner takes for a command."""
    return without_commands(_OTHER_LINE_ENDS.sub("\n", without_controls(words)))


def quoted(text: str) -> str:
    """Someone else's words, on one line, in quotation marks that they cannot close."""
    inside = re.sub("[“”]", '"', text).replace("\n", "\\n")
    return f"“{inside}”"


def describe(check: CheckEntry) -> list[str]:
    """A finding in words: what was found, any notes, and the next step."""
    found = f"{check['title']}: {check['reason']}" if check["title"] else check["reason"]
    step = [f"next: {check['next_step']}"] if check["next_step"] else []
    return [printable(line) for line in (found, *check["notes"], *step)]


def claim_name(claim: ClaimEntry) -> str:
    """Its id. That of a claim made in a notebook is its statement, which is the authors' words."""
    if not claim.get("named_by_statement"):
        return claim["id"]
    return f"{READING}: {quoted(claim['claim'])}"


def outcome(claim: ClaimEntry) -> str:
    reached = claim["disposition"].upper()
    if claim.get("fast"):
        return f"{reached} (a quick look, not for publishing)"
    if claim["partial"]:
        return f"{reached} (partial run)"
    if claim["met"]:
        return f"{reached} (as expected)" if claim["disposition"] == claim["expect"] else reached
    if claim["disposition"] == claim["expect"]:
        return f"{reached} (but not registered)"
    return f"{reached} (expected {claim['expect']})"


def scope(claim: ClaimEntry) -> str:
    parts = [f"{_whole_target(claim)}, at {claim['at']}"]
    if model := claim["model"]:
        parts.append(weights(model))
    checks = checks_of(claim, Gate.INTERVENTION, Gate.EVIDENCE)
    sized = (check["details"] for check in checks if "items" in check["details"])
    if details := next(sized, None):
        parts.append(sample(details))
    return "; ".join(parts)


def weights(model: ModelEntry) -> str:
    instead = f", in place of {model['pinned']['name']}" if "pinned" in model else ""
    return f"{model['name']} {model['dtype']}{instead}"


def _whole_target(claim: ClaimEntry) -> str:
    """The names of a circuit's nodes are the authors' own words."""
    if not (label := claim["target"]).startswith(CIRCUIT):
        return label
    if "nodes" not in claim:
        return f"{CIRCUIT}nodes that the authors call {quoted(label.removeprefix(CIRCUIT))}"
    nodes = (f"{node} (the authors' {quoted(called)})" for called, node in claim["nodes"].items())
    return CIRCUIT + ", ".join(nodes)


def sample(details: Details) -> str:
    groups = f" in {details['groups']} groups" if details.get("groups") else ""
    return f"{details['items']} items{groups}"


def amendment(made: Amendment) -> str:
    changed = ", ".join(made["changed"])
    if earlier := (made.get("was") or {}).get("name"):
        changed = "; ".join(filter(None, [changed, f"it was {earlier}"]))
    return f"{made['date']} ({changed}): {made['reason']}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
