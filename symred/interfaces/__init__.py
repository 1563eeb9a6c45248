"""What a plugin can provide. Every name here is also a name of `symred` itself."""

from symred.data.settings import DataSettings
from symred.interfaces.chart import Chart
from symred.interfaces.classifier import Classifier
from symred.interfaces.component import Component, Plan
from symred.interfaces.dynamics import Conditions, Dynamics
from symred.interfaces.finding import Finding
from symred.interfaces.group import SymmetryGroup
from symred.interfaces.indicator import Indicator, LinearIndicator
from symred.interfaces.latent_data import LatentData
from symred.interfaces.presentation import Bursts, JointPdf, Presentation
from symred.interfaces.reducer import Evidence, Reducer
from symred.interfaces.solver import Solver
from symred.interfaces.source import DataSource
from symred.interfaces.system import SimulatedSystem, System

__all__ = [
    "Bursts",
    "Chart",
    "Classifier",
    "Component",
    "Conditions",
    "DataSettings",
    "DataSource",
    "Dynamics",
    "Evidence",
    "Finding",
    "Indicator",
    "JointPdf",
    "LatentData",
    "LinearIndicator",
    "Plan",
    "Presentation",
    "Reducer",
    "SimulatedSystem",
    "Solver",
    "SymmetryGroup",
    "System",
]
