"""Sees whether an own check executes an assertion, by tracing it until it first does."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Self

from pytest_ei.files.imports import is_users_file
from pytest_ei.plugin.assertion_sites import asserting_instructions

Tracer = Callable[[FrameType, str, Any], Any]

_ASSERTERS = ("_pytest.", "contextlib", "numpy.testing", "pandas._", "torch.testing", "unittest")
_EXPECTING = ("raises", "warns", "RaisesGroup.__exit__", "RaisesExc.__exit__")


def is_asserter(frame: FrameType) -> bool:
    """Whether the frame belongs to a library that asserts on its caller's behalf."""
    return str(frame.f_globals.get("__name__")).startswith(_ASSERTERS)


class AssertionWatch:
    """A tracer that was there before, such as coverage's, still gets every event.

    Only functions of the author's that hold an assertion are followed line by line.
    """

    def __init__(self) -> None:
        self.saw_assertion = False
        self.was_displaced = False  # by a debugger, before any assertion
        self._sites: dict[CodeType, dict[int, int]] = {}
        self._tracer: Tracer = self._on_call

    def __enter__(self) -> Self:
        self._previous: Any = sys.gettrace()
        self._outer_frames = {frame for frame, _ in traceback.walk_stack(sys._getframe())}
        # Python 3.12 reports instructions only if some frame asked before tracing began.
        sys._getframe().f_trace_opcodes = True
        sys._getframe().f_trace_opcodes = False
        sys.settrace(self._tracer)
        return self

    def __exit__(self, *_: object) -> None:
        self.was_displaced = not self.saw_assertion and sys.gettrace() is not self._tracer
        self._stop()
        self._outer_frames.clear()

    def _stop(self) -> None:
        if sys.gettrace() is self._tracer:
            sys.settrace(self._previous)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        theirs = None
        if self._previous is not None:
            theirs = self._previous(frame, event, argument)
            if sys.gettrace() is self._previous:  # coverage puts itself back at each call
                sys.settrace(self._tracer)
        code = frame.f_code
        if is_users_file(code.co_filename):
            if self._sites_in(frame) and self._is_part_of_the_check(frame):
                return self._follower(self._sites[code], theirs)
        elif code.co_name.startswith("assert") or code.co_qualname in _EXPECTING:
            self._on_library_assertion(frame)
        return theirs

    def _sites_in(self, frame: FrameType) -> dict[int, int]:
        if (code := frame.f_code) not in self._sites:
            linecache.checkcache(code.co_filename)
            source = "".join(linecache.getlines(code.co_filename, frame.f_globals))
            self._sites[code] = asserting_instructions(code, source)
        return self._sites[code]

    def _is_part_of_the_check(self, frame: FrameType) -> bool:
        """What a model or a source asserts while the tool runs it says nothing of the claim."""
        for caller, _ in traceback.walk_stack(frame):
            if caller in self._outer_frames:
                break
            is_the_tools = str(caller.f_globals.get("__name__")).startswith("pytest_ei.runtime")
            if is_the_tools or caller.f_code.co_name == "<module>":
                return False
        return True

    def _on_library_assertion(self, frame: FrameType) -> None:
        if not is_asserter(frame):
            return
        caller = next(each for each, _ in traceback.walk_stack(frame) if not is_asserter(each))
        if is_users_file(caller.f_code.co_filename) and self._is_part_of_the_check(caller):
            self.saw_assertion = True
            self._stop()

    def _follower(self, sites: dict[int, int], theirs: Tracer | None) -> Tracer:
        lines = set(sites.values())

        def follow(frame: FrameType, event: str, argument: Any) -> Tracer:
            nonlocal theirs
            if theirs is not None and event != "opcode":
                theirs = theirs(frame, event, argument) or theirs
            if event not in ("line", "opcode"):
                return follow
            if frame.f_lasti in sites:
                self.saw_assertion = True
                self._stop()
            # A line may hold more than its assertion, as `for x in xs: assert x` does.
            frame.f_trace_opcodes = not self.saw_assertion and frame.f_lineno in lines
            return follow

        return follow
