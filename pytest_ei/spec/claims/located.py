"""A claim together with its place in a project."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.models.override import Override

# The files that set pytest's rootdir, each with the section that it must hold.
_CONFIGS = dict.fromkeys(["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"], b"") | {
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


@dataclass(frozen=True)
class Located:
    claim: Claim
    root: Path
    file: Path | None  # None in a notebook
    name: str | None  # the variable, in a Python file
    is_collected: bool = False
    override: Override | None = None  # the weights on which it is judged, if not its own

    @property
    def paths(self) -> Paths:
        return Paths(self.file.parent if self.file else Path.cwd(), self.root)

    @property
    def file_from_root(self) -> str:
        return Path(os.path.relpath(self.file, self.root)).as_posix() if self.file else ""

    @property
    def id(self) -> str:
        return "::".join(filter(None, [self.file_from_root, self.name]))

    @property
    def key(self) -> str:
        """Its name in the lock file of its folder."""
        return "::".join(filter(None, [self.file.name if self.file else None, self.name]))


def load_claim(path: str | Path) -> Claim:
    """Read a `*.claim.yaml` file."""
    file = Paths(Path.cwd(), Path.cwd()).find(path).absolute()
    return load_yaml(file, Claim).defined_in(file)


def locate(claim: Claim | str | Path, root: str | Path | None = None) -> Located:
    """Place a claim outside pytest, taking the root that pytest would."""
    if not isinstance(claim, Claim):
        claim = load_claim(claim)
    file, name = claim.origin
    if name is None and (file is None or file.suffix == ".py"):
        name = claim.claim
    if root is None:
        root = project_root(file.parent if file else Path.cwd()) or Path.cwd()
    return Located(claim, Path(root).absolute(), file, name)


def project_root(folder: Path) -> Path | None:
    """The rootdir that a file in or above this folder gives pytest."""
    for markers in (_CONFIGS, {"pyproject.toml": b""}, {"setup.py": b""}):
        for above in (folder, *folder.parents):
            for name, section in markers.items():
                if (above / name).is_file() and section in (above / name).read_bytes():
                    return above
    return None
