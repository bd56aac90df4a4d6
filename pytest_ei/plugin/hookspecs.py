"""Hooks by which a plugin or a conftest.py adds to what claims can name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_ei.record.entries import Record


@pytest.hookspec(historic=True)
def pytest_ei_checks() -> Iterable[type] | None:
    """Return subclasses of `ei.Evidence` or `ei.Prediction`. Claims name each by its `kind`."""


@pytest.hookspec(historic=True)
def pytest_ei_targets() -> Iterable[type] | None:
    """Return subclasses of `ei.Target`. Claims name each by its `kind`."""


@pytest.hookspec
def pytest_ei_record(config: pytest.Config, record: Record) -> None:
    """Called once when a run ends, with the whole record, which is not to be changed."""
