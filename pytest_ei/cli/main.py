"""Reads the command line, and turns a fault in the user's files into a message."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pytest_ei.cli import commands
from pytest_ei.errors import ClaimError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="ei", description="Work with interpretability claims.")
    parser.add_argument("--version", action="version", version=version("pytest-ei"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        name, summary = found.name.replace("_", "-"), module.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=module.run)
        module.add_arguments(subparser)
    options = parser.parse_args(arguments)
    try:
        return options.command(options)
    except (ClaimError, OSError) as error:
        print(f"ei: {error}", file=sys.stderr)
        return 1
