"""Where the tool keeps what is no part of the user's project."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`EI_CACHE`, or else the user's cache folder on this platform."""
    return Path(os.environ.get("EI_CACHE") or platformdirs.user_cache_dir("pytest-ei")).expanduser()
