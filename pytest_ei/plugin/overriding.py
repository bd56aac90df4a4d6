"""A run with `--ei-model`: the weights that stand in for each pinned model."""

from __future__ import annotations

from collections.abc import Generator
from functools import cached_property
from typing import Any

import pytest

from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.registration.weights import weights_digest
from pytest_ei.spec.models.model import Model
from pytest_ei.spec.models.override import Override, Overrides


class Overriding:
    """The plugin behind `--ei-model`, in the controller and in each worker."""

    def __init__(self, config: pytest.Config) -> None:
        if config.option.ei_update:
            raise pytest.UsageError(
                "--ei-update cannot go with --ei-model: a baseline is that of the pinned model"
            )
        self.config = config

    @cached_property
    def overrides(self) -> Overrides:
        config = self.config
        paths = Paths(config.invocation_params.dir, config.rootpath)
        return Overrides(config.option.ei_model, paths, refit=config.option.ei_refit)

    def pytest_sessionstart(self) -> None:
        """After an earlier run's record is withdrawn, and before any worker starts."""
        try:
            _ = self.overrides
        except ClaimError as error:
            raise pytest.UsageError(f"--ei-model: {error}") from None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, Any]:
        """As an error of collection, which xdist's workers and shards can report too."""
        try:
            self.overrides.require_all_used()
        except ClaimError as error:
            report = pytest.CollectReport("--ei-model", "failed", str(error), None)
            self.config.hook.pytest_collectreport(report=report)
            items.clear()
        return (yield)

    @property
    def settings(self) -> dict[str, Any]:
        """What all shards of a run must agree on. A folder may lie elsewhere on each machine."""
        weights = sorted(self.overrides.by_name.items())
        named = (f"{name}={weights_digest(each.model)[:12]}" for name, each in weights)
        return {"--ei-model": " ".join(named), "--ei-refit": self.config.option.ei_refit}


def override_of(config: pytest.Config, model: str | Model, paths: Paths) -> Override | None:
    plugin: Any = config.pluginmanager.get_plugin("ei-overriding")
    return plugin.overrides.of(model, paths) if plugin else None
