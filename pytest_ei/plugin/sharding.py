"""`--ei-shard I/N` runs one share of the claims."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError

import pytest

from pytest_ei.distributed import MOST_SHARDS


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ei").addoption(
        "--ei-shard", type=_shard, metavar="I/N", help="run share I of N; `ei merge` joins them"
    )


def _shard(text: str) -> str:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise ArgumentTypeError(
            f"write I/N, such as 1/4, with I from 1 to N and N at most {MOST_SHARDS}; not {text!r}"
        )
    return text


def pytest_configure(config: pytest.Config) -> None:
    if not (shard := config.getoption("ei_shard")):
        return
    if config.getoption("lf", False) or config.getoption("stepwise", False):
        raise pytest.UsageError(
            "--ei-shard cannot go with --lf or --sw: each machine would split different tests"
        )
    from pytest_ei.plugin.share import Share

    config.pluginmanager.register(Share(config, *map(int, shard.split("/"))), "ei-share")
