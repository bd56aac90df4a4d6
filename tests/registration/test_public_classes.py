"""A function that names one of these classes is hashed with the names of the class's members.

So a member that is renamed or added would take users' unchanged claims out of registration.
"""

from operator import attrgetter

import pytest

import pytest_ei as ei
from pytest_ei.files.digests import digest
from pytest_ei.registration.code_digest import describe_values

IN_USERS_LOCKS = {
    "Finding": "f9467110fe8183c0",
    "Measurement": "7a85195bff1c728f",
    "Prediction": "86a3fb472292cf1f",
    "Result": "c8a41bf6b9164b96",
    "stats.Estimate": "465bb68afe067149",
    "stats.Levels": "3f41cb96622f6eaf",
    "stats.Rank": "f97d8a7fec743f08",
    "analysis.Alignment": "b228bcf98a9d6bca",
    "analysis.Coalitions": "55e8796b7107b0f6",
    "analysis.Measure": "2c5d30fbfb8fec71",
    "analysis.Mode": "a04d421a89f04234",
    "analysis.Persistence": "1e2a437bddcc53cd",
    "analysis.Spectrum": "057cf93d357ddf41",
}


@pytest.mark.parametrize(("name", "hashed"), IN_USERS_LOCKS.items())
def test_a_public_class_is_hashed_as_it_was(name, hashed):
    assert digest(describe_values(attrgetter(name)(ei)))[:16] == hashed
