"""Print the JSON Schema that gives editors completion."""

from argparse import ArgumentParser, Namespace

_FILES = ("claim", "labels", "model", "dictionary", "taxonomy")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", choices=_FILES, default="claim", help="default: claim")


def run(options: Namespace) -> int:
    from pytest_ei.api import Claim, Dictionary, Model
    from pytest_ei.frozen import Frozen
    from pytest_ei.plugin.search import add_project_kinds
    from pytest_ei.spec.claims.taxonomy import Taxonomy
    from pytest_ei.spec.editor.schema import schema_text
    from pytest_ei.spec.labels.suite import Suite

    add_project_kinds()
    classes: list[type[Frozen]] = [Claim, Suite, Model, Dictionary, Taxonomy]
    print(schema_text(classes[_FILES.index(options.file)]), end="")
    return 0
