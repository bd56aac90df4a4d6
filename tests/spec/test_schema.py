"""The JSON Schema agrees with the reader on what is right, and on typos."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

import pytest_ei as ei
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.spec.claims.checks import EVIDENCE, PREDICTIONS
from pytest_ei.spec.claims.targets import TARGETS
from pytest_ei.spec.claims.taxonomy import Taxonomy
from pytest_ei.spec.editor.schema import schema_of
from pytest_ei.spec.labels.suite import Suite

ROOT = Path(__file__).parents[2]
LEAST = {"claim": "A claim", "model": "gpt2", "target": {"heads": "L1H1"}}


@cache
def validator(spec):
    Draft7Validator.check_schema(schema := schema_of(spec))
    return Draft7Validator(schema)


def shipped():
    yield from ((file, ei.Claim) for file in ROOT.glob("claims/**/*.claim.yaml"))
    yield from ((file, Suite) for file in ROOT.glob("claims/**/*.labels.yaml"))
    yield from ((file, Taxonomy) for file in ROOT.glob("pytest_ei/spec/claims/taxonomies/*.yaml"))
    for file in ROOT.glob("models/*.yaml"):
        yield file, ei.Dictionary if re.search("^train:", file.read_text(), re.M) else ei.Model


def test_every_shipped_file_validates():
    files = list(shipped())
    assert {spec for _, spec in files} == {ei.Claim, Suite, Taxonomy, ei.Model, ei.Dictionary}
    for file, spec in files:
        errors = validator(spec).iter_errors(yaml.safe_load(file.read_text()))
        assert [(file.name, each.json_path, each.message) for each in errors] == []


def verdicts(tmp_path, text):
    keys = LEAST | yaml.safe_load(text)
    (file := tmp_path / "a.yaml").write_text(yaml.safe_dump(keys))
    try:
        is_read = bool(load_yaml(file, ei.Claim))
    except ei.ClaimError:
        is_read = False
    return is_read, validator(ei.Claim).is_valid(keys)


@pytest.mark.parametrize(
    "text",
    [
        "model: {source: a/b, revision: 1234, checkpoints: step1}",
        "target: {heads: [[9, 9], L1H2], at: all}",
        "target: {dictionary: {source: sae}, latents: 3}",
        "target: {dictionary: sae, latents: {top: 2}}",
        "target: {site: s, direction: [1, 0.5]}",
        "target: {site: s, direction: {fit: das, rank: 2}}",
        "target: {circuit: {a: {mlps: 1}}, edges: a -> logits}",
        "data: {rows: [a prompt, {prompt: another}], span: [1, 3]}",
        "data: [a prompt, another]",
        "metric: metrics.py:mine",
        "evidence: {attends: {to: x, at_least: 0.5}}",
        "rivals: only a name",
        "rivals: [a name, {another: {attends: previous, by: 0.1}}, {a third: its words}]",
        "predicts: [{scrub: {classes: label, keeps: 0.5}}]",
        "across: {basis: [1, {degrees: 30}], bos: false, data: [a.csv, {path: b.csv}]}",
        "signature: {associates: {a: {mlps: 1}, b: {target: {mlps: 2}, moves: 1}}}",
        "system: {filter: 'f.py:hide', behaviour: {matches: 'a+'}}",
        "ladder: {untrained: 3, mimic: {model: m, within: 1}, checkpoint: [a, {source: b}]}",
        "ladder: {untrained: [a, {source: b}]}",
        "not_claimed:",
    ],
)
def test_the_short_forms_that_the_reader_takes(tmp_path, text):
    assert verdicts(tmp_path, text) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        "predict: []",
        "model: {sorce: a/b}",
        "model: {source: a/b, dtype: float8}",
        "target: {head: L1H1}",
        "target: {heads: L1H1, mlps: 1}",
        "target: {circuit: {a: {mlp: 1}}}",
        "target: {site: s, direction: {fit: pca}}",
        "data: {path: a.csv, columns: {promt: x}}",
        "metric: logitdiff",
        "evidence: [{attend: {to: x, at_least: 0.5}}]",
        "evidence: [{contrast: {auroc: 80}}]",
        "predicts: [{ablate: {drop: 1}}]",
        "predicts: [{ablate: {drops: -1}}]",
        "predicts: [{ablate: null, drops: 1}]",
        "rivals: {a: {attend: {to: x}}}",
        "across: {seed: 1}",
        "ladder: {mimic: {modle: m}}",
        "source: a paper",
        "alpha: 0.5",
        "expect: proven",
    ],
)
def test_typos_that_the_reader_refuses(tmp_path, text):
    assert verdicts(tmp_path, text) == (False, False)


def test_every_kind_is_there_with_its_description():
    definitions = schema_of(ei.Claim)["definitions"]
    assert set(definitions["EvidenceSpec"]["properties"]) == set(EVIDENCE.kinds)
    assert set(definitions["PredictionSpec"]["properties"]) == set(PREDICTIONS.kinds)
    assert len(definitions["TargetSpec"]["anyOf"]) == len(TARGETS.kinds)
    assert "Remove the target" in definitions["Ablate"]["description"]


@pytest.mark.slow
def test_the_command_shows_a_projects_own_kind(pytester):
    pytester.makeconftest(
        """
        import pytest_ei as ei

        class FirstHead(ei.Target):
            "The first head of a layer."
            kind = "first_head"
            first_head: int

        def pytest_ei_targets():
            return [FirstHead]
        """
    )
    schema = json.loads(pytester.runpython_c(EI_SCHEMA).stdout.str())
    assert schema["definitions"]["FirstHead"]["description"] == "The first head of a layer."
    assert Draft7Validator(schema).is_valid(LEAST | {"target": {"first_head": 3}})
    assert not Draft7Validator(schema).is_valid(LEAST | {"target": {"first_head": "x"}})


EI_SCHEMA = "from pytest_ei.cli.main import main; main(['schema'])"
