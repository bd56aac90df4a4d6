"""Claims as frozen data, the files they are read from, and their registration. No torch."""

# Each defines kinds of target.
from pytest_ei.spec import circuit, coalition, components, latents, subspaces  # noqa: F401
