"""Reads a file of items, as a claim would."""

import pytest_ei as ei
from pytest_ei.files.paths import Paths
from pytest_ei.spec.data.items import load_items


def read(folder, name, content, **keys):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    items = load_items(ei.Data(name, **keys), Paths(folder, folder))
    return [(row["prompt"], row.get("answer")) for row in items.rows]
