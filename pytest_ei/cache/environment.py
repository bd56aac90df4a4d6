"""What decides every result: our code, the libraries, and the kind of device."""

from __future__ import annotations

import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_ei.cache.isolation import Uncacheable
from pytest_ei.files.digests import digest, file_digest

_PACKAGE = Path(__file__).parents[1]
_VARIABLES = re.compile(r"EI_(?!CACHE).*|.*_VISIBLE_DEVICES|.*TF32.*|.*_FPMATH_MODE")


def environment() -> list[Any]:
    # Modules are imported on first use, so after an upgrade some may be old and others new.
    if _software() != _AT_IMPORT:
        raise Uncacheable("pytest-ei or a library has changed since this process imported it")
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    return [_AT_IMPORT, sys.version, platform.system(), platform.machine(), _gpus(), variables]


def _software() -> str:
    folders = (each for each in _PACKAGE.walk() if each[0].name != "__pycache__")
    files = (folder / name for folder, _, names in folders for name in names)
    start = len(_PACKAGE.parts)
    ours = {"/".join(file.parts[start:]): file_digest(file) for file in files if file.is_file()}
    # These folders are named by package and version. Reading their metadata would take a second.
    installed = {each for folder in sys.path for each in Path(folder).glob("*.dist-info")}
    return digest([ours, sorted([each.name, *_commits(each)] for each in installed)])


def _commits(distribution: Path) -> list[str]:
    """A package installed from version control may change and keep its version."""
    with suppress(OSError):
        origin = (distribution / "direct_url.json").read_text(encoding="utf-8")
        return re.findall(r'"commit_id": *"(\w+)"', origin)
    return []


def _gpus() -> list[str]:
    """As the system shows them, so that a hit need not import torch."""
    found = {each.name for name in ("nvidiactl", "kfd", "dxg") for each in Path("/dev").glob(name)}
    for file in Path("/proc/driver/nvidia/gpus").glob("*/information"):
        with suppress(OSError):
            found |= set(re.findall(r"Model:\s*(.*)", file.read_text(encoding="utf-8")))
    return sorted(found)


_AT_IMPORT = _software()
