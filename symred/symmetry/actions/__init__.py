"""The continuous symmetries, each a family of maps T(φ) with T(φ) T(ψ) = T(φ + ψ)."""

from symred.symmetry.actions.action import ContinuousAction
from symred.symmetry.actions.internal import PHASE_ROTATION, FieldRotation, PhaseRotation
from symred.symmetry.actions.open_shift import OpenShift
from symred.symmetry.actions.rotation import PlaneRotation
from symred.symmetry.actions.shift import Shift
from symred.symmetry.actions.turning import ROTATION, Turning

__all__ = [
    "PHASE_ROTATION",
    "ROTATION",
    "ContinuousAction",
    "FieldRotation",
    "OpenShift",
    "PhaseRotation",
    "PlaneRotation",
    "Shift",
    "Turning",
]
