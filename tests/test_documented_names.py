"""Whatever the manual shows by name exists, and extensions written for a release still run."""

import argparse
import pkgutil
import re

import pytest
import toys
import yaml
from doc_pages import ROOT

import pytest_ei as ei
from pytest_ei.cli.main import command_line

# Not the changelog, which also names what is gone.
FILES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("docs/workflows/*")]
HOOK = r"\bpytest_ei_\w+"
JUNIT_PROPERTIES = {"ei_status", "ei_fast"}
OTHER_TOOLS_FLAGS = {"--api-key"}


@pytest.fixture(scope="module")
def manual():
    return "\n\n".join(file.read_text() for file in sorted(FILES))


def shown(pattern, text):
    found = set(re.findall(pattern, text))
    assert found, f"nothing in the manual matches {pattern}"
    return found


def resolves(name):
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return False
    return True


def subcommands(parser):
    groups = [each for each in parser._actions if isinstance(each, argparse._SubParsersAction)]
    return groups[0].choices if groups else {}


def flags(parser):
    """Its own, and those of its subcommands."""
    return set(parser._option_string_actions).union(*map(flags, subcommands(parser).values()))


def pytest_options(config):
    return set(config._parser.optparser._option_string_actions)


def test_each_python_name_exists(manual):
    names = {
        f"pytest_ei.{name}" for name in shown(r"(?<![\w-])ei\.(?!lock)(\w+(?:\.\w+)*)", manual)
    }
    names |= shown(r"\bpytest_ei(?:\.\w+)+", manual)
    for module, imported in shown(r"from (pytest_ei[\w.]*) import (\w+(?:, \w+)*)", manual):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    for sentence, module in [
        (r"(?s)has a class of its name(.*?)`\.\s", "pytest_ei"),
        (r"(?s)`ei.stats` has (.*?)`\.\s", "pytest_ei.stats"),
    ]:
        (listed,) = shown(sentence, manual)
        names |= {f"{module}.{name}" for name in shown(r"(?<=\s)`(\w+)(?:`|$)", listed)}
    assert sorted(name for name in names if not resolves(name)) == []


def test_each_source_file_exists(manual):
    paths = shown(r"\b(?:pytest_ei|tests)/[\w/]*(?:\.py)?", manual)
    assert sorted(path for path in paths if not (ROOT / path).exists()) == []


def test_each_pytest_option_exists(manual, pytestconfig):
    assert shown(r"--ei-[a-z][a-z-]*", manual) - pytest_options(pytestconfig) == set()


def test_each_command_exists_and_takes_the_flags_shown_with_it(manual):
    commands, missing = subcommands(command_line()), set()
    examples = shown(r"(?m)(?:`|^ *|run: )ei ([a-z][\w-]*)([^`#\n]*)", manual.replace("\\\n", ""))
    for name, rest in examples:
        if name not in commands:
            missing.add(name)
            continue
        own = rest.partition("-- ")[0]  # what follows goes to pytest
        unknown = set(re.findall(r"(?<= )--?[a-z][\w-]*", own)) - flags(commands[name])
        if actions := subcommands(commands[name]):
            unknown |= set(re.findall(r"^ ([a-z]+)", own)) - set(actions)
        missing |= {f"{name} {each}" for each in unknown}
    assert missing == set()


def test_each_flag_that_is_shown_alone_exists(manual, pytestconfig):
    known = flags(command_line()) | pytest_options(pytestconfig) | OTHER_TOOLS_FLAGS
    assert shown(r"`(--[a-z][a-z-]*)", manual) - known == set()


def test_each_hook_exists(manual, pytestconfig):
    hooks = {name: getattr(pytestconfig.hook, name, None) for name in shown(HOOK, manual)}
    assert [name for name, hook in hooks.items() if not (hook and hook.has_spec())] == []


def test_each_fixture_and_ini_key_exists(manual, request):
    (table,) = shown(r"(?s)\| Fixture \|.*?\n\n", manual)
    names = shown(r"(?m)^\| `(\w+)", table) | shown(r"\bei_[a-z_]+", manual)
    names -= JUNIT_PROPERTIES | set(request.config._parser._inidict)
    fixtures = request._fixturemanager
    assert [name for name in names if not fixtures.getfixturedefs(name, request.node)] == []


# As the manual of the release 801704e has it, so never change it.
RELEASED_EXAMPLE = """
import pytest_ei as ei


class FirstHead(ei.Target):
    kind = "first_head"  # target: {first_head: 3}
    first_head: int

    def parts(self, anatomy):
        return [anatomy.heads(self.first_head, [0])]


class Activity(ei.Evidence):
    kind, family = "activity", "size"  # evidence: [{activity: {at_least: 2}}]

    def measure(self, setup):
        from pytest_ei.runtime import features

        return ei.Measurement.of(setup, features.activity(setup), setup.design)


def pytest_ei_targets():
    return [FirstHead]


def pytest_ei_checks():
    return [Activity]
"""


class Remove(ei.Prediction):
    """Written after that release's `ablate.py`, to which its manual points."""

    kind = "remove"
    positional = "how"

    how: str = "mean"

    @property
    def title(self):
        return f"remove ({self.how})"

    @property
    def uses_counterfactual(self):
        return self.how != "zero"

    def intervene(self, setup):
        from pytest_ei.runtime import metrics, moves

        return metrics.effect_of(setup, setup.prompts, moves.ablation(setup, self.how))


@pytest.mark.slow
def test_the_released_example_of_an_extension_judges_a_claim(project):
    project.pytester.makeconftest(RELEASED_EXAMPLE)
    keys = project.keys(target={"first_head": 0}, evidence={"activity": {"at_least": 0.5}})
    (project.path / "a.claim.yaml").write_text(yaml.safe_dump(keys))
    result = project.run("-k", "evidence", apart=True)
    assert result.claim["gates"]["evidence"]["checks"][0]["status"] == "pass"


@pytest.mark.parametrize("how", ["zero", "mean", "resample"])
def test_a_prediction_written_for_the_release_measures_what_ablate_does(planted, how):
    predicts = [kind(how, drops=1, controls=19) for kind in (Remove, ei.Ablate)]
    claim = ei.Claim(**toys.true_claim(planted, predicts=predicts, evidence=[], across={}))
    theirs, ours, *_ = ei.run(claim).checks("intervention")
    assert (theirs.status, theirs.title) == ("pass", f"remove ({how})")
    assert theirs.values == pytest.approx(ours.values, abs=1e-5)
