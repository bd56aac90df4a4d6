"""Write a first claim for your model."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_ei.cli.conventions import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a hub id or a folder")
    parser.add_argument(
        "folder", metavar="FOLDER", nargs="?", type=Path, default=".", help="default: this one"
    )
    parser.add_argument("--revision", help="a branch, tag or commit; default: the current commit")
    parser.add_argument("--dtype", default="float32", help="or bfloat16, float16, or auto: its own")
    parser.add_argument("--allow-pickle", action="store_true", help="load .bin weights")


def run(options: Namespace) -> int:
    from pytest_ei.api import Model
    from pytest_ei.cli.scaffold import Scaffold
    from pytest_ei.files.writing import write_together

    keys = {key: value for key, value in vars(options).items() if key in Model.model_fields}
    scaffold = Scaffold(Model(source=options.model, **keys), options.folder)
    say(f"opening {options.model} ...")
    files = scaffold.files()
    write_together(files)
    for path in files:
        print(f"wrote {os.path.relpath(path)}")
    claim = shlex.quote(os.path.relpath(scaffold.claim_file))
    print(f"\nRead the claim, then run:\n  ei register {claim}\n  pytest {claim}")
    return 0
