"""Write a model card's interpretability section from a record, or check it."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_ei.cli.conventions import say
from pytest_ei.errors import ClaimError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("record", type=Path, metavar="RECORD", help="what --ei-json wrote")
    parser.add_argument(
        "card", type=Path, nargs="?", metavar="CARD", help="the card to update; default: print"
    )
    parser.add_argument(
        "--check", action="store_true", help="exit 1 if the marked part says more than the record"
    )
    for option, name, words in (
        ("--model", "NAME", "cover only this model, by name or hub id; may be repeated"),
        ("--suite", "FILE", "cover only this label suite, and any --model; may be repeated"),
    ):
        parser.add_argument(option, action="append", default=[], metavar=name, help=words)


def run(options: Namespace) -> int:
    from pytest_ei.record.runs import read_record
    from pytest_ei.report.card import section
    from pytest_ei.report.marked import with_section
    from pytest_ei.report.publishable import require_publishable, selected
    from pytest_ei.report.words import printable

    if options.check and options.card is None:
        raise ClaimError("--check needs a card: ei card RECORD CARD --check")
    whole = read_record(options.record)
    record = selected(whole, options.model, options.suite)
    require_publishable(record, options.record)
    if left_out := {e["suite"] for e in whole["labels"]} - {e["suite"] for e in record["labels"]}:
        say(printable(f"left out: {', '.join(sorted(left_out))}; --suite adds one"))
    if options.card is None:
        # A card is UTF-8, whatever the terminal is.
        sys.stdout.buffer.write(with_section("", section(record), options.record).encode())
    else:
        (_check if options.check else _write)(options, section(record))
    return 0


def _write(options: Namespace, section: str) -> None:
    from pytest_ei.files.writing import write_whole
    from pytest_ei.report.marked import END, START, marked_part, read_card, with_section

    path = options.card
    old = read_card(path) if path.exists() else ""
    is_marked = marked_part(old, path) is not None
    if not is_marked and path.suffix.casefold() != ".md":
        raise ClaimError(f"{path}: not a .md file; to use it, add the lines {START} and {END}")
    if (new := with_section(old, section, path)) == old:
        print(f"{path}: unchanged")
        return
    write_whole(path, new)
    print(f"{path}: {'updated the marked part' if is_marked else 'added a marked part at the end'}")


def _check(options: Namespace, section: str) -> None:
    from pytest_ei.report.card_check import compare
    from pytest_ei.report.marked import marked_part, read_card

    path = options.card
    filters = [f"--{key}={each}" for key in ("model", "suite") for each in vars(options)[key]]
    fix = f"run: {shlex.join(['ei', 'card', str(options.record), str(path), *filters])}"
    if not path.exists() or (part := marked_part(read_card(path), path)) is None:
        raise ClaimError(f"{path} has no marked part to check; {fix}")
    found = compare(part, section)
    if found.excesses:
        cause = "" if part.is_as_written else "Keep your own words outside the markers. "
        heading = "\n  ".join([f"{path} does not agree with {options.record}:", *found.excesses])
        raise ClaimError(f"{heading}\n{cause}To write the marked part anew, {fix}")
    print(
        f"The marked part of {path} says no more than {options.record} supports. "
        "The rest of the card was not checked."
    )
    if found.understated:
        print(f"It says less of {', '.join(found.understated)}. To bring it up to date, {fix}")
