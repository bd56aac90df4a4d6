"""Judge claims and label suites, as pytest does, and print only the report."""

from argparse import ArgumentParser, Namespace

from pytest_ei.cli.conventions import add_paths

_VALUES = {
    "json": "write the record to this file",
    "html": "write the report as one page",
    "markdown": "append a summary to this file",
    "runs": "write a run folder under this one",
    "device": "default: a GPU if there is one",
}
_FLAGS = {
    "fast": "a quick look: few controls, no repeats, and not for publishing",
    "no-cache": "neither read nor write the cache",
    "update": "record the labels' baselines anew",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("-n", metavar="N", dest="workers", help="spread claims over N workers")
    for name, text in _FLAGS.items():
        parser.add_argument(f"--{name}", dest=name, action="store_true", help=text)
    for name, text in _VALUES.items():
        parser.add_argument(f"--{name}", help=text)


def run(options: Namespace) -> int:
    from pytest_ei.plugin.running import run_pytest

    given = vars(options)
    arguments = [f"--ei-{name}" for name in _FLAGS if given[name]]
    arguments += [f"--ei-{name}={given[name]}" for name in _VALUES if given[name]]
    if options.workers:
        arguments.append(f"--numprocesses={options.workers}")
    return run_pytest(options.paths, arguments)
