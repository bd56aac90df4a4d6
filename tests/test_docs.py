import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys

import pytest_ei as ei
from pytest_ei.runtime.synthetic import Recurrent, synthetic_rows

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_shows_a_shipped_claim():
    assert (
        blocks("README.md", "yaml")[0]
        in (ROOT / "claims/name_movers_needed.claim.yaml").read_text()
    )


@pytest.mark.pretrained
def test_the_tutorial_goes_from_draft_to_validated(tmp_path):
    for folder in ("models", "fixtures"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    steps, file = blocks("docs/tutorial.md", "yaml"), tmp_path / "copying.claim.yaml"
    file.write_text(steps[0])
    assert set(ei.run(file).gates.values()) == {"unknown"}
    file.write_text("".join(steps))
    ei.register(file)
    result = ei.run(file)
    assert result.disposition == "validated", result


def test_the_source_in_the_docs_can_be_edited():
    scope = {}
    exec(blocks("docs/sources.md", "python")[0], scope)
    rows = np.random.default_rng(0).integers(10, size=(24, 5)).tolist()
    target = ei.Coordinates("hidden", coordinates=[0])
    found = toys.predict(scope["Counter"](), target, rows, ei.Ablate("zero", drops=1), metric=None)
    assert found.values == [0] * 24


def test_the_claim_on_stored_arrays_in_the_docs_persists(tmp_path):
    np.savez(tmp_path / "run.npz", state=Recurrent().trajectory(synthetic_rows(80), "state"))
    (file := tmp_path / "a.claim.yaml").write_text(blocks("docs/sources.md", "yaml")[0])
    assert ei.run(file).checks("evidence")[0].status == "pass"
