"""A label suite with the place that it was found in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_ei.files.paths import Paths
from pytest_ei.spec.labels.listing import Label, Origin
from pytest_ei.spec.labels.suite import Suite


@dataclass(frozen=True)
class LocatedSuite:
    """A suite, its file and all its labels. The plugin collects it, and `SuiteRun` runs it."""

    suite: Suite
    file: Path
    paths: Paths
    labels: Sequence[Label]
    origin: Origin = field(default_factory=Origin)
