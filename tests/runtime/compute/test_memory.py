"""A device that fills up, and clean passes and activations that outgrow their memory."""

import errno
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from far_device import FAR, far_device
from toys import cue_rows, predict

import pytest_ei as ei
from pytest_ei.runtime import features, metrics, moves
from pytest_ei.runtime.compute import tables
from pytest_ei.runtime.compute.batch_budget import BatchBudget, is_out_of_memory
from pytest_ei.runtime.engine import trace
from pytest_ei.runtime.interventions import effects
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.language_model import LanguageModel

HEAD, DROPS = ei.Heads("L0H0"), ei.Ablate("mean", drops=1, controls=19)
SIDES = "prompt", "counterfactual"


def fill_up_at(tokens, monkeypatch):
    """Larger passes fail half-way through. Returns the sizes of those that did."""
    run, refused = LanguageModel.run, []

    def limited(subject, ids, hooks, **inputs):
        def allocate(_):
            if ids.numel() > tokens:
                refused.append(ids.numel())
                raise torch.OutOfMemoryError("CUDA out of memory")

        run(subject, ids, [*hooks, (subject.final, allocate)], **inputs)

    monkeypatch.setattr(LanguageModel, "run", limited)
    return refused


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 64])
def test_a_full_device_changes_no_value(monkeypatch, batch_size):
    model = toys.in_memory(toys.planted_model())
    roomy = predict(model, HEAD, cue_rows(), DROPS)
    refused = fill_up_at(100, monkeypatch)
    tight = predict(model, HEAD, cue_rows(), DROPS, batch_size=batch_size)
    assert refused
    assert tight.status == roomy.status == "pass"
    assert tight.values == pytest.approx(roomy.values, abs=1e-5)
    strengths = [each.details["controls"]["strengths"] for each in (tight, roomy)]
    np.testing.assert_allclose(*strengths, atol=1e-5)


def test_a_device_too_small_for_one_prompt_gives_no_verdict(monkeypatch):
    fill_up_at(6, monkeypatch)
    monkeypatch.setattr("gc.collect", lambda: None)
    found = predict(toys.in_memory(toys.planted_model()), HEAD, cue_rows(), DROPS)
    assert (found.status, found.crashed) == ("unknown", True)
    assert "ran out of memory even with one prompt" in found.reason


def test_the_cpus_own_refusal_is_recognised_and_other_errors_are_not_retried():
    with pytest.raises(RuntimeError) as refusal:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert is_out_of_memory(refusal.value)
    room = BatchBudget(torch.device("cpu"), 1 << 40, 1)
    with pytest.raises(RuntimeError, match="size"):
        room.fitting(lambda: torch.ones(2) + torch.ones(3))
    assert room.halvings == 0


def test_passes_are_sized_to_the_free_memory():
    sizes = [
        BatchBudget(torch.device("cuda"), gib << 30, 4 << 20).tokens for gib in (0, 4, 7, 8, 4000)
    ]
    assert sizes == [1, 256, 256, 512, 16384]


def controls_and_clean_passes(planted, monkeypatch):
    passes, run = [], trace.Traces._run
    claim = ei.Claim("c", model=planted, target=HEAD, data=cue_rows(), metric="logit_diff")
    setup = Setup.of(toys.study_of(claim, batch_size=8))
    engine = metrics.engine_for(setup, setup.prompts)
    with monkeypatch.context() as patch:
        patch.setattr(trace.Traces, "_run", lambda *args: passes.append(1) or run(*args))
        effect = effects.Effect(setup, engine, moves.ablation(setup, "zero"))
        values = toys.control_values(effect, 61)
    return values, len(passes), setup.study.traces.store


@pytest.mark.slow
def test_clean_passes_that_outgrow_the_memory_are_not_run_again(planted, monkeypatch):
    expected, passes, roomy = controls_and_clean_passes(planted, monkeypatch)
    monkeypatch.setattr(trace, "_KEPT_ON_A_CPU", roomy.in_memory // 10)
    values, again, tight = controls_and_clean_passes(planted, monkeypatch)
    assert tight.in_memory <= roomy.in_memory // 10 < tight._file.size
    assert again == passes
    np.testing.assert_array_equal(values, expected)


@pytest.mark.slow
def test_with_a_full_disk_they_are_run_again(planted, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected, passes, _ = controls_and_clean_passes(planted, monkeypatch)
    monkeypatch.setattr(trace, "_KEPT_ON_A_CPU", 0)
    monkeypatch.setattr(tables.tempfile, "TemporaryFile", full)
    values, again, _ = controls_and_clean_passes(planted, monkeypatch)
    assert again > passes
    np.testing.assert_array_equal(values, expected)


def read_and_edited(target, kind, metric, device="cpu"):
    rows = [
        row | {key: " ".join([*toys.FILLERS[: n % 5], row[key]]) for key in SIDES}
        for n, row in enumerate(cue_rows(8))
    ]
    data = ei.Data(rows=rows, span=(1, 4)) if metric == "kl" else rows
    model = toys.in_memory(toys.random_model())
    claim = ei.Claim("c", model=model, target=target, data=data, metric=metric)
    setup = Setup.of(toys.study_of(claim, batch_size=5, device=device))
    effect = ei.Ablate(kind, drops=1).intervene(setup)
    read = features.activity(setup), features.coordinates(setup).T
    return np.vstack([*read, effect.baseline, effect.values, *toys.control_values(effect, 3)])


def spill_all(monkeypatch):
    """And in small blocks. Returns the shapes of the tensors that are read back."""
    read, shapes = tables.TableOnDisk.__getitem__, []

    def noted(table, index):
        shapes.append((found := read(table, index)).shape)
        return found

    monkeypatch.setattr(tables.TableOnDisk, "__getitem__", noted)
    monkeypatch.setattr(tables, "room_to_keep", lambda *_: 0)
    monkeypatch.setattr(tables, "_TOKENS_AT_ONCE", 40)
    return shapes


@pytest.mark.parametrize(
    ("target", "kind", "metric"),
    [
        (ei.MLPs(0, 1, at="all"), "mean", "loss"),
        (ei.Heads("L0H1", "L1H2", at="all"), "resample", "logit_diff"),
        (ei.Neurons("L1N3", at="all"), "zero", "kl"),
        ("latent", "mean", "loss"),
        ("latent", "resample", "logit_diff"),
    ],
)
def test_activations_in_a_file_change_no_value_and_are_never_read_whole(
    target, kind, metric, monkeypatch, tmp_path
):
    if target == "latent":
        both = torch.cat([toys.frame(), -toys.frame()])
        folder = toys.save_dictionary(tmp_path, both, both)
        target = ei.Latents([0], dictionary={"source": folder}, at="all")
    expected = read_and_edited(target, kind, metric)
    shapes = spill_all(monkeypatch)
    np.testing.assert_allclose(read_and_edited(target, kind, metric), expected, atol=1e-5)
    # Norms, of one number a token, are read whole.
    assert 0 < max(shape[0] for shape in shapes if len(shape) == 3 and shape[2] > 1) <= 5


@pytest.mark.slow
def test_a_device_reads_activations_from_a_file_too(monkeypatch):
    case = ei.MLPs(1, at="all"), "resample", "loss"
    expected, shapes = read_and_edited(*case), spill_all(monkeypatch)
    with far_device():
        np.testing.assert_allclose(read_and_edited(*case, device=str(FAR)), expected, atol=1e-4)
    assert shapes


def test_with_a_small_disk_activations_stay_in_memory(monkeypatch):
    shapes = spill_all(monkeypatch)
    monkeypatch.setattr(tables, "free_disk_bytes", lambda: 0)
    assert predict(toys.in_memory(toys.planted_model()), HEAD, cue_rows(), DROPS).status == "pass"
    assert not shapes


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_disk_that_fills_under_the_activations_gives_no_verdict(monkeypatch):
    spill_all(monkeypatch)
    monkeypatch.setattr(tables.tempfile, "TemporaryFile", lambda **_: open("/dev/full", "wb", 0))  # noqa: SIM115
    found = predict(toys.in_memory(toys.planted_model()), HEAD, cue_rows(), DROPS)
    assert (found.status, found.crashed) == ("unknown", True)
    assert "set TMPDIR" in found.reason
