"""Where the tool keeps what is no part of the user's project."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("EI_CACHE") or platformdirs.user_cache_dir("pytest-ei")).expanduser()
