"""Shards agree on a claim wherever it is checked out, and only if its inputs are the same."""

from pathlib import Path

import toys

import pytest_ei as ei
from pytest_ei.distributed.versions import version_of
from pytest_ei.files.paths import Paths


def version(folder, **model):
    return version_of(ei.Claim(**toys.true_claim(ei.Model(**model))), Paths(folder, folder))


def test_the_place_of_a_checkout_does_not_count(tmp_path):
    one, other, more = (
        version(tmp_path, source=f"{root}/model", checkpoints=[f"{root}/{n}" for n in names])
        for root, names in (("/a", "1"), ("/b", "1"), ("/b", "12"))
    )
    assert one == other != more


def test_stored_arrays_count(tmp_path):
    (tmp_path / "acts.npz").write_text("1")
    before = version(tmp_path, source=Path("acts.npz"))
    (tmp_path / "acts.npz").write_text("22")
    assert version(tmp_path, source=Path("acts.npz")) != before
