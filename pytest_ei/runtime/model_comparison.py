"""How another subject is related to a claim's own."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from pytest_ei.errors import NoSuchPartError, Unknown
from pytest_ei.runtime.study import Study

_ROWS_COMPARED = 8
_ROUNDING = torch.finfo(torch.bfloat16).eps


def require_another(own: Study, other: Study, *, same_architecture: bool | None) -> None:
    if own.model.is_source == other.model.is_source and _is_the_same(own, other):
        raise Unknown("this is the claim's own model", "list another")
    ours, theirs = _architecture(own), _architecture(other)
    if same_architecture is False and ours == theirs:
        raise Unknown(f"it has the claim's own architecture, {ours}", "list another")
    if same_architecture and ours != theirs:
        raise Unknown(f"it is a {theirs}, and the claim's model is a {ours}", "list another")


def require_a_copy(own: Study, other: Study) -> None:
    """A smaller network could lack the structure whether or not it was trained."""
    require_another(own, other, same_architecture=True)
    if _size(own) != _size(other):
        raise Unknown("it is not of the model's size", "list one that differs only in its weights")


def _size(study: Study) -> object:
    if study.model.is_source:
        return study.subject.width(_first_site(study))
    return [weight.shape for weight in _network(study).parameters()]


def _network(study: Study) -> Any:
    return study.subject.as_language_model().network


def _first_site(study: Study) -> str:
    return study.source_examples(study.items(), study.claim.target).tokeniser.site


def _architecture(study: Study) -> str:
    if study.model.is_source:
        return study.model.source.architecture
    return _network(study).config.model_type


def _is_the_same(own: Study, other: Study) -> bool:
    """By what each holds or computes, since a copy can have another name, class or hash."""
    if own.model.is_source:
        sample = _activations(own, _first_site(own))
        for site in (_first_site(other), _first_site(own)):
            with suppress(NoSuchPartError):
                if _are_close(sample, _activations(other, site)):
                    return True
        return False
    return _are_close(_logits(own), _logits(other)) or _differ_by_rounding(own, other)


def _differ_by_rounding(own: Study, other: Study) -> bool:
    ours, theirs = (_network(each).parameters() for each in (own, other))
    return _size(own) == _size(other) and all(
        _are_close(a.float().cpu(), b.float().cpu(), _ROUNDING)
        for a, b in zip(ours, theirs, strict=True)
    )


def _are_close(ours: Tensor, theirs: Tensor, share: float = 1e-4) -> bool:
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=share, atol=1e-5)


def _activations(study: Study, site: str) -> Tensor:
    source = study.source_subject
    keys = list(map(source.key, study.items().rows[:_ROWS_COMPARED]))
    return torch.cat(source.trajectories(keys, site))


def _logits(study: Study) -> Tensor:
    subject = study.subject.as_language_model()
    ids = torch.arange(1, 7, device=subject.device)[None] % subject.vocabulary
    return subject.logits(subject.observe(ids, [subject.final])[subject.final]).float().cpu()
