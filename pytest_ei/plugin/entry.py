"""The entry point. It loads the rest only on meeting a claim, so other test runs pay nothing."""

from __future__ import annotations

import inspect
import re
import sys
from argparse import ArgumentTypeError
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_ei.distributed import MOST_SHARDS
from pytest_ei.errors import ClaimError
from pytest_ei.plugin import hookspecs
from pytest_ei.plugin.claim_files import holds_a_claim, holds_a_suite, is_claim_file, is_suite_file
from pytest_ei.plugin.fixtures import ei_setup, offer_fixtures, reclaim_fixtures
from pytest_ei.plugin.handover import Handover
from pytest_ei.plugin.history import History
from pytest_ei.plugin.junit import Statuses
from pytest_ei.plugin.recorder import Recorder

__all__ = ["ei_setup"]

_CHOSE_DIST = pytest.StashKey[bool]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    offer_fixtures(pluginmanager)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ei", "interpretability claims").addoption
    add("--ei-json", metavar="FILE", help="write the record of all claims to FILE")
    add("--ei-update", action="store_true", help="record the labels' baselines anew")
    add(
        "--ei-model",
        action="append",
        metavar="NAME=SOURCE[@REVISION]",
        help="judge the claims and suites that name this model on other weights",
    )
    add("--ei-refit", action="store_true", help="with --ei-model: find targets and probes afresh")
    add("--ei-fast", action="store_true", help="a quick look, not for publishing")
    add("--ei-no-cache", action="store_true", help="neither read nor write the cache")
    add("--ei-device", metavar="DEVICE", help="default: a GPU if there is one")
    add(
        "--ei-batch-size", type=_positive, metavar="N", help="prompts in a pass; default: by length"
    )
    add(
        "--ei-html", metavar="FILE", help="write the report to FILE, as one page that works offline"
    )
    add(
        "--ei-markdown",
        metavar="FILE",
        help="append a summary to FILE, such as $GITHUB_STEP_SUMMARY",
    )
    add(
        "--ei-runs",
        metavar="FOLDER",
        help="keep the run's evidence and provenance in a new folder in FOLDER",
    )
    add("--ei-shard", type=_shard, metavar="I/N", help="run share I of N; `ei merge` joins them")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"give a whole number above 0, not `{text}`")
    return int(text)


def _shard(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise ArgumentTypeError(
            f"write I/N, such as 1/4, with I from 1 to N and N at most {MOST_SHARDS}; not {text!r}"
        )
    return text


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    # Noted before xdist fills in its default.
    config.stash[_CHOSE_DIST] = getattr(config.option, "dist", "no") != "no"
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    """The order matters: pytest calls the hooks of a later plugin first."""
    register, option = config.pluginmanager.register, config.option
    is_worker = hasattr(config, "workerinput")
    if option.ei_model:
        from pytest_ei.plugin.overriding import Overriding

        register(Overriding(config), "ei-overriding")
    elif option.ei_refit:
        raise pytest.UsageError("--ei-refit is for other weights; add --ei-model NAME=SOURCE")
    if option.ei_shard:
        from pytest_ei.plugin.sharding import Sharding

        register(Sharding(config), "ei-sharding")
    wants_views = option.ei_html or option.ei_markdown or option.ei_runs
    if wants_views and not (is_worker or option.collectonly):
        from pytest_ei.plugin.outputs import Outputs

        try:
            register(Outputs(config), "ei-outputs")
        except ClaimError as error:
            raise pytest.UsageError(str(error)) from None
    if config.getoption("xmlpath", None) and not is_worker:
        register(Statuses(fast=option.ei_fast), "ei-junit")
    register(History(config), "ei-history")
    if is_worker:
        register(Handover(), "ei-handover")
    else:
        register(Recorder(config), "ei-recorder")
    for hook in (config.hook.pytest_ei_checks, config.hook.pytest_ei_targets):
        hook.call_historic(result_callback=_add_kinds)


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
