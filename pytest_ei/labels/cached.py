"""A suite's entries, from the cache where nothing that decides the comparison has changed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from pytest_ei.cache.isolation import models_exposed
from pytest_ei.cache.key import KeyBuilder
from pytest_ei.cache.namespace import CacheNamespace
from pytest_ei.record.entries import LabelResult
from pytest_ei.runtime.options import Options
from pytest_ei.spec.labels.baseline import baseline_path
from pytest_ei.spec.labels.listing import Label, LocatedSuite
from pytest_ei.verdict import strict_json


def judged_labels(
    located: LocatedSuite, chosen: Sequence[Label], options: Options, *, update: bool
) -> list[LabelResult]:
    def compute() -> list[LabelResult]:
        from pytest_ei.labels.suite_run import SuiteRun

        run = SuiteRun(located, chosen, options)
        return strict_json(run.update() if update else run.compare())

    describe = partial(_describe, located, chosen, options)
    namespace = CacheNamespace.open(describe) if options.cache and not update else None
    if namespace is None:
        with models_exposed():
            return compute()
    return namespace.get_or_compute("labels", compute)


def _describe(
    located: LocatedSuite, chosen: Sequence[Label], options: Options, key: KeyBuilder
) -> list[Any]:
    return [
        key.spec(located.suite, located.paths),
        key.file(baseline_path(located.file)),
        # As they were collected, which may have been before their file last changed.
        [list(map(vars, labels)) for labels in (located.labels, chosen)],
        vars(located.origin),
        key.code_around(None, located.paths),
        key.options(options),
        key.override(located.override, located.paths),
    ]
