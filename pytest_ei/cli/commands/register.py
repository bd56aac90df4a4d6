"""Record claims in their folder's ei.lock."""

from argparse import ArgumentParser, Namespace

from pytest_ei.cli.conventions import add_paths


def add_arguments(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--reason", help="why a registered claim has changed")


def run(options: Namespace) -> int:
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.spec.lock import register

    for claim, outcome in register(find_claims(options.paths), options.reason).items():
        print(f"{outcome:<11}{claim}")
    return 0
