"""Measure false passes, power and coverage on worlds with known answers."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from pytest_ei.cli.conventions import say


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"give a whole number above 0, not `{text}`")
    return int(text)


def add_arguments(parser: ArgumentParser) -> None:
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--full", action="store_true", help="up to 1,000 trials in each world")
    size.add_argument("--trials", type=_count, metavar="N", help="so many in each world")
    parser.add_argument(
        "--only", action="append", default=[], metavar="KIND", help="a kind of check; may repeat"
    )


def run(options: Namespace) -> int:
    from pytest_ei.selftest.calibration import calibrate
    from pytest_ei.selftest.table import summary, table

    tallies = calibrate(full=options.full, trials=options.trials, only=options.only, write=say)
    print(table(tallies), summary(tallies), sep="\n\n")
    return 1 if any(each.faults for each in tallies) else 0
