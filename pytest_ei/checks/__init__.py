"""One module for each kind of check. A module here is found by being here.

Collecting claims imports them all, so each imports the runtime only when it runs.
"""

import importlib
import pkgutil

import pytest_ei.targets  # noqa: F401  (whoever reads a claim needs both kinds)

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
