"""Show from their records which claims held, weakened or broke at each checkpoint."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "first",
        type=Path,
        metavar="FIRST",
        help="the record to compare with",
    )
    add("records", type=Path, nargs="+", metavar="RECORD", help="one for each checkpoint, in order")
    add("--html", metavar="FILE", help="write the table and the plot as one page")
    add("--markdown", metavar="FILE", help="append the table to FILE")
    add("--plot", metavar="FILE", help="write the plot, as SVG")


def run(options: Namespace) -> int:
    from pytest_ei.cli.several_checkpoints import check_views, compare

    check_views(options)
    files = [options.first, *options.records]
    return compare(files, [file.as_posix() for file in files], options)
