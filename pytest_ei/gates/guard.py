"""Runs one check so that whatever happens becomes a finding."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from dataclasses import replace

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.verdict import Finding, Status, missing

RESTATE = "say what the target does to the model's activations or outputs"


def from_error(kind: str, error: BaseException) -> Finding:
    if isinstance(error, Unknown):
        return missing(kind, error.reason, error.next_step)
    if isinstance(error, ClaimError):
        return Finding(kind, Status.UNKNOWN, str(error), crashed=True)
    trace = "".join(traceback.format_exception(error, limit=-6))
    reason = f"crashed with {type(error).__name__}: {error}"
    return Finding(kind, Status.UNKNOWN, reason, details={"traceback": trace}, crashed=True)


def guarded(kind: str, title: str, check: Callable[[], Finding]) -> Finding:
    try:
        return replace(check(), kind=kind, title=title)
    except Exception as error:
        return replace(from_error(kind, error), title=title)


def guarded_if_any(kind: str, title: str, check: Callable[[], Finding | None]) -> list[Finding]:
    """The same, for a check that may have nothing to report."""
    try:
        found = check()
    except Exception as error:
        found = from_error(kind, error)
    return [replace(found, kind=kind, title=title)] if found else []
