"""Trains a TopK dictionary with SAELens's trainer, and keeps it in the user's cache."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError
from torch import Tensor

from pytest_ei.cache.isolation import unload_stale_models
from pytest_ei.cache.trained import (
    CHECKSUM,
    dictionaries_folder,
    find_trained,
    spare_folder,
    trained_name,
)
from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.registration.weights import folder_digest, weights_digest
from pytest_ei.runtime.dictionaries.coder import explained_variance
from pytest_ei.runtime.inputs.corpus import Corpus
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.loading import load_subject
from pytest_ei.runtime.subjects.outliers import streams_of
from pytest_ei.spec.data.items import load_items
from pytest_ei.spec.models.dictionary import Recipe
from pytest_ei.spec.models.model import resolve_model
from pytest_ei.spec.site import Site

# When the same recipe would train another dictionary, raise the version in cache/trained.py.
_BATCH, _RATE, _CONTEXT = 256, 3e-3, 128
_MOST_BYTES = 4 << 30
_LAST: dict[object, Tensor] = {}


def trained(recipe: Recipe, paths: Paths, options: Options) -> Path:
    name = trained_name(recipe, paths)

    def train_in(parent: Path) -> Path:
        parent.mkdir(parents=True, exist_ok=True)
        with FileLock(parent / f"{name}.lock"):
            if found := find_trained(name):
                return found
            shutil.rmtree(parent / name, ignore_errors=True)  # a damaged one
            unload_stale_models()
            train(recipe, paths, options, parent / name)
        if trained_name(recipe, paths) != name:
            shutil.rmtree(parent / name)
            raise ClaimError(
                f"{recipe.data.name} or the model changed while a dictionary was being trained "
                "on them, so it was discarded; run again"
            )
        return parent / name

    try:
        return find_trained(name) or train_in(dictionaries_folder())
    except (OSError, SafetensorError):  # the cache is read-only or full
        return train_in(spare_folder())


def train(recipe: Recipe, paths: Paths, options: Options, folder: Path) -> float:
    """Write the dictionary to a new folder, whole or not at all. Returns the variance explained."""
    from sae_lens import SAETrainer, TopKTrainingSAE, TopKTrainingSAEConfig
    from sae_lens.config import SAETrainerConfig
    from sae_lens.saes.sae import SAEMetadata

    model = resolve_model(recipe.model, paths)
    subject = load_subject(model, options)
    width = subject.width(recipe.site)
    corpus = Corpus(load_items(recipe.data, paths), subject, bos=model.bos, context=_CONTEXT)
    x = _activations(corpus, weights_digest(model), recipe.site, options)
    centre, scale = x.mean(0), float(x.var(0).mean().sqrt())
    if not scale > 0:
        raise ClaimError(
            f"no dictionary can be trained on {recipe.data.name}: the activations at "
            f"{recipe.site} are all equal, or not finite; choose other `data` or another `site`"
        )
    stated = SAEMetadata(
        hook_name=recipe.site, model_name=subject.name, prepend_bos=model.bos, context_size=_CONTEXT
    )
    random = torch.Generator().manual_seed(recipe.seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        sae = TopKTrainingSAE(
            TopKTrainingSAEConfig(d_in=width, d_sae=recipe.latents, k=recipe.k, metadata=stated)
        )
    steps = recipe.samples // _BATCH

    def batches() -> Iterator[Tensor]:
        for step in range(1, steps + 2):
            options.progress(f"training a dictionary, step {step} of {steps}")
            drawn = x[torch.randint(len(x), (_BATCH,), generator=random)]
            yield ((drawn - centre) / scale).to(subject.device)

    schedule = SAETrainerConfig(
        total_training_samples=steps * _BATCH,
        train_batch_size_samples=_BATCH,
        lr=_RATE,
        lr_end=_RATE / 10,
        lr_decay_steps=steps // 2,
        dead_feature_window=max(1, steps // 10),
        device=str(subject.device),
    )
    # The trainer's own bar would flood a CI log.
    with torch.enable_grad(), redirect_stderr(io.StringIO()):
        SAETrainer(schedule, sae, batches()).fit()
    sae.fold_activation_norm_scaling_factor(1 / scale)
    sae.b_dec.data += centre.to(subject.device)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        sae.save_inference_model(draft := Path(scratch, "draft"))
        (draft / CHECKSUM).write_text(folder_digest(draft), encoding="utf-8")
        # safetensors writes for the owner alone, whatever the umask.
        for weights in draft.glob("*.safetensors"):
            shutil.copymode(draft / CHECKSUM, weights)
        draft.replace(folder)
    with torch.no_grad():
        sample = x[:: max(1, len(x) // 4096)].to(subject.device)
        return explained_variance(sample, sae.eval()(sample))


def _activations(corpus: Corpus, weights: str, site: str, options: Options) -> Tensor:
    """The last corpus's are kept, as dictionaries of other seeds and sizes share them."""
    key = weights, corpus.subject.dtype, corpus.digest, corpus.tokeniser.bos, site
    if key not in _LAST:
        kept, bytes_left = [], _MOST_BYTES
        for batch in corpus.batches(options):
            seen = corpus.subject.observe(batch.chunk.ids, {site, *streams_of(Site(site))})
            counted = batch.ordinary([seen[each] for each in streams_of(Site(site))])
            kept.append(seen[site][counted].float().cpu())
            if (bytes_left := bytes_left - kept[-1].nbytes) < 0:
                break
        _LAST.clear()
        _LAST[key] = torch.cat(kept)
    return _LAST[key]
