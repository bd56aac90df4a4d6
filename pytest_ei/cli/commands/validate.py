"""Say how far each design could go, before any model is run."""

from argparse import ArgumentParser, Namespace

from pytest_ei.cli.conventions import add_paths


def add_arguments(parser: ArgumentParser) -> None:
    add_paths(parser)


def run(options: Namespace) -> int:
    from pytest_ei.gates.validate import review_design
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.report.validate import review_lines
    from pytest_ei.runtime.study import Study

    within_reach = True
    for located in find_claims(options.paths):
        seen = review_design(Study(located))
        print(*review_lines(seen), "", sep="\n")
        within_reach &= seen["within_reach"]
    return 0 if within_reach else 1
