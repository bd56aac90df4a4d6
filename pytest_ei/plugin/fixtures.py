"""Fixtures for the author's own checks. `fixture_names` registers those with common names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study


@pytest.fixture
def ei_setup(request: pytest.FixtureRequest) -> Iterator[Setup]:
    """The claim's set-up: its `items`, `prompts`, `parts` and `subject`."""
    from pytest_ei.plugin.judging import Judging

    judging = Judging.of(request.config)
    with borrowed(judging.study(request.node)) as setup:
        yield setup
    judging.forget_study()


@contextmanager
def borrowed(study: Study) -> Iterator[Setup]:
    """The set-up reaches the model, so what is done through it ends with the test too."""
    from pytest_ei.cache.tampering import lent_out
    from pytest_ei.runtime.model_sandbox import lent

    with lent_out() if study.model.is_source else lent(study.subject):
        yield study.setup


def activations(ei_setup: Setup) -> Callable[..., Any]:
    """`activations(prompts=None, site=None, at=None)`: the target's, as [items, width]."""
    from pytest_ei.runtime import model_sandbox

    return partial(model_sandbox.activations, ei_setup)


def model(ei_setup: Setup) -> Any:
    """The claim's model as a TransformerBridge. What the test does to it ends with the test."""
    return ei_setup.subject.bridge


def load_model(request: pytest.FixtureRequest) -> Iterator[Callable[[Any], Any]]:
    """`load_model("gpt2")`: any model as a TransformerBridge, in any test."""
    from pytest_ei.files.paths import Paths
    from pytest_ei.plugin.judging import Judging
    from pytest_ei.runtime.model_sandbox import lend_model

    judging, paths = Judging.of(request.config), Paths(request.path.parent, request.config.rootpath)
    with ExitStack() as stack:
        yield partial(lend_model, stack, paths, judging.options)
    judging.forget_study()
