"""Listed releases, from stand-in files: SAELens's own entries and loaders give the right values."""

import json

import pytest
import sae_lens
import torch
import toys
from sae_lens.loading import pretrained_sae_loaders as loaders
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from safetensors.torch import save_file
from transformer_lens.model_bridge import TransformerBridge

import pytest_ei as ei
from pytest_ei.runtime.dictionaries.loading import forget_dictionaries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LISTED = get_pretrained_saes_directory()
TOKENS = torch.tensor([[0, *toys.ids("f1 a2 f3 f4 then")]])
X = 3 * torch.randn(2, 5, toys.WIDTH, generator=torch.Generator().manual_seed(0))
SITE = "blocks.1.hook_resid_post"


def weights(seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"W_enc": (toys.WIDTH, 96), "W_dec": (96, toys.WIDTH), "b_enc": (96,), "b_dec": (64,)}
    return {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def publish(folder, seed=0, **stated):
    """In the format of SAELens before its version 6, which the listed releases have."""
    folder.mkdir(parents=True)
    config = {"d_in": toys.WIDTH, "d_sae": 96, "dtype": "float32", "hook_point": SITE} | stated
    (folder / "cfg.json").write_text(json.dumps(config))
    save_file(weights(seed), folder / "sae_weights.safetensors")
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Every repository's files lie in `main`, and those of another revision beside it."""

    def one_file(repo_id, filename, **_):
        if not (file := tmp_path / "main" / filename).exists():
            raise loaders.EntryNotFoundError(filename)
        return str(file)

    def every_file(_repository, revision=None, **_):
        return tmp_path / (revision or "main")

    monkeypatch.setattr(loaders, "hf_hub_download", one_file)
    monkeypatch.setattr("huggingface_hub.snapshot_download", every_file)
    forget_dictionaries()
    return tmp_path / "main"


@pytest.fixture(scope="module")
def biased(tmp_path_factory):
    model = toys.random_model()
    for weight in model.parameters():
        if weight.ndim == 1:
            weight.data += 0.3 * torch.randn_like(weight)
    return ei.Model(toys.save(model, tmp_path_factory.mktemp("biased")))


@pytest.fixture(scope="module")
def processed(biased):
    """The activations of the model as SAELens loads it for `gpt2-small-hook-z-kk`."""
    options = LISTED["gpt2-small-hook-z-kk"].config_overrides["model_from_pretrained_kwargs"]
    bridge = TransformerBridge.boot_transformers(str(biased.source), device="cpu")
    bridge.process_weights(**options)
    return options, bridge.run_with_cache(TOKENS)[1]


def study(model):
    return toys.study_of(ei.Claim("c", model=model, target=ei.MLPs(0)))


@torch.no_grad()
def assert_alike(coder, theirs):
    latents = theirs.encode(X)
    written = theirs.decode(latents) - theirs.decode(0 * theirs.encode(X))
    torch.testing.assert_close(coder.encode(X), latents)
    found = coder.weights(X) @ coder.rows(torch.arange(96))
    torch.testing.assert_close(found, written, rtol=1e-4, atol=1e-2)


def test_a_release_on_head_outputs_reads_them_with_value_biases_folded(hub, biased, processed):
    release, site = LISTED["gpt2-small-hook-z-kk"], "blocks.1.attn.hook_z"
    file = hub / release.saes_map["blocks.1.hook_z"]
    hub.mkdir()
    torch.save(weights(), file)
    config = {"act_size": toys.WIDTH, "dict_size": 96, "act_name": site}
    file.with_name(f"{file.stem}_cfg.json").write_text(json.dumps(config))
    own = study(biased)
    coder = own.coder(ei.Dictionary(release.release, id="blocks.1.hook_z", allow_pickle=True))
    raw, theirs = own.subject.observe(TOKENS, [site])[site], processed[1][site]
    wanted = sae_lens.SAE.from_pretrained(release.release, "blocks.1.hook_z").encode(theirs)
    assert (raw - theirs.flatten(2)).norm() > 0.2 * raw.norm()
    torch.testing.assert_close(coder.encode(raw), wanted, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [
        *("hook_resid_pre", "hook_resid_mid", "hook_attn_out", "hook_mlp_out"),
        *("attn.hook_q", "attn.hook_v", "ln2.hook_normalized"),
    ],
)
def test_each_site_is_read_as_the_processed_model_holds_it(tmp_path, biased, processed, name):
    (options, theirs), site, own = processed, f"blocks.1.{name}", study(biased)
    folder = publish(tmp_path / "sae", hook_point=site, model_from_pretrained_kwargs=options)
    found = own.coder(ei.Dictionary(folder)).prepared(own.subject.observe(TOKENS, [site])[site])
    torch.testing.assert_close(found, theirs[site].flatten(2), rtol=1e-4, atol=1e-4)


def test_a_site_that_folded_norms_change_is_refused(tmp_path, biased):
    stated = {"hook_point": "blocks.1.mlp.hook_in", "model_from_pretrained_kwargs": {"fold_ln": 1}}
    with pytest.raises(ei.ClaimError, match="trained with `fold_ln`"):
        study(biased).coder(ei.Dictionary(publish(tmp_path / "sae", **stated)))


@pytest.mark.parametrize("named_by", ["release", "repository", "folder"])
@pytest.mark.parametrize(
    ("name", "normalisation"),
    [("gemma-2b-res-jb", "expected_average_only_in"), ("mistral-7b-res-wg", "none")],
)
def test_a_release_is_scaled_however_it_is_named(hub, biased, name, normalisation, named_by):
    release = LISTED[name]
    entry = next(iter(release.norm_scaling_factor or release.saes_map))
    folder = publish(hub / release.saes_map[entry], normalize_activations=normalisation)
    dictionary = {
        "release": ei.Dictionary(name, id=entry),
        "repository": ei.Dictionary(release.repo_id, id=release.saes_map[entry]),
        "folder": ei.Dictionary(folder, release=name),
    }[named_by]
    theirs = sae_lens.SAE.from_pretrained(name, entry)
    assert not torch.allclose(theirs.encode(X), sae_lens.SAE.load_from_disk(folder).encode(X))
    assert_alike(study(biased).coder(dictionary), theirs)


@pytest.mark.parametrize("keys", [{}, {"release": "gemma-2b-res-jb"}])
def test_a_folder_whose_scale_is_not_known_is_refused(tmp_path, biased, keys):
    folder = publish(tmp_path / "sae", normalize_activations="expected_average_only_in")
    with pytest.raises(ei.ClaimError, match="scaled by a factor"):
        study(biased).coder(ei.Dictionary(folder, **keys))


def test_a_release_is_taken_at_its_revision(hub, biased):
    release = LISTED["gemma-2b-it-res-jb"]
    entry, within = next(iter(release.saes_map.items()))
    publish(hub / within)
    older = publish(hub.with_name("older") / within, seed=1)
    latest, pinned = (
        study(biased).coder(ei.Dictionary(release.release, id=entry, revision=revision))
        for revision in (None, "older")
    )
    assert_alike(pinned, sae_lens.SAE.load_from_disk(older))
    assert pinned.digest != latest.digest


def test_a_revision_that_saelens_cannot_take_is_refused(biased):
    dictionary = ei.Dictionary("gpt2-small-hook-z-kk", id="blocks.1.hook_z", revision="older")
    with pytest.raises(ei.ClaimError, match="at a `revision`"):
        study(biased).coder(dictionary)
