"""Other weights on which a claim or suite is judged, while its files stay as they are."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_ei.spec.models.model import Model


@dataclass(frozen=True)
class Override:
    """What stands in for a pinned model during one run."""

    model: Model  # resolved
    refit: bool = False  # what was fitted or found on the pinned model is found afresh

    def instead_of(self, pinned: Model) -> Model:
        """It is run as the pin says, but for what it states itself."""
        own = {"source", "revision", "tokenizer", "allow_pickle", *self.model.model_fields_set}
        return pinned.but(**{key: getattr(self.model, key) for key in own})
