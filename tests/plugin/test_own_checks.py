"""An own check counts only if it asserts or measures something, under pytest and `ei.run` alike."""

import runpy
import sys
import textwrap

import numpy as np
import pytest
import scipy.stats

import pytest_ei as ei
from pytest_ei.plugin.assertion_watch import AssertionWatch

HEAD = """
import contextlib
import unittest
import numpy as np
import pytest
import torch
import pytest_ei as ei

claim = ei.Claim("A head does something", model="toy", target=ei.Heads("L0H0"), expect="draft")
one, nothing, scores = 1, [], np.linspace(1, 2, 30)

def helper(x):
    assert x > 0

def idle(x):
    return x

@torch.no_grad()
def decorated(x):
    assert x > 0
"""
BODIES = {
    "unknown": [
        "pass",
        '"""It holds."""',
        "idle(one) > 0",
        "assert True",
        "assert 1 + 1 == 2, idle(one)",
        "assert one > 5 or True",
        "for x in nothing:\n    assert x",
        "for x in nothing: assert x",
        "for x in nothing:\n    helper(x)",
        "assert all(x > 0 for x in nothing)",
        "assert not any([x > 0 for x in nothing])",
        "if one > 5:\n    assert one",
        "if one > 5: assert one",
        "if one:\n    return\nassert one",
        "def inner():\n    assert one",
        "for x in nothing:\n    if x:\n        pytest.fail('no')",
        "if False:\n    raise AssertionError",
        "try:\n    assert one > 5\nexcept Exception as error:\n    print(error)",
        "with contextlib.suppress(AssertionError):\n    assert one > 5",
        "torch.nn.MultiheadAttention(4, 2)",
        "ei.measured('score', scores[:19], at_least=0.5)",
        "ei.measured('score', nothing, at_least=0.5)",
        "ei.measured('score', scores, at_least=1.5)",
        "assert one\nei.measured('score', [*scores, np.nan], at_least=0.5)",
        "ei.measured('hits', [True] * 20, at_least=0.99)",
        "ei.measured('score', scores, at_least=0.5, design=ei.stats.Design([0, 1] * 15))",
        "ei.measured('m', ei.stats.mean([1, 1]), at_least=0, design=ei.stats.Design([0, 1]))",
    ],
    "pass": [
        "assert one",
        "assert (\n    one\n    > 0\n), 'why'",
        "for x in [one]: assert x",
        "if one: assert one",
        "assert all(x > 0 for x in scores)",
        "assert not any([x < 0 for x in scores])",
        "helper(one)",
        "decorated(one)",
        "np.testing.assert_allclose(one, 1)",
        "torch.testing.assert_close(one, 1)",
        "unittest.TestCase().assertEqual(one, 1)",
        "with pytest.raises(ZeroDivisionError):\n    one / 0",
        "if one > 5:\n    raise AssertionError('no')",
        "if one > 5:\n    print(one)\n    pytest.fail('no')",
        "if one:\n    pass\nelse:\n    assert False",
        "if one:\n    return\npytest.fail('no')",
        "for x in scores:\n    if x > 1.5:\n        break\nelse:\n    pytest.fail('no')",
        "try:\n    idle(one)\nexcept KeyError:\n    pytest.fail('no')",
        "try:\n    assert one\nexcept KeyError:\n    pass",
        "try:\n    assert one\nexcept AssertionError:\n    print(one)\n    raise",
        "one or pytest.fail('no')",
        "ei.measured('score', scores, at_least=1.2)",
        "ei.measured('score', torch.tensor(scores, requires_grad=True), at_most=2)",
        "ei.measured('m', ei.stats.mean(scores), at_least=1, design=ei.stats.Design(range(30)))",
    ],
    "fail": [
        "assert one > 5",
        "if one:\n    raise AssertionError",
        "ei.measured('score', scores, at_least=2)",
        "ei.measured('a', scores[:3], at_least=1)\nei.measured('b', scores, at_most=1)",
        "ei.measured('score', scores, at_least=1)\nassert one > 5",
    ],
    "crash": [
        "ei.measured('score', scores)",
        "ei.measured('score', 1.5, at_least=1)",
        "ei.measured('score', ei.stats.mean(scores), at_least=1)",
        "ei.measured('score', scores, at_least=1, design=ei.stats.Design(range(40)))",
    ],
}
CASES = {body: verdict for verdict, bodies in BODIES.items() for body in bodies}


def verdicts(checks):
    found = {}
    for number, body in enumerate(CASES):
        own = [c for c in checks if c["title"].partition(",")[0] == f"test_{number}"]
        status = ei.verdict.combine(check["status"] for check in own)
        found[body] = "crash" if not own or any(check["crashed"] for check in own) else status
    return found


@pytest.mark.slow
def test_only_what_is_asserted_or_measured_counts(project):
    file = project.path / "test_own.py"
    functions = (
        f"@claim.check('source')\ndef test_{number}():\n{textwrap.indent(body, '    ')}\n"
        for number, body in enumerate(CASES)
    )
    file.write_text("\n".join([HEAD, *functions]))
    alone = ei.run(runpy.run_path(str(file))["claim"]).record["claims"][0]
    for claim in (project.run().claim, alone):
        checks = claim["gates"]["source"]["checks"]
        assert verdicts(checks) == CASES
    unknown = (check for check in checks if check["status"] == "unknown" and not check["crashed"])
    assert all(check["next_step"] for check in unknown)


@pytest.mark.slow
def test_checks_that_assert_nothing_do_not_validate_a_claim(project):
    roles = ["family='a'", "family='b'", "negative=True", "rival='any word'"]
    checks = (f"@claim.check('evidence', {r})\ndef test_{n}(): pass\n" for n, r in enumerate(roles))
    project.module("".join(checks), register=False, evidence=None, rivals=["any word"])
    result = project.run()
    assert (result.claim["disposition"], result.ret) == ("hypothesis", 1)


def test_a_number_is_recorded_with_its_interval_and_bar(planted):
    claim = ei.Claim("A head does something", model=planted, target=ei.Heads("L0H0"))
    values = np.random.default_rng(0).normal(1, 1, 40)

    @claim.check("source")
    def test_size():
        design = ei.stats.Design(range(40), units=np.arange(40) // 4)
        ei.measured("size", values, at_most=2, design=design)

    found = ei.run(claim).checks("source")[-1]
    means = values.reshape(10, 4).mean(axis=1)
    assert (found.status, found.title) == ("pass", "test_size, size")
    assert found.estimate == pytest.approx(values.mean())
    assert found.interval == pytest.approx(
        scipy.stats.ttest_1samp(means, 0).confidence_interval(0.9)
    )
    stated = {"quantity": "size", "bar": 2, "side": "at_most"}
    assert found.details == stated | {"items": 40, "groups": 10}


def test_a_number_outside_an_own_check_is_an_error():
    with pytest.raises(ei.ClaimError, match="inside a function marked"):
        ei.measured("size", range(30), at_least=1)


def test_what_a_source_asserts_while_the_tool_runs_it_does_not_count():
    class Careful(ei.ActivationSource):
        def trajectory(self, rows, site):
            assert rows
            return np.ones((len(rows), 2, 3))

    claim = ei.Claim("c", model=ei.Model(Careful()), target=ei.Layer("state"), data=["a", "b"])

    @claim.check("source")
    def test_reads(activations):
        activations()

    found = ei.run(claim).checks("source")[-1]
    assert (found.status, found.crashed) == ("unknown", False)


def test_code_without_a_source_file_can_pass():
    scope = {}
    exec("def idle(x): return x\ndef check(x):\n    assert x > 0", scope)
    for name, asserts in (("idle", False), ("check", True)):
        with AssertionWatch() as watch:
            scope[name](1)
        assert watch.saw_assertion == asserts


def test_another_tracer_sees_the_same_events_and_stays():
    def helper(x):
        return x

    def check():
        x = helper(1)
        assert x
        helper(x)

    def traced(run):
        events, before = [], sys.gettrace()

        def tracer(frame, event, _):
            if frame.f_code in (check.__code__, helper.__code__):
                events.append((event, frame.f_lineno))
            return tracer

        sys.settrace(tracer)
        try:
            run()
            return events, sys.gettrace() is tracer
        finally:
            sys.settrace(before)

    def watched():
        with watch:
            check()

    watch = AssertionWatch()
    assert traced(watched) == traced(check)
    assert watch.saw_assertion
