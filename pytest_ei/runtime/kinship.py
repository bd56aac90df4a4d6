"""How another subject is related to a claim's own."""

from __future__ import annotations

import torch

from pytest_ei.errors import Unknown
from pytest_ei.runtime.source_setup import SourceSetup
from pytest_ei.runtime.study import Study

_ROWS_COMPARED = 8


def require_another(own: Study, other: Study, *, same_architecture: bool | None) -> None:
    if own.model.is_source == other.model.is_source and _computes_alike(own, other):
        raise Unknown("this is the claim's own model", "list another")
    ours, theirs = _architecture(own), _architecture(other)
    if same_architecture is False and ours == theirs:
        raise Unknown(f"it has the claim's own architecture, {ours}", "list another")
    if same_architecture and ours != theirs:
        raise Unknown(f"it is a {theirs}, and the claim's model is a {ours}", "list another")


def _architecture(study: Study) -> str:
    if study.model.is_source:
        return study.model.source.architecture
    return study.subject.network.config.model_type


def _computes_alike(own: Study, other: Study) -> bool:
    """By what each computes, since a copy can have another name, class or hash."""
    ours, theirs = (_sample(each) for each in (own, other))
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def _sample(study: Study) -> torch.Tensor:
    if isinstance(setup := study.setup, SourceSetup):
        keys = list(map(setup.subject.key, study.items().rows[:_ROWS_COMPARED]))
        return torch.cat(setup.subject.trajectories(keys, setup.site))
    subject = study.subject
    ids = torch.arange(1, 7, device=subject.device)[None] % subject.vocabulary
    return subject.logits(subject.observe(ids, [subject.final])[subject.final]).cpu()
