"""Records open whole, and damaged ones are refused."""

import json

import pytest
from records import RELEASED

from pytest_ei.errors import ClaimError
from pytest_ei.record import runs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["record.json", "record_801704e.json"])
def test_a_released_record_opens_whole(tmp_path, name, encoding):
    text = RELEASED.with_name(name).read_text()
    (tmp_path / "r.json").write_text(text, encoding=encoding)
    assert runs.read_record(tmp_path / "r.json") == json.loads(text)


def test_unknown_keys_and_details_of_any_shape_are_kept(tmp_path):
    record = json.loads(RELEASED.read_text()) | {"theirs": 1}
    record["claims"][0]["theirs"] = [2]
    record["claims"][0]["gates"]["source"]["checks"][0]["details"] = {"controls": 3, "bar": "x"}
    (tmp_path / "r.json").write_text(json.dumps(record))
    assert runs.read_record(tmp_path / "r.json") == record


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:1000], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: text.replace('"estimate":null', '"estimate":NaN'), "NaN"),
        (lambda text: "[1]", "not a record"),
        (lambda text: '{"version": 1, "claims": {}}', "not a record"),
        (lambda text: '{"schema": 2}', "upgrade pytest-ei"),
        (lambda text: text.replace('"status":"pass"', '"status":"ok"', 1), "0.gates.source.status"),
        (lambda text: text.replace('"partial":false,', "", 1), "claims.0.partial"),
        (lambda text: text.replace('"alpha":0.05', '"alpha":"0.05"'), "claims.0.alpha"),
        (lambda text: text + " " * (1 << 20), "larger than the limit of 1 MiB"),
    ],
)
def test_a_damaged_record_is_refused(tmp_path, monkeypatch, damage, message):
    monkeypatch.setattr(runs, "MOST_BYTES", 1 << 20)
    (tmp_path / "r.json").write_text(damage(RELEASED.read_text()))
    with pytest.raises(ClaimError, match=rf"r\.json: .*{message}"):
        runs.read_record(tmp_path / "r.json")
