"""Fixtures for the author's own checks.

`model`, `activations` and `load_model` are names that another plugin may use too. Its fixture then
serves every test but a claim's own checks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_ei.files.paths import Paths
    from pytest_ei.runtime.options import Options
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study
    from pytest_ei.spec.claims.located import Located
    from pytest_ei.spec.models.override import Override


@pytest.fixture
def ei_setup(request: pytest.FixtureRequest) -> Iterator[Setup]:
    """The claim's set-up: its `items`, `prompts`, `parts` and `subject`."""
    from pytest_ei.plugin.judging import Judging

    judging = Judging.of(request.config)
    with sandboxed_setup(judging.study(request.node)) as setup:
        yield setup
    judging.forget_study()


@contextmanager
def sandboxed_setup(study: Study) -> Iterator[Setup]:
    """The set-up reaches the model, so what is done through it ends with the test too."""
    from pytest_ei.cache.isolation import models_exposed
    from pytest_ei.runtime.model_sandbox import sandboxed
    from pytest_ei.runtime.setup import Setup

    with (
        models_exposed() if study.model.is_source else sandboxed(study.subject.as_language_model())
    ):
        yield Setup.of(study)


def activations(ei_setup: Setup) -> Callable[..., Any]:
    """`activations(prompts=None, site=None, at=None)`: the target's, as [items, width]."""
    from pytest_ei.runtime import model_sandbox

    return partial(model_sandbox.activations, ei_setup)


def model(ei_setup: Setup) -> Any:
    """The claim's model as a TransformerBridge. What the test does to it ends with the test."""
    return ei_setup.language_model.bridge


def load_model(request: pytest.FixtureRequest) -> Iterator[Callable[[Any], Any]]:
    """`load_model("gpt2")`: any model as a TransformerBridge, in any test."""
    from pytest_ei.files.paths import Paths
    from pytest_ei.plugin.judging import Judging
    from pytest_ei.plugin.overriding import override_of

    judging, paths = Judging.of(request.config), Paths(request.path.parent, request.config.rootpath)
    with ExitStack() as stack:
        stand_in = partial(override_of, request.config, paths=paths)
        yield partial(load_judged, stack, paths, judging.options, judging.claims.values(), stand_in)
    judging.forget_study()


def load_judged(
    stack: ExitStack,
    paths: Paths,
    options: Options,
    claims: Iterable[Located],
    override_of: Callable[[Any], Override | None],
    model: Any,
) -> Any:
    """A check that loads the pinned model, by any name, must meet the weights that are judged."""
    from pytest_ei.registration.weights import weights_digest
    from pytest_ei.runtime.model_sandbox import load_sandboxed
    from pytest_ei.runtime.subjects.stand_in import judged_model
    from pytest_ei.spec.models.model import Model, resolve_model

    def weights(model: str | Model, paths: Paths) -> str:
        return weights_digest(resolve_model(model, paths))

    named = model if isinstance(model, str) else Model.parse(model)
    of_the_same_weights = (
        each.override
        for each in claims
        if each.override and weights(each.claim.model, each.paths) == weights(named, paths)
    )
    if override := override_of(named) or next(of_the_same_weights, None):
        named = judged_model(resolve_model(named, paths), override)
    return load_sandboxed(stack, paths, options, named)


_FIXTURES = {each.__name__: each for each in (activations, load_model, model)}
_PLUGIN = "ei-fixtures"
_RECLAIMED = pytest.StashKey[bool]()


def offer_fixtures(plugins: pytest.PytestPluginManager) -> None:
    """Of two plugins' fixtures pytest takes the later one's, so ours leave out the names in use."""
    holder = ModuleType(_PLUGIN)
    for name in _FIXTURES.keys() - _names_in_use(plugins):
        setattr(holder, name, pytest.fixture(_FIXTURES[name]))
    plugins.register(holder, _PLUGIN)


def reclaim_fixtures(collector: pytest.Collector) -> None:
    """Give the names back to the own checks in a module or class."""
    if _RECLAIMED in collector.stash:
        return
    collector.stash[_RECLAIMED] = True
    for name in _FIXTURES.keys() & _names_in_use(collector.config.pluginmanager):
        pytest.register_fixture(name=f"_ei_{name}", func=_FIXTURES[name], node=collector)
        pytest.register_fixture(name=name, func=_ours_or_theirs, node=collector)


def _ours_or_theirs(request: pytest.FixtureRequest) -> Any:
    name = str(request.fixturename)
    is_own_check = hasattr(request.function, "ei_claims")
    return request.getfixturevalue(f"_ei_{name}" if is_own_check else name)


def _names_in_use(plugins: pytest.PytestPluginManager) -> set[str]:
    """Of other plugins' fixtures. A conftest.py overrides ours as it would any other."""
    return {
        value.name
        for name, plugin in plugins.list_name_plugin()
        if name != _PLUGIN and not name.endswith("conftest.py")
        for holder in (plugin, *type(plugin).__mro__)
        for value in getattr(holder, "__dict__", {}).values()
        if type(value) is type(ei_setup)
    }
