"""Fixtures for the author's own checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_ei.runtime.setup import Setup


@pytest.fixture
def ei_setup(request: pytest.FixtureRequest) -> Iterator[Setup]:
    """The claim's set-up: its `items`, `prompts`, `parts` and `subject`."""
    from pytest_ei.cache.tampering import lent_out
    from pytest_ei.plugin.judging import Judging

    with lent_out():
        yield Judging.of(request.config).study(request.node).setup


@pytest.fixture
def activations(ei_setup: Setup) -> Callable[..., Any]:
    """`activations(prompts=None, site=None, at=None)`: the target's, as [items, width]."""
    from pytest_ei.runtime import lending

    return partial(lending.activations, ei_setup)


@pytest.fixture
def model(request: pytest.FixtureRequest, ei_setup: Setup) -> Iterator[Any]:
    """The claim's model as a TransformerBridge. What the test does to it ends with the test."""
    from pytest_ei.plugin.judging import Judging
    from pytest_ei.runtime.lending import lent

    with lent(ei_setup.subject) as bridge:
        yield bridge
    Judging.of(request.config).forget_study()


@pytest.fixture
def load_model(request: pytest.FixtureRequest) -> Iterator[Callable[[Any], Any]]:
    """`load_model("gpt2")`: any model as a TransformerBridge, in any test."""
    from pytest_ei.plugin.judging import Judging
    from pytest_ei.runtime.lending import lend_model
    from pytest_ei.spec.paths import Paths

    judging, paths = Judging.of(request.config), Paths(request.path.parent, request.config.rootpath)
    with ExitStack() as stack:
        yield partial(lend_model, stack, paths, judging.options)
    judging.forget_study()
