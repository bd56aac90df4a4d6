"""What was fitted or found on the pinned model stays as it is on other weights."""

from dataclasses import replace

import toys

import pytest_ei as ei
from pytest_ei.runtime.discovery.pinned import on_pinned
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.located import locate
from pytest_ei.spec.models.override import Override


def on_other_weights(claim, other, refit=False):
    return Study(replace(locate(claim), override=Override(other, refit)))


def test_fits_go_to_the_pinned_model_unless_a_refit_is_asked_for(tmp_path):
    pinned, other = ei.Model(tmp_path, bos=False), ei.Model(tmp_path / "other")
    claim = ei.Claim(**toys.true_claim(pinned))
    study = on_other_weights(claim, other)
    assert (study.model.source, study.model.bos) == (other.source, False)
    assert study.of(claim.but(seed=1)).model == study.model
    assert study.of(claim.but(model=pinned.but(bos=True))).model.source == tmp_path
    fitting = on_pinned(Setup.of(study).using(at="all"))
    assert (fitting.study.model.source, fitting.at) == (tmp_path, "all")
    for same in (on_other_weights(claim, other, refit=True), toys.study_of(claim)):
        assert on_pinned(Setup.of(same)) is Setup.of(same)
