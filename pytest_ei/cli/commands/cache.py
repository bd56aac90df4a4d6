"""Show the cache's size, clear it, or say which claims it can keep."""

import shutil
from argparse import ArgumentParser, Namespace

from pytest_ei.cli.conventions import add_paths


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="its folder, size and bound (the default)")
    clear = actions.add_parser("clear", help="remove results and activations")
    clear.add_argument("--dictionaries", action="store_true", help="and trained dictionaries")
    explain = actions.add_parser("explain", help="whether each claim can be cached, or why not")
    add_paths(explain)


def run(options: Namespace) -> int:
    from pytest_ei.cache import store
    from pytest_ei.cache.trained import dictionaries_folder
    from pytest_ei.files.paths import cache_folder

    if options.action == "explain":
        return _explain(options.paths)
    most, trained = store.bound(), dictionaries_folder()
    if options.action == "clear":
        for file, _ in store.entries():
            file.unlink(missing_ok=True)
        # By the form of their names, in case EI_CACHE is a folder with dictionaries of the user's.
        for folder in trained.glob("[0-9a-f]" * 32) if options.dictionaries else ():
            shutil.rmtree(folder)
    sizes = [size for _, size in store.entries()]
    weights = [file.stat().st_size for file in trained.glob("*/*.safetensors")]
    print(cache_folder())
    print(f"results and activations: {len(sizes)}, {sum(sizes) / 1e6:.1f} of {most / 1e6:g} MB")
    print(f"trained dictionaries: {len(weights)}, {sum(weights) / 1e6:.1f} MB")
    return 0


def _explain(paths: list[str]) -> int:
    from functools import partial

    from pytest_ei.cache.isolation import Uncacheable
    from pytest_ei.cache.namespace import CacheNamespace
    from pytest_ei.errors import ClaimError
    from pytest_ei.gates.cached import describe_claim
    from pytest_ei.plugin.search import find_claims
    from pytest_ei.runtime.options import Options

    for located in find_claims(paths):
        try:
            CacheNamespace(partial(describe_claim, located, Options()))
            print(f"{located.id}: can be cached")
        except (Uncacheable, ClaimError) as reason:
            print(f"{located.id}: always recomputed: {reason}")
    return 0
