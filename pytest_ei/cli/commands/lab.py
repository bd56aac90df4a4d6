"""Show what a change of basis does to a claim."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(_options: Namespace) -> int:
    import tempfile

    from pytest_ei import api, lab

    print(lab.INTRODUCTION, "", "degrees  cosine  correlation  specificity  subspace R2", sep="\n")
    for row in map(lab.measure, lab.ANGLES):
        print("{:7.0f}  {:6.2f}  {:11.2f}  {:11.2f}  {:11.2f}".format(*row))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, claim in lab.rotation_claims().items():
            api.register(claim.defined_in(Path(folder, name)), root=folder)
            results.append(api.run(claim, root=folder))
            print(f"\n{results[-1]}", end="")
    return 0 if all(result.met for result in results) else 1
