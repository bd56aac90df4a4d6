"""The entries that belong to one state of the inputs."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_ei.cache import store
from pytest_ei.cache.environment import environment
from pytest_ei.cache.inputs import Inputs
from pytest_ei.cache.tampering import require_untampered
from pytest_ei.cache.trained import find_trained
from pytest_ei.registration.fingerprint import digest, folder_digest

Describe = Callable[[Inputs], Any]


class CacheNamespace:
    """Raises `Uncacheable`, or what the inputs raise, if they cannot be keyed."""

    def __init__(self, describe: Describe) -> None:
        require_untampered()
        self._describe, self._inputs = describe, Inputs()
        # With no fallback for other objects, whose printed form may leave something out.
        self.key = digest(json.dumps([describe(self._inputs), environment()], sort_keys=True))

    @classmethod
    def open(cls, describe: Describe) -> CacheNamespace | None:
        # A fault in the inputs is for the check that meets it to report.
        with suppress(Exception):
            return cls(describe)
        return None

    def get(self, name: Any) -> bytes | None:
        if (entry := store.read(digest([self.key, name]))) is None:
            return None
        trained, _, payload = entry.partition(b"\n")
        return payload if json.loads(trained).items() <= self._trained().items() else None

    def put(self, name: Any, payload: bytes) -> None:
        """Keep it, unless an input was touched since the shelf was opened."""
        now = CacheNamespace.open(self._describe)
        if now and (now.key, now._inputs.stamps) == (self.key, self._inputs.stamps):
            trained = json.dumps(self._trained()).encode()
            store.write(digest([self.key, name]), b"\n".join([trained, payload]))

    def _trained(self) -> dict[str, str]:
        """Dictionaries are trained on first use, so an entry names those that it may have used."""
        folders = {name: find_trained(name) for name in self._inputs.trained}
        return {name: folder_digest(folder) for name, folder in folders.items() if folder}
