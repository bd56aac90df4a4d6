"""Judges the claims on each of several checkpoints, and shows their records side by side."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pytest_ei.cli.conventions import model_arguments, say
from pytest_ei.errors import ClaimError
from pytest_ei.files.paths import Paths
from pytest_ei.files.writing import write_whole
from pytest_ei.record.runs import read_record
from pytest_ei.report import destinations
from pytest_ei.report.publishable import require_consistent
from pytest_ei.report.words import printable
from pytest_ei.spec.claims.located import project_root
from pytest_ei.spec.models.override import repeated_names, resolve_source, split

VIEWS = {"html": destinations.HTML, "markdown": destinations.MARKDOWN, "plot": (".svg",)}
_PLAIN_EXITS = (0, 1)  # pytest's, for a run that got to its end


def run_each(options: Namespace, arguments: Sequence[str]) -> int:
    """Each in a process of its own, so that nothing of one model can reach the next."""
    name, *others = repeated_names(options.model)
    if others:
        raise ClaimError(f"--model: only one of `{name}` and `{others[0]}` may be given twice")
    if options.update:
        raise ClaimError("--update cannot go with --model: a baseline is that of the pinned model")
    check_views(options)
    series = [each for each in options.model if split(each)[0] == name]
    fixed = [each for each in options.model if each not in series]
    start = Path(options.paths[0].partition("::")[0]).absolute()
    for each in series:  # so that a slip in the last is not found hours later
        resolve_source(split(each)[1], Paths(Path.cwd(), project_root(start) or Path.cwd()))
    runs = [fixed, *([*fixed, each] for each in series)]
    names = ["pinned", *(split(each)[1] for each in series)]
    with tempfile.TemporaryDirectory(prefix="pytest-ei-") as folder:
        first = Path(options.json or Path(folder, "record.json"))
        files = [first, *(first.with_stem(f"{first.stem}-{n}") for n in range(1, len(runs)))]
        for file in files:
            destinations.check_file("--json", file, (".json",))
            file.unlink(missing_ok=True)  # an earlier run's must not stand for this one
        is_red = False
        # The pinned model is last, as only the others can show that the name matches nothing.
        for number, index in enumerate([*range(1, len(runs)), 0], 1):
            say(printable(f"judging {names[index]} ({number} of {len(runs)})"))
            models = model_arguments(runs[index], options.refit and bool(runs[index]))
            is_red |= _is_red(options.paths, [*arguments, *models], files[index])
        return max(compare(files, names, options), is_red)


def _is_red(paths: Sequence[str], arguments: Sequence[str], record: Path) -> bool:
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", "--tb=short", f"--ei-json={record}"]
    done = subprocess.run([*pytest, *arguments, "--", *paths], stdout=subprocess.PIPE, check=False)
    if done.returncode not in _PLAIN_EXITS:
        say(done.stdout.decode(errors="replace"))
        raise ClaimError(f"pytest stopped with exit code {done.returncode}, so nothing is compared")
    if done.returncode:
        found = read_record(record)
        if not any([*(c["red"] for c in found["claims"]), *(e["red"] for e in found["labels"])]):
            say(done.stdout.decode(errors="replace"))  # a fault of which the table says nothing
    return bool(done.returncode)


def check_views(options: Namespace) -> None:
    for view, suffixes in VIEWS.items():
        if given := getattr(options, view):
            destinations.check_file(f"--{view}", Path(given), suffixes)


def compare(files: Sequence[Path], names: Sequence[str], options: Namespace) -> int:
    """Print the table, and write the views that were asked for. 1 if any run is red."""
    from pytest_ei.report.checkpoints import Comparison

    records = list(map(read_record, files))
    for record, file in zip(records, files, strict=True):
        require_consistent(record, file)
    found = Comparison(records, names)
    if not found.lines:
        raise ClaimError("\n".join(["the records hold no claims and no labels", *found.errors]))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000
    print(found.text(width=width, colour=sys.stdout.isatty()), end="")
    if options.markdown:
        destinations.append_markdown("--markdown", Path(options.markdown), found.markdown())
    for view, draw in (("html", found.html), ("plot", found.plot)):
        if given := getattr(options, view):
            with destinations.writing(f"--{view}", Path(given)):
                write_whole(Path(given), draw())
    return int(found.is_red)
