"""Train a TopK sparse dictionary."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from pytest_ei.cli.conventions import say
from pytest_ei.errors import ClaimError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("out", metavar="FOLDER", type=Path, help="a new folder to write it to")
    parser.add_argument("--model", required=True, help="a name in models/, a hub id or a folder")
    parser.add_argument("--site", required=True, help="such as blocks.6.hook_resid_post")
    parser.add_argument("--data", required=True, help="a corpus, with a passage on each line")
    for name in ("latents", "k", "samples", "seed"):
        parser.add_argument(f"--{name}", type=int, default=SUPPRESS, metavar="N")


def run(options: Namespace) -> int:
    from pytest_ei.spec.dictionary import Recipe
    from pytest_ei.spec.paths import Paths

    recipe = Recipe.parse({k: v for k, v in vars(options).items() if k in Recipe.model_fields})
    if options.out.exists():
        raise ClaimError(f"{options.out} exists already; name a new folder")
    from pytest_ei.runtime.options import Options, Progress
    from pytest_ei.runtime.training import train

    progress = Progress(say)
    progress.begin(str(options.out))
    share = train(recipe, Paths(Path.cwd(), Path.cwd()), Options(progress=progress), options.out)
    print(f"{options.out}: {recipe.latents} latents explain {share:.0%} of the training variance")
    return 0
