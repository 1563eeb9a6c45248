"""Symmetry reduction, and exactly equivariant low-dimensional models of dynamical systems.

Names are imported when first used, so that the command line and plugins start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symred.errors import ModelWarning, UserError
from symred.machine import importing
from symred.registry import Entry, hook

if TYPE_CHECKING:
    from symred.analysis.verdict import Verdict
    from symred.app.api import check, find_branches, find_orbits, load, run, study, system
    from symred.app.in_memory import find_symmetry, fit, reduce
    from symred.data.charted import ChartedData
    from symred.data.layout import Axis, Layout
    from symred.data.trajectories import Trajectories
    from symred.fitted import Fitted
    from symred.interfaces import (
        Bursts,
        Chart,
        Classifier,
        Conditions,
        DataSettings,
        DataSource,
        Dynamics,
        Evidence,
        Finding,
        Indicator,
        JointPdf,
        LatentData,
        LinearIndicator,
        Plan,
        Presentation,
        Reducer,
        SimulatedSystem,
        Solver,
        SymmetryGroup,
        System,
    )
    from symred.job import Job, progress
    from symred.library.branches import Branches
    from symred.library.model import Model
    from symred.library.reduction import Reduction
    from symred.library.scores import Scores
    from symred.model import Autoencoder, Code
    from symred.settings import Settings
    from symred.symmetry.detection.found import FoundSymmetry

__all__ = [
    "Autoencoder",
    "Axis",
    "Branches",
    "Bursts",
    "Chart",
    "ChartedData",
    "Classifier",
    "Code",
    "Conditions",
    "DataSettings",
    "DataSource",
    "Dynamics",
    "Entry",
    "Evidence",
    "Finding",
    "Fitted",
    "FoundSymmetry",
    "Indicator",
    "Job",
    "JointPdf",
    "LatentData",
    "Layout",
    "LinearIndicator",
    "Model",
    "ModelWarning",
    "Plan",
    "Presentation",
    "Reducer",
    "Reduction",
    "Scores",
    "Settings",
    "SimulatedSystem",
    "Solver",
    "SymmetryGroup",
    "System",
    "Trajectories",
    "UserError",
    "Verdict",
    "check",
    "find_branches",
    "find_orbits",
    "find_symmetry",
    "fit",
    "hook",
    "load",
    "progress",
    "reduce",
    "run",
    "study",
    "system",
]

_HOMES = (
    "settings",
    "job",
    "data.trajectories",
    "data.charted",
    "data.layout",
    "symmetry.detection.found",
    "interfaces",
    "model",
    "library.model",
    "library.reduction",
    "app.api",
    "app.in_memory",
    "library.branches",
)
"""The modules that hold those names, the quickest to import first."""

if not TYPE_CHECKING:

    @importing()
    def __getattr__(name: str) -> Any:
        for module in (import_module(f"symred.{home}") for home in _HOMES if name in __all__):
            # `symred.interfaces.system` is a module, and not the function that is meant.
            if callable(value := getattr(module, name, None)):
                return value
        raise AttributeError(f"module 'symred' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
