"""A model in memory runs in its own dtype, which is no change to a claim that gives none."""

import toys

import pytest_ei as ei
from pytest_ei.registration.fingerprint import fingerprint
from pytest_ei.spec.claims.located import locate


def test_it_stays_registered_until_another_dtype_is_given(tmp_path):
    network = toys.random_model().bfloat16()

    def registered(**keys):
        model = toys.in_memory(network, **keys)
        claim = ei.Claim("c", model=model, target=ei.Heads("L0H0"), data=toys.cue_rows())
        return fingerprint(locate(claim, tmp_path))

    assert registered() == registered(dtype="float32") != registered(dtype="float16")
