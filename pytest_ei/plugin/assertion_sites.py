"""Where in a piece of the author's code something is asserted that could turn out false."""

from __future__ import annotations

import ast
import dis
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType

Span = tuple[tuple[int, int], tuple[int, int]]  # the first and last line, each with its column

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_EXITS = (ast.Return, ast.Break, ast.Continue)
_ANY_FAILURE = re.compile(r"\b(AssertionError|Exception|BaseException)\b")


def asserting_instructions(code: CodeType, source: str) -> dict[int, int]:
    """The line of each instruction, by its offset, that runs only when something is tested."""
    located = [(each, _span_of(each)) for each in dis.get_instructions(code)]
    if source:
        tests = _spans(source)
    else:  # code typed at a prompt, where only `assert` statements can be found
        tests = [span for each, span in located if _loads_assertion_error(each)]
    first_line, last_line = code.co_firstlineno, max(end[0] for _, (_, end) in located)
    tests = [(start, end) for start, end in tests if start[0] <= last_line and end[0] >= first_line]
    return {
        each.offset: start[0]
        for each, (start, end) in located
        if any(first <= start and end <= last for first, last in tests)
    }


def _span_of(instruction: dis.Instruction) -> Span:
    line, last_line, column, last_column = (each or 0 for each in instruction.positions or [0] * 4)
    return (line, column), (last_line, last_column)


def _loads_assertion_error(instruction: dis.Instruction) -> bool:
    return instruction.opname == "LOAD_ASSERTION_ERROR" or instruction.argval is AssertionError


@lru_cache(maxsize=64)
def _spans(source: str) -> list[Span]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file has changed since it was imported
        return []
    return [
        ((test.lineno, test.col_offset), (test.end_lineno or 0, test.end_col_offset or 0))
        for function in ast.walk(tree)
        if isinstance(function, _FUNCTIONS)
        for test in _tests(function.body, None)
        if isinstance(test, ast.stmt) or not _is_settled(test)
    ]


def _tests(
    block: Sequence[ast.stmt], guard: ast.expr | ast.stmt | None
) -> Iterator[ast.expr | ast.stmt]:
    """What is evaluated to decide whether the check fails. `guard` decides if `block` runs."""
    for index, statement in enumerate(block):
        if _always_fails(statement):
            if guard:
                yield guard
            for earlier in block[:index]:
                yield from _ways_out(earlier)
        elif isinstance(statement, ast.Assert):
            yield _for_each_item(statement.test) or statement.test
        elif isinstance(statement, ast.Expr):
            if any(map(_is_fail_call, ast.walk(statement))):  # as in `ok or pytest.fail()`
                yield statement.value
        elif not isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
            blocks = _blocks(statement)
            for inner in blocks[1:] if _swallows_failures(statement) else blocks:
                yield from _tests(inner, _condition(statement) or guard)


def _swallows_failures(statement: ast.stmt) -> bool:
    """Whether an assertion in its body could be false, and the check go on as if it were true."""
    match statement:
        case ast.With(items=items):
            calls = [ast.unparse(each.context_expr) for each in items]
            return any("suppress(" in call and _ANY_FAILURE.search(call) for call in calls)
        case ast.Try(handlers=handlers):
            for handler in handlers:
                if handler.type is None or _ANY_FAILURE.search(ast.unparse(handler.type)):
                    ends = (ast.Raise, ast.Assert)
                    nodes = ast.walk(handler)
                    return not any(isinstance(n, ends) or _is_fail_call(n) for n in nodes)
    return False


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return own + [clause.body for clause in clauses]


def _condition(statement: ast.AST) -> ast.expr | ast.stmt | None:
    """What chooses among the statement's branches."""
    match statement:
        case ast.If(test=test) | ast.While(test=test) | ast.For(iter=test):
            return test
        case ast.Match(subject=subject):
            return subject
        case ast.Try(body=[first, *_]):
            return first
    return None


def _ways_out(statement: ast.stmt) -> Iterator[ast.expr | ast.stmt]:
    """The conditions under which a failure that follows is avoided, as in `if ok: return`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.stmt) and (condition := _condition(node)):
            inner = (each for block in _blocks(node) for each in block)
            if any(isinstance(each, _EXITS) for each in inner):
                yield condition


def _always_fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case ast.Raise(exc=ast.Call(func=error)) | ast.Raise(exc=ast.expr() as error):
            return ast.unparse(error).endswith(("AssertionError", "fail.Exception"))
        case ast.Expr(value=value):
            return _is_fail_call(value)
    return False


def _is_fail_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "fail"


def _for_each_item(test: ast.expr) -> ast.expr | None:
    """`all(...)` and `not any(...)` hold of no items at all, so only an item's test counts."""
    match test:
        case (
            ast.Call(func=ast.Name(id="all"), args=[items])
            | ast.UnaryOp(op=ast.Not(), operand=ast.Call(func=ast.Name(id="any"), args=[items]))
        ) if isinstance(items, ast.GeneratorExp | ast.ListComp) and not _is_settled(items.elt):
            return items.elt
    return None


def _is_settled(test: ast.expr) -> bool:
    """Whether it comes out the same whatever is measured, as `True` and `(x, "why")` do."""
    match test:
        case ast.Tuple(elts=[_, *_]) | ast.GeneratorExp() | ast.Lambda() | ast.JoinedStr():
            return True
        case ast.BoolOp(op=ast.Or(), values=values) if any(
            isinstance(each, ast.Constant) and each.value for each in values
        ):
            return True
    return not any(isinstance(node, ast.Name) for node in ast.walk(test))
