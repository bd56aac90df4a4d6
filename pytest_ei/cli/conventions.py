"""What the commands do alike."""

import sys
from argparse import ArgumentParser


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a claim file, folder or id")


def say(line: str) -> None:
    """Progress and remarks stay out of a command's output, which may be piped."""
    print(line, file=sys.stderr, flush=True)
