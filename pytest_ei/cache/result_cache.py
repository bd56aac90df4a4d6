"""Takes a result from the cache, or computes it on models that no one else has touched."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from pytest_ei.cache.namespace import CacheNamespace
from pytest_ei.cache.tampering import LOANS, Uncacheable, require_untampered
from pytest_ei.runtime.options import Options

# The key under which a study remembers its shelf of activations.
ACTIVATIONS = "activations on disk"


def deciding(options: Options) -> dict[str, Any]:
    """The options that can change a result, if only by rounding."""
    names = {each.name for each in fields(options)} - {"progress", "cache"}
    return {name: repr(getattr(options, name)) for name in names}


def is_untampered() -> bool:
    try:
        require_untampered()
    except Uncacheable:
        return False
    return True


def reused(
    shelf: CacheNamespace,
    name: str,
    compute: Callable[[], Any],
    is_final: Callable[[Any], bool] = bool,
) -> Any:
    """`compute` gives strict JSON. What is not final, such as a crash, is not kept."""
    if (payload := shelf.get(name)) is None:
        forget_lent_models()
        payload = json.dumps(result := compute(), allow_nan=False).encode()
        if is_final(result) and LOANS.ended == LOANS.ended_before_loading:
            shelf.put(name, payload)
    return json.loads(payload)


def forget_lent_models() -> None:
    if LOANS.open or LOANS.ended != LOANS.ended_before_loading:
        LOANS.ended_before_loading = LOANS.ended
        # Nothing is loaded where these are not imported, and importing them takes seconds.
        if loading := sys.modules.get("pytest_ei.runtime.subjects.loading"):
            loading.forget_models()
        if dictionaries := sys.modules.get("pytest_ei.runtime.dictionaries.coder"):
            dictionaries.forget_dictionaries()
