"""Run claims in shards, here or on a cluster, and join their records."""

import os
import time
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pytest_ei.cli.conventions import add_model, add_paths, model_arguments, say, show_merged
from pytest_ei.distributed import MOST_SHARDS
from pytest_ei.errors import ClaimError

_CLUSTERS = ("ray", "slurm", "kubernetes")
# Where each of a cluster's options has a meaning.
_TAKEN_BY = {
    "cpus": _CLUSTERS,
    "gpus": _CLUSTERS,
    "minutes": ("slurm", "kubernetes"),
    "sbatch": ("slurm",),
    "image": ("kubernetes",),
    "namespace": ("kubernetes",),
    "pod": ("kubernetes",),
    "dry_run": ("kubernetes",),
}


def _from(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= MOST_SHARDS:
            raise ArgumentTypeError(f"give a whole number from {least} to {MOST_SHARDS}")
        return int(text)

    return number


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "ei launch PATH... --shards N [options] [-- pytest's options]"
    add_paths(parser)
    add_model(parser)
    add = parser.add_argument
    add("--shards", required=True, type=_from(1), metavar="N", help="how many parts to run")
    add("--on", choices=("local", *_CLUSTERS), help="default: the one that is present")
    add("-o", "--out", type=Path, metavar="FILE", help="the joined record; default: with the logs")
    add("--retries", type=_from(0), default=2, metavar="N", help="of a killed shard; default 2")
    add("--logs", type=Path, default=".ei-launch", metavar="FOLDER", help="default .ei-launch")
    add = partial(parser.add_argument_group("on a cluster").add_argument, default=SUPPRESS)
    add("--cpus", type=_from(1), metavar="N", help="for each shard; default 2")
    add("--gpus", type=_from(0), metavar="N", help="for each shard; default 0")
    add("--minutes", type=_from(1), metavar="N", help="Slurm, Kubernetes: time limit; default 120")
    add("--sbatch", action="append", metavar="KEY=VALUE", help="Slurm: such as partition=gpu")
    add("--image", help="Kubernetes: an image that holds pytest-ei and the claims")
    add("--namespace", help="Kubernetes: default: kubectl's own")
    add("--pod", type=Path, metavar="FILE", help="Kubernetes: a pod spec to start from")
    add("--dry-run", action="store_true", help="Kubernetes: print the Job, and run nothing")
    parse = parser.parse_known_args

    def parse_up_to_dashes(arguments: Sequence[str], namespace: Any = None) -> Any:
        """argparse would take what follows `--` for paths, or refuse it."""
        end = [*arguments, "--"].index("--")
        options, unknown = parse(arguments[:end], namespace)
        options.pytest = list(arguments[end + 1 :])
        return options, unknown

    parser.parse_known_args = parse_up_to_dashes  # type: ignore[method-assign, assignment]


def run(options: Namespace) -> int:
    from pytest_ei.distributed.engines import Request, detect, new_name, open_engine
    from pytest_ei.distributed.engines.manifest import manifest
    from pytest_ei.distributed.launching import Launch
    from pytest_ei.distributed.task import Task
    from pytest_ei.files.writing import write_whole
    from pytest_ei.record.runs import make_record, record_text

    given = {key: value for key, value in vars(options).items() if key in _TAKEN_BY}
    keys = {key: value for key, value in given.items() if key != "dry_run"}
    keys["sbatch"] = _flags(keys.get("sbatch", ()))
    request = Request(**keys)
    on, why = (options.on, "--on") if options.on else detect(request)
    _refuse_misfits(options, list(given), f"{on} ({why})", on)
    arguments = [*options.paths, *model_arguments(options.model, options.refit), *options.pytest]
    shard = partial(Task, count=options.shards, arguments=arguments)
    indices = range(1, options.shards + 1)
    if on == "kubernetes":
        name = new_name()
        job = manifest(request, [shard(i, cwd=Path(), folder=Path()) for i in indices], name, name)
        if "dry_run" in given:
            print(job)
            return 0
    say(f"{options.shards} shards on {on} ({why})")
    engine, folder = open_engine(on, request, say), _new_folder(options.logs)
    out = options.out or folder / "record.json"
    # Whatever happens from here on, an earlier run's record does not stand for this one.
    write_whole(out, record_text(make_record(errors=["the launch did not finish"])))
    tasks = [shard(index, cwd=Path.cwd(), folder=folder) for index in indices]
    merged = Launch(engine, tasks, options.retries, say).run()
    show_merged(merged, out)
    say(f"record: {out}\nlogs: {folder}")
    return merged.exit


def _flags(entries: Sequence[str]) -> dict[str, str | bool]:
    if any("\n" in entry for entry in entries):
        raise ClaimError("--sbatch: give one KEY=VALUE for each, on one line")
    pairs = (entry.lstrip("-").partition("=") for entry in entries)
    return {key.replace("-", "_"): value if equals else True for key, equals, value in pairs}


def _refuse_misfits(options: Namespace, given: Sequence[str], place: str, on: str) -> None:
    from pytest_ei.report.destinations import check_file
    from pytest_ei.spec.models.override import repeated_names

    if repeated := repeated_names(options.model):
        raise ClaimError(
            f"--model: `{repeated[0]}` is given twice; launch once for each checkpoint, "
            "and give their records to `ei checkpoints`"
        )
    for key in given:
        if on not in _TAKEN_BY[key]:
            raise ClaimError(
                f"--{key.replace('_', '-')} is for {' or '.join(_TAKEN_BY[key])}, "
                f"and this would run on {place}"
            )
    if {each.partition("=")[0] for each in options.pytest} & {"--ei-json", "--ei-shard"}:
        raise ClaimError("`ei launch` sets --ei-shard and --ei-json itself; use --shards and -o")
    if "--ei-update" in options.pytest and on in ("ray", "kubernetes"):
        raise ClaimError(
            f"on {on}, --ei-update would leave the baselines on other machines; "
            "record them with --on local"
        )
    if options.out:
        check_file("-o", options.out, (".json",))


def _new_folder(parent: Path) -> Path:
    folder = parent.absolute() / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    folder.mkdir(parents=True)
    (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return folder
