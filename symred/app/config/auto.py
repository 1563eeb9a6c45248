"""The symmetry of a config's system, found from its training data."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from symred.data.noise import with_noise
from symred.interfaces import DataSettings, System
from symred.job import Job
from symred.registry import installed
from symred.symmetry.detection.found import FoundSymmetry

AUTO = "auto"
SIMULATED = {True: 2000, False: 20_000}
"""The snapshots to simulate: few if the solver itself can judge, and more if recurrences must."""


def is_auto(section: Any) -> bool:
    """Whether a `[symmetry]` section asks for the symmetry to be found."""
    return bool(section == AUTO or (isinstance(section, Mapping) and section == {"name": AUTO}))


def symmetry_of(system: System, settings: DataSettings, thorough: bool = True) -> FoundSymmetry:
    """It is judged by the system's solver, or else by equations behind the data or recurrences."""
    from symred.library.detection import search_symmetry

    system.check_data(settings)
    if system.solver:
        most = SIMULATED[system.witness(settings.dt or 1) is not None]
        settings = settings.model_copy(update={"snapshots": min(settings.snapshots or most, most)})
    with tempfile.TemporaryDirectory() as folder:
        job = Job(settings.seed, folder=Path(folder))
        data = system.record(settings, "train", job)
        data = with_noise(data, settings.noise, job) if settings.noise else data
        equations = system if system.solver else installed().solver_behind(data)
        return search_symmetry(system, data, equations, thorough)
