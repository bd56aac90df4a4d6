"""The entry point. It loads the rest only on meeting a claim, so other test runs pay nothing."""

from __future__ import annotations

import inspect
import sys
from argparse import ArgumentTypeError
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_ei.plugin import hookspecs
from pytest_ei.plugin.claim_files import holds_a_claim, holds_a_suite, is_claim_file, is_suite_file
from pytest_ei.plugin.fixtures import ei_setup, offer_fixtures, reclaim_fixtures
from pytest_ei.plugin.handover import Handover
from pytest_ei.plugin.recorder import Recorder

__all__ = ["ei_setup"]

pytest_plugins = [
    "pytest_ei.plugin.history",
    "pytest_ei.plugin.junit",
    "pytest_ei.plugin.outputs",
    "pytest_ei.plugin.sharding",
]
_CHOSE_DIST = pytest.StashKey[bool]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    offer_fixtures(pluginmanager)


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
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"give a whole number above 0, not `{text}`")
    return int(text)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # Noted before xdist fills in its default.
    config.stash[_CHOSE_DIST] = getattr(config.option, "dist", "no") != "no"
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    for hook in (config.hook.pytest_ei_checks, config.hook.pytest_ei_targets):
        hook.call_historic(result_callback=_add_kinds)
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(Handover(), "ei-handover")
    else:
        config.pluginmanager.register(Recorder(config), "ei-recorder")


def _add_kinds(kinds: Iterable[type]) -> None:
    from pytest_ei.plugin.collection import add_kind

    for kind in kinds:
        add_kind(kind)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_suite = is_suite_file(file_path.name)
    if not (is_suite or is_claim_file(file_path.name)):
        return None
    is_ours = holds_a_suite if is_suite else holds_a_claim
    if not (parent.session.isinitpath(file_path) or is_ours(file_path)):
        return None
    if is_suite:
        from pytest_ei.plugin.suites import SuiteFile

        return SuiteFile.from_parent(parent, path=file_path)
    from pytest_ei.plugin.collection import ClaimFile

    return ClaimFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> Generator[None, Any, Any]:
    if inspect.isfunction(obj) and hasattr(obj, "ei_claims"):
        reclaim_fixtures(collector)
    made = yield
    if "pytest_ei.spec.claims.claim" not in sys.modules:
        return made
    from pytest_ei.plugin import collection

    if inspect.isfunction(obj):
        collection.link_own_checks(obj, made)
        return made
    return collection.claims_in(collector, name, obj) or made


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node: Any, ids: Sequence[str]) -> None:
    if not node.config.stash.get(_CHOSE_DIST, True):
        from pytest_ei.plugin.scheduling import group_claims

        group_claims(node.config.pluginmanager.get_plugin("dsession"), ids)
