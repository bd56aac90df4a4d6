"""`model`, `activations` and `load_model` are names that another plugin may use too.

Its fixture then serves every test but a claim's own checks.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import pytest

from pytest_ei.plugin.fixtures import activations, ei_setup, load_model, model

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
