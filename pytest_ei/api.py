"""The public names, reached as `pytest_ei.NAME`."""

from pytest_ei.checks._evidence import Evidence, Measurement
from pytest_ei.checks._prediction import SignedPrediction as Prediction
from pytest_ei.checks.ablate import Ablate
from pytest_ei.checks.aligns import Aligns
from pytest_ei.checks.attends import Attends
from pytest_ei.checks.carries import Carries
from pytest_ei.checks.complete import Complete
from pytest_ei.checks.contrast import Contrast
from pytest_ei.checks.direct_effect import DirectEffect
from pytest_ei.checks.faithful import Faithful
from pytest_ei.checks.groups import Groups
from pytest_ei.checks.loudness import Loudness
from pytest_ei.checks.members import Members
from pytest_ei.checks.minimal import Minimal
from pytest_ei.checks.patch import Patch
from pytest_ei.checks.path import Path
from pytest_ei.checks.persists import Persists
from pytest_ei.checks.probe import Probe
from pytest_ei.checks.scrub import Scrub
from pytest_ei.checks.shape import Shape
from pytest_ei.checks.steer import Steer
from pytest_ei.checks.subset import Subset
from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.lab import rotation_claims
from pytest_ei.plugin.own_numbers import measured
from pytest_ei.plugin.standalone import Result, register, run
from pytest_ei.spec.across import Across
from pytest_ei.spec.circuit import Circuit
from pytest_ei.spec.claim import Claim
from pytest_ei.spec.coalition import Coalition
from pytest_ei.spec.components import Heads, MLPs, Neurons, Sweep
from pytest_ei.spec.data import Data
from pytest_ei.spec.dictionary import Dictionary
from pytest_ei.spec.ladder import Ladder, Mimic, Rung, Student
from pytest_ei.spec.latents import Latents
from pytest_ei.spec.located import load_claim as load
from pytest_ei.spec.mode import Mode
from pytest_ei.spec.model import Model
from pytest_ei.spec.signature import Signature, Source
from pytest_ei.spec.sources import ActivationSource, Stored
from pytest_ei.spec.subspaces import Coordinates, Direction, Layer
from pytest_ei.spec.system import System
from pytest_ei.spec.targets import Fit, Target
from pytest_ei.verdict import Disposition, Finding, Gate, Status

__all__ = [
    "Ablate",
    "Across",
    "ActivationSource",
    "Aligns",
    "Attends",
    "Carries",
    "Circuit",
    "Claim",
    "ClaimError",
    "Coalition",
    "Complete",
    "Contrast",
    "Coordinates",
    "Data",
    "Dictionary",
    "DirectEffect",
    "Direction",
    "Disposition",
    "Evidence",
    "Faithful",
    "Finding",
    "Fit",
    "Gate",
    "Groups",
    "Heads",
    "Ladder",
    "Latents",
    "Layer",
    "Loudness",
    "MLPs",
    "Measurement",
    "Members",
    "Mimic",
    "Minimal",
    "Mode",
    "Model",
    "Neurons",
    "Patch",
    "Path",
    "Persists",
    "Prediction",
    "Probe",
    "Result",
    "Rung",
    "Scrub",
    "Shape",
    "Signature",
    "Source",
    "Status",
    "Steer",
    "Stored",
    "Student",
    "Subset",
    "Sweep",
    "System",
    "Target",
    "Unknown",
    "load",
    "measured",
    "register",
    "rotation_claims",
    "run",
]
