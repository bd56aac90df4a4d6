"""Train a TopK sparse dictionary."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from pytest_ei.cli.conventions import say
from pytest_ei.errors import ClaimError

_NUMBERS = {
    "latents": "the dictionary's size; default 1024",
    "k": "latents that fire at each token; default 16",
    "samples": "activations to train on, drawn with replacement; default 500000",
    "seed": "default 0",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("out", metavar="FOLDER", type=Path, help="a new folder to write it to")
    parser.add_argument("--model", required=True, help="a name in models/, a hub id or a folder")
    parser.add_argument("--site", required=True, help="such as blocks.6.hook_resid_post")
    parser.add_argument("--data", required=True, help="a corpus, with a passage on each line")
    for name, text in _NUMBERS.items():
        parser.add_argument(f"--{name}", type=int, default=SUPPRESS, metavar="N", help=text)


def run(options: Namespace) -> int:
    from pytest_ei.files.paths import Paths
    from pytest_ei.spec.models.dictionary import Recipe

    recipe = Recipe.parse({k: v for k, v in vars(options).items() if k in Recipe.model_fields})
    if options.out.exists():
        raise ClaimError(f"{options.out} exists already; name a new folder")
    say(f"opening {options.model} ...")
    from pytest_ei.runtime.dictionaries.training import train
    from pytest_ei.runtime.options import Options, Progress

    # Bound now, as the trainer runs with sys.stderr redirected.
    progress = Progress(partial(print, file=sys.stderr, flush=True))
    progress.begin(str(options.out))
    share = train(recipe, Paths(Path.cwd(), Path.cwd()), Options(progress=progress), options.out)
    print(f"{options.out}: {recipe.latents} latents explain {share:.0%} of the training variance")
    return 0
