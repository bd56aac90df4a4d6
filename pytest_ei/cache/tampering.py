"""The earlier name of `models_exposed`."""

from pytest_ei.cache.isolation import models_exposed as lent_out

__all__ = ["lent_out"]
