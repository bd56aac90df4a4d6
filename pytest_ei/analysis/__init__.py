"""Arrays in, findings out. No model and no pytest are needed."""

from pytest_ei.analysis.eigenmodes import Mode, Modes, modes
from pytest_ei.analysis.groups import Coalitions, coalitions
from pytest_ei.analysis.held_out import Persistence, persistence
from pytest_ei.analysis.similarity import Alignment, Measure, alignment
from pytest_ei.analysis.spectra import Spectrum, spectrum
from pytest_ei.analysis.surrogates import surrogate_p

__all__ = [
    "Alignment",
    "Coalitions",
    "Measure",
    "Mode",
    "Modes",
    "Persistence",
    "Spectrum",
    "alignment",
    "coalitions",
    "modes",
    "persistence",
    "spectrum",
    "surrogate_p",
]
