"""The cache's entries for one state of the inputs."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pytest_ei.cache import isolation, store
from pytest_ei.cache.environment import environment
from pytest_ei.cache.isolation import Uncacheable
from pytest_ei.cache.key import KeyBuilder
from pytest_ei.cache.trained import find_trained
from pytest_ei.files.digests import digest
from pytest_ei.registration.weights import folder_digest

Describe = Callable[[KeyBuilder], Any]
# The key under which a study holds the namespace of its model's activations.
ACTIVATIONS = "activations on disk"


class CacheNamespace:
    """The entries whose key is the hash of what `describe` gives, and of the environment.

    The gates open one for a claim and one for its model's activations, and a label suite opens one
    for itself. Making one raises `Uncacheable`, or what the inputs raise, if they have no key.
    """

    def __init__(self, describe: Describe) -> None:
        if reason := isolation.interference():
            raise Uncacheable(reason)
        self._describe, self._builder = describe, KeyBuilder()
        # Plain JSON only, as another object's printed form may leave something out.
        self.key = digest(json.dumps([describe(self._builder), environment()], sort_keys=True))

    @classmethod
    def open(cls, describe: Describe) -> CacheNamespace | None:
        """None if there is no key. A fault in the inputs is for the check that meets it to tell."""
        with suppress(Exception):
            return cls(describe)
        return None

    def get_or_compute(
        self, name: str, compute: Callable[[], Any], is_final: Callable[[Any], bool] = bool
    ) -> Any:
        """`compute` gives strict JSON. What is not final, such as a crash, is not kept."""
        if (payload := self.get(name)) is None:
            isolation.unload_stale_models()
            payload = json.dumps(result := compute(), allow_nan=False).encode()
            if is_final(result) and not isolation.are_models_stale():
                self.put(name, payload)
        return json.loads(payload)

    def get(self, name: Any) -> bytes | None:
        if (entry := store.read(digest([self.key, name]))) is None:
            return None
        trained, _, payload = entry.partition(b"\n")
        return payload if json.loads(trained).items() <= self._trained().items() else None

    def put(self, name: Any, payload: bytes) -> None:
        """Keep it, unless an input was touched since this was opened."""
        now = CacheNamespace.open(self._describe)
        if now and (now.key, now._builder.stamps) == (self.key, self._builder.stamps):
            trained = json.dumps(self._trained()).encode()
            store.write(digest([self.key, name]), b"\n".join([trained, payload]))

    def _trained(self) -> dict[str, str]:
        """Dictionaries are trained on first use, so an entry names those that it may have used."""
        folders = {name: find_trained(name) for name in self._builder.trained}
        return {name: folder_digest(folder) for name, folder in folders.items() if folder}
