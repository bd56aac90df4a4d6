"""Write a monitor that has passed to a safetensors file, with its threshold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_ei.cli.conventions import say
from pytest_ei.errors import ClaimError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("claim", metavar="CLAIM", help="a claim file or id")
    parser.add_argument("out", metavar="FILE", type=Path, help="a new .safetensors file")
    parser.add_argument(
        "--number", type=int, default=1, metavar="N", help="which of its monitors; default 1"
    )
    parser.add_argument("--device", help="default: a GPU if there is one")


def run(options: Namespace) -> int:
    from pytest_ei.checks.evidence.monitor import Monitor
    from pytest_ei.gates.cached import judged
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.report.words import printable
    from pytest_ei.runtime.options import Options, Progress
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.runtime.study import Study
    from pytest_ei.verdict import Gate, Status

    if options.out.exists():
        raise ClaimError(f"{options.out} exists already; name a new file")
    claims = list(find_claims([options.claim]))
    if len(claims) != 1:
        raise ClaimError(f"{options.claim} holds {len(claims)} claims; name one, by its id")
    study = Study(claims[0], Options(options.device, progress=Progress(say)))
    monitors = [(i, e) for i, e in enumerate(study.claim.evidence) if isinstance(e, Monitor)]
    if not 0 < options.number <= len(monitors):
        raise ClaimError(
            f"{options.claim} has no monitor number {options.number}; "
            f"there are {len(monitors)} under its `evidence`"
        )
    index, monitor = monitors[options.number - 1]
    found = judged(study, Gate.EVIDENCE)[0][index]
    if found.status is not Status.PASS:
        said = filter(None, [found.reason, found.next_step])
        raise ClaimError(printable(f"the monitor has not passed: {'; '.join(said)}"))
    content = monitor.exported(monitor.applied_to(Setup.of(study))).as_bytes()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_bytes(content)
    print(printable(f"{options.out}: {'; '.join([found.reason, *found.notes])}"))
    return 0
