"""Compare two records; exit 1 if anything got worse."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="the earlier record")
    parser.add_argument("new", type=Path, metavar="NEW", help="the later record")


def run(options: Namespace) -> int:
    from pytest_ei.record.runs import read_record
    from pytest_ei.report.diff import differences, render
    from pytest_ei.report.publishable import require_consistent

    old, new = read_record(options.old), read_record(options.new)
    require_consistent(old, options.old)
    require_consistent(new, options.new)
    changes = differences(old, new)
    sys.stdout.buffer.write(render(changes).encode())
    return int(any(change.worse for own in changes.values() for change in own))
