"""The plain wording that the views share."""

from __future__ import annotations

import re

from pytest_ei.report.contents import Json
from pytest_ei.verdict import Gate

# With the marks that would turn the rest of a line around, its numbers included.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(words: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", words)


def describe(check: Json) -> list[str]:
    """A finding in words: what was found, any notes, and the next step."""
    found = f"{check['title']}: {check['reason']}" if check["title"] else check["reason"]
    step = [f"next: {check['next_step']}"] if check["next_step"] else []
    return [found, *check["notes"], *step]


def outcome(claim: Json) -> str:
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


def scope(claim: Json) -> str:
    parts = [f"{claim['target']}, at {claim['at']}"]
    if model := claim["model"]:
        parts.append(f"{model['name']} {model['dtype']}")
    gates = (claim["gates"][gate] for gate in (Gate.INTERVENTION, Gate.EVIDENCE))
    sized = (c["details"] for gate in gates for c in gate["checks"] if "items" in c["details"])
    if details := next(sized, None):
        parts.append(sample(details))
    return "; ".join(parts)


def sample(details: Json) -> str:
    groups = f" in {details['groups']} groups" if details.get("groups") else ""
    return f"{details['items']} items{groups}"


def amendment(made: Json) -> str:
    return f"{made['date']} ({', '.join(made['changed'])}): {made['reason']}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
