"""Directions from other tools' files land in the layers that those tools would put them in."""

import numpy as np
import pytest
import torch
import toys
from gguf import GGUFWriter
from safetensors.torch import save_file

import pytest_ei as ei
from pytest_ei.runtime import metrics, moves
from pytest_ei.runtime.discovery.placebos import placebos_of
from pytest_ei.runtime.setup import Setup

ROWS = torch.randn(4, toys.WIDTH, generator=torch.Generator().manual_seed(0))
POST = "blocks.1.hook_resid_post"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return ei.Model(toys.save(toys.random_model(), tmp_path_factory.mktemp("three_layers")))


def saved(file, content):
    if file.suffix == ".gguf":
        writer = GGUFWriter(file, "controlvector")
        for layer, vector in content.items():
            writer.add_tensor(f"direction.{layer}", vector.numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    elif file.suffix == ".safetensors":
        save_file({key: each.clone() for key, each in content.items()}, file)
    elif file.suffix == ".npy":
        np.save(file, content)
    else:
        torch.save(content, file)
    return file


def setup_of(model, direction, site=POST, **keys):
    target = ei.Direction(site, direction=direction, **keys)
    claim = ei.Claim("c", model=model, target=target, data=toys.cue_rows(), metric="logit_diff")
    return Setup.of(toys.study_of(claim))


EACH = {"layers": "all", "per_layer": True}


@pytest.mark.parametrize(
    ("name", "content", "keys", "row_by_layer"),
    [
        ("v.npy", ROWS[2], {}, {1: 2}),
        ("v.pt", ROWS[2], {"layers": [2, 0]}, {0: 2, 2: 2}),
        ("v.safetensors", {"vector": ROWS[2]}, {"layers": "ALL"}, {0: 2, 1: 2, 2: 2}),
        ("v.safetensors", {"layers.0": ROWS[3], "layers.2": ROWS[1]}, EACH, {0: 3, 2: 1}),
        ("v.pt", {1: ROWS[0], 2: ROWS[1]}, {}, {1: 0}),
        ("v.npy", ROWS[:3], EACH, {0: 0, 1: 1, 2: 2}),
        ("v.pt", {-1: ROWS[0], -2: ROWS[1]}, EACH, {1: 1, 2: 0}),
        ("v.safetensors", {"gpt2_plural": ROWS[2]}, {"layers": [0, 1]}, {0: 2, 1: 2}),
        ("persona.pt", ROWS, EACH, {0: 1, 1: 2, 2: 3}),
        ("persona.pt", ROWS, {"per_layer": True}, {1: 2}),
        ("persona.pt", ROWS, {"site": "blocks.1.hook_resid_pre", "per_layer": True}, {1: 1}),
        ("v.gguf", {1: ROWS[0], 2: ROWS[1]}, {"layers": "all"}, {1: 0, 2: 1}),
        ("v.gguf", {1: ROWS[0]}, {"site": "blocks.2.hook_resid_pre"}, {2: 0}),
    ],
)
def test_each_layer_gets_its_own_row(model, tmp_path, name, content, keys, row_by_layer):
    parts = setup_of(model, saved(tmp_path / name, content), **keys).parts
    assert [part.site.layer for part in parts] == list(row_by_layer)
    found = torch.cat([part.vectors.cpu() for part in parts])
    assert torch.equal(found, ROWS[list(row_by_layer.values())])


def test_the_finding_states_how_layers_were_counted(model, tmp_path):
    file = saved(tmp_path / "v.gguf", {1: ROWS[0], 2: ROWS[1]})
    target, check = {"site": POST, "direction": file, "layers": "all"}, {"rises": 1, "controls": 0}
    notes = toys.predict(model, target, toys.cue_rows(), {"steer": check}).notes
    assert any("direction.N acts after block N, counting from 0" in each for each in notes)


class NotATensor:
    pass


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("persona.pt", ROWS, {}, "give the target `per_layer: true` if"),
        ("v.npy", ROWS[:2], {"layers": "all"}, "`per_layer: false` if they span a subspace"),
        ("v.npy", ROWS[:2], EACH, "a row for each of the model's 3 layers"),
        ("v.pt", NotATensor(), {}, "only running its code could load"),
        ("v.safetensors", {"a": ROWS[0], "b": ROWS[1]}, {}, "not clear which is meant"),
        ("v.safetensors", {"blocks.1.hook_resid_pre": ROWS[0]}, {}, "a `site` with that hook"),
        ("v.gguf", {2: ROWS[0]}, {}, "there is no direction for `blocks.1"),
        ("v.gguf", {1: ROWS[0], 9: ROWS[1]}, {}, "the model that it was made for"),
        ("v.gguf", {1: ROWS[0]}, {"site": "blocks.1.hook_mlp_out"}, "between blocks"),
        ("v.npy", ROWS[0], {"layers": [1, 7]}, "no layer 7"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(model, tmp_path, name, content, keys, message):
    with pytest.raises(ei.ClaimError, match=message):
        _ = setup_of(model, saved(tmp_path / name, content), **keys).parts


@pytest.mark.parametrize("suffix", [".pt", ".gguf", ".safetensors", ".npy"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_damaged_file_is_named(model, tmp_path, suffix, content):
    (file := tmp_path / f"v{suffix}").write_bytes(content)
    with pytest.raises(ei.ClaimError, match=f"v{suffix}: "):
        _ = setup_of(model, file).parts


@pytest.mark.parametrize("direction", [ROWS[0], {"fit": "mean_difference"}])
def test_each_control_and_placebo_is_one_direction_in_all_layers(model, direction):
    setup = setup_of(model, direction, layers="all")
    effect = metrics.effect_of(setup, setup.prompts, moves.pushing(setup, 1))
    x = torch.zeros((1, 1, toys.WIDTH), device=setup.subject.device)
    for controls in (effect.controls(), placebos_of(effect).controls()):
        edits = next(iter(controls.draws)).condition
        added = torch.stack([each.change(x, x.new_zeros(1).long())[0, 0] for each in edits])
        assert [each.site.layer for each in edits] == [0, 1, 2]
        torch.testing.assert_close(added, added[:1].expand(3, -1))
        torch.testing.assert_close(added[0].norm(), setup.parts[0].vectors.norm())


def test_a_dose_can_be_a_share_of_the_streams_norm(model):
    setup, network = setup_of(model, ROWS[0]), toys.random_model()
    sequences = (torch.tensor([prompt.tokens]) for prompt in setup.prompts)
    states = [network(ids, output_hidden_states=True).hidden_states[2][0, -1] for ids in sequences]
    (steering,) = moves.pushing(setup, 0.5, "stream")
    added = steering.on_site(torch.zeros(toys.WIDTH, device=setup.subject.device), None).cpu()
    length = 0.5 * torch.stack(states).norm(dim=-1).mean()
    torch.testing.assert_close(added, length * ROWS[0] / ROWS[0].norm())
