"""The entry point. It loads the rest only on meeting a claim, so other test runs pay nothing."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from pytest_ei.plugin import hookspecs
from pytest_ei.plugin.filenames import is_claim_file, is_suite_file
from pytest_ei.plugin.fixtures import activations, ei_setup, load_model, model
from pytest_ei.plugin.recorder import Recorder

__all__ = ["activations", "ei_setup", "load_model", "model"]

pytest_plugins = ["pytest_ei.plugin.junit", "pytest_ei.plugin.outputs", "pytest_ei.plugin.sharding"]
_CHOSE_DIST = pytest.StashKey[bool]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ei", "interpretability claims")
    group.addoption("--ei-json", metavar="FILE", help="write the record of all claims to FILE")
    group.addoption("--ei-update", action="store_true", help="record the labels' baselines anew")
    group.addoption("--ei-fast", action="store_true", help="a quick look, not for publishing")
    group.addoption("--ei-no-cache", action="store_true", help="neither read nor write the cache")
    group.addoption("--ei-device", metavar="DEVICE", help="default: a GPU if there is one")
    group.addoption(
        "--ei-batch-size", type=_positive, metavar="N", help="prompts in a pass; default: by length"
    )


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # Noted before xdist fills in its default.
    config.stash[_CHOSE_DIST] = getattr(config.option, "dist", "no") != "no"
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    for hook in (config.hook.pytest_ei_checks, config.hook.pytest_ei_targets):
        hook.call_historic(result_callback=_add_kinds)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config), "ei-recorder")


def _add_kinds(kinds: Iterable[type]) -> None:
    from pytest_ei.plugin.collection import add_kind

    for kind in kinds:
        add_kind(kind)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if is_suite_file(file_path.name):
        from pytest_ei.plugin.suites import SuiteFile

        return SuiteFile.from_parent(parent, path=file_path)
    if not is_claim_file(file_path.name):
        return None
    from pytest_ei.plugin.collection import ClaimFile

    return ClaimFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> Generator[None, Any, Any]:
    made = yield
    if "pytest_ei.spec.claim" not in sys.modules:
        return made
    from pytest_ei.plugin import collection

    if inspect.isfunction(obj):
        collection.link_own_checks(obj, made)
        return made
    return collection.claims_in(collector, name, obj) or made


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> Any:
    if config.stash.get(_CHOSE_DIST, True):
        return None
    from pytest_ei.plugin.scheduling import ByClaim

    return ByClaim(config, log)
