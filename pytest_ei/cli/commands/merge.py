"""Join the records of shards, and exit as one whole run would."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_ei.cli.conventions import show_merged
from pytest_ei.errors import ClaimError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", type=Path, help="a shard's record")
    parser.add_argument("-o", "--out", type=Path, help="write the joined record to this file")


def run(options: Namespace) -> int:
    from pytest_ei.record.shards import merge, read_shards

    if options.out:
        _check_out(options.out, options.files)
    shards, faults = read_shards(options.files)
    if not shards:
        raise ClaimError("\n".join(["no shard could be read, so nothing was written", *faults]))
    merged = merge(shards, faults)
    show_merged(merged, options.out)
    return merged.exit


def _check_out(out: Path, files: list[Path]) -> None:
    from pytest_ei.record.shards import read_shard
    from pytest_ei.report.destinations import check_file

    check_file("-o", out, (".json",))
    if out.resolve() in map(Path.resolve, files):
        raise ClaimError(f"{out} is one of the files to merge; give -o another name")
    try:
        read_shard(out)
    except ClaimError:
        return
    raise ClaimError(f"{out} is a shard's record; give -o another name")
