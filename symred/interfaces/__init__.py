"""The seven things that a plugin can provide. Public."""

from symred.interfaces.chart import Chart
from symred.interfaces.classifier import Classifier
from symred.interfaces.component import Component, Plan
from symred.interfaces.dynamics import Conditions, Dynamics
from symred.interfaces.group import SymmetryGroup
from symred.interfaces.indicator import Indicator, LinearIndicator
from symred.interfaces.latent_data import LatentData
from symred.interfaces.reducer import Evidence, Reducer
from symred.interfaces.simulated import SimulatedSystem
from symred.interfaces.system import Bursts, DataSettings, Finding, JointPdf, System

__all__ = [
    "Bursts",
    "Chart",
    "Classifier",
    "Component",
    "Conditions",
    "DataSettings",
    "Dynamics",
    "Evidence",
    "Finding",
    "Indicator",
    "JointPdf",
    "LatentData",
    "LinearIndicator",
    "Plan",
    "Reducer",
    "SimulatedSystem",
    "SymmetryGroup",
    "System",
]
