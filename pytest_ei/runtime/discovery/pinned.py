"""Keeps what was fitted or found on the pinned model, while a claim is judged on other weights."""

from __future__ import annotations

from dataclasses import replace

from pytest_ei.runtime.setup import Setup


def on_pinned(setup: Setup) -> Setup:
    """The set-up on which to fit. Without other weights, or with a refit, it is `setup` itself."""
    if (study := setup.study.pinned) is setup.study:
        return setup
    within = setup.within and on_pinned(setup.within)
    return replace(setup, study=study, given_examples=None, within=within)
