"""Record claims in their folder's ei.lock, or retire those that are gone."""

import os
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from pytest_ei.cli.conventions import add_paths, say
from pytest_ei.errors import ClaimError
from pytest_ei.files.text import one_line


def add_arguments(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--reason", help="why a registered claim has changed, or is retired")
    parser.add_argument("--retire", action="store_true", help="retire the claims with these ids")


def run(options: Namespace) -> int:
    try:
        (_retire if options.retire else _register)(options.paths, options.reason)
    except ClaimError as error:
        # It may quote a file's name.
        raise ClaimError("\n".join(map(one_line, str(error).split("\n")))) from None
    return 0


def _register(paths: list[str], reason: str | None) -> None:
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.registration.lock import register
    from pytest_ei.registration.orphans import folders_with_locks
    from pytest_ei.spec.claims.located import project_root

    named = [Path(os.path.abspath(path)) for path in paths]
    folders = {folder for path in named for folder in folders_with_locks(path)}
    try:
        claims = find_claims(paths)
    except ClaimError:
        _report_orphans(folders, project_root(named[0]) or Path.cwd())
        raise
    for claim, outcome in register(claims, reason).items():
        _show(outcome, claim)
    _report_orphans(folders | {located.paths.folder for located in claims}, claims[0].root)


def _report_orphans(folders: set[Path], root: Path) -> None:
    from pytest_ei.registration.ledger import read_ledger
    from pytest_ei.report.words import counted

    orphaned = read_ledger(folders, root)["orphaned"]
    for each in orphaned:
        _show("orphaned", f"{each['id']} ({counted(each['amendments'], 'amendment')})")
    if orphaned:
        say(
            "An orphaned entry has no claim any more. If the claim was moved, register it where "
            'it now is. If it was dropped, run: ei register --retire ID --reason "..."'
        )


def _retire(ids: list[str], reason: str | None) -> None:
    from pytest_ei.registration.lock import retire

    retire(list(map(_entry_without_a_claim, ids)), reason)
    for name in ids:
        _show("retired", name)


def _entry_without_a_claim(name: str) -> tuple[Path, str]:
    """Its folder and key. An id starts at the current folder or, as printed, at the rootdir."""
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.registration.lock_file import read_lock
    from pytest_ei.spec.claims.located import project_root

    path, colons, variable = name.partition("::")
    for base in filter(None, [Path.cwd(), project_root(Path.cwd())]):
        file = Path(os.path.abspath(base / path))
        if (key := file.name + colons + variable) not in read_lock(file.parent).claims:
            continue
        exists = file.is_file() and not variable
        with suppress(ClaimError):
            exists = exists or any(located.key == key for located in find_claims([str(file)]))
        if exists:
            raise ClaimError(f"{one_line(name)} still exists; delete the claim, then retire it")
        return file.parent, key
    raise ClaimError(f"{one_line(name)} is in no ei.lock; give an id as `ei register` prints it")


def _show(outcome: str, claim: str) -> None:
    print(f"{outcome:<11}{one_line(claim)}")
