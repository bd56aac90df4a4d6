"""Reads the command line, and turns a fault in the user's files or machine into a message."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pytest_ei.cli import commands
from pytest_ei.cli.conventions import say
from pytest_ei.errors import ClaimError, Unknown

# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _CLOSED_PIPE = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr: a pipe on Windows cannot carry every character of a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            options = command_line().parse_args(arguments)
            return options.command(options)
        finally:
            _flush()
    except BrokenPipeError:
        return _CLOSED_PIPE
    except KeyboardInterrupt:
        say("ei: interrupted")
        return _INTERRUPTED
    except (ClaimError, OSError, Unknown) as error:
        step = getattr(error, "next_step", "")
        say(f"ei: {error}; {step}" if step else f"ei: {error}")
        return 1


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Or Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="ei", description="Work with interpretability claims.")
    parser.add_argument("--version", action="version", version=version("pytest-ei"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        name, summary = found.name.replace("_", "-"), module.__doc__
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=module.run)
        module.add_arguments(subparser)
    return parser
