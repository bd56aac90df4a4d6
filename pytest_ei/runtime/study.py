"""One claim being judged, with all that its checks share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.registration.lock import Registration, registration
from pytest_ei.runtime.options import Options
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.located import Located
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items, load_items
from pytest_ei.spec.models.model import Model, listed_checkpoints, resolve_model

if TYPE_CHECKING:
    from pytest_ei.runtime.dictionaries.coder import Coder
    from pytest_ei.runtime.engine.trace import Traces
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.subjects.language_model import Subject
    from pytest_ei.spec.models.dictionary import Dictionary


class Study:
    """Nothing is loaded until a check asks for it, torch included."""

    def __init__(self, located: Located, options: Options | None = None) -> None:
        self.located, self.claim, self.paths = located, located.claim, located.paths
        self.options = options or Options()
        self._memo: dict[Hashable, Any] = {}

    @cached_property
    def model(self) -> Model:
        return resolve_model(self.claim.model, self.paths)

    @property
    def checkpoints(self) -> tuple[str, ...]:
        """Those that the model lists. A model that cannot be found is a finding of gate 2."""
        with suppress(ClaimError):
            return listed_checkpoints(self.claim.model, self.paths)
        return ()

    @cached_property
    def registration(self) -> Registration:
        return registration(self.located)

    @cached_property
    def subject(self) -> Subject:
        if self.model.is_source:
            from pytest_ei.runtime.subjects.activation_source import SourceSubject

            return SourceSubject(self.model.source, lambda: self.items().rows[0])
        from pytest_ei.runtime.subjects.loading import load_subject

        return load_subject(self.model, self.options)

    @property
    def is_loaded(self) -> bool:
        return "subject" in vars(self)

    @cached_property
    def traces(self) -> Traces:
        from pytest_ei.runtime.engine.trace import Traces

        return Traces(self.subject)

    @cached_property
    def setup(self) -> Setup:
        """The set-up as the claim states it."""
        from pytest_ei.runtime.setup import Setup
        from pytest_ei.runtime.source_setup import SourceSetup

        return (SourceSetup if self.model.is_source else Setup)(self, self.claim.target)

    def items(self, data: Data | None = None) -> Items:
        """All rows of `data`, or of the claim's own. Stored arrays need none."""
        data = data or self.claim.data
        if data is None and self.model.is_stored:
            data = Data(rows=range(self.model.source.source.count))
        if data is None:
            raise Unknown("the claim has no items", "add `data: {path: FILE}`")
        return self.once(("items", data), partial(load_items, data, self.paths, self.claim.data))

    def coder(self, dictionary: str | Dictionary) -> Coder:
        from pytest_ei.runtime.dictionaries.coder import load_coder

        load = partial(load_coder, dictionary, self.paths, self.subject, self.options)
        return self.once(("dictionary", dictionary), load)

    def of(self, claim: Claim) -> Study:
        """The study of another claim in the same place. Nothing of it is kept here."""
        return Study(replace(self.located, claim=claim), self.options)

    def variant(self, **changes: Any) -> Study:
        """The study of a changed claim. On the same model it shares the clean passes."""

        def make() -> Study:
            other = self.of(self.claim.but(**changes))
            if "model" not in changes:
                other.subject, other.traces = self.subject, self.traces
            return other

        return self.once(("variant", *changes.items()), make)

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]
