"""The branches of a model, of a run or of a config's system, and the files that they get."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import torch

from symred.analysis.branches.family import Family
from symred.analysis.branches.search import BranchSearch
from symred.app.config.resolve import resolve
from symred.app.config.sources import Table, read_source
from symred.app.pipeline.folders import CONFIG
from symred.app.pipeline.orbits import DATA_KEYS
from symred.data.layout import require_count
from symred.errors import UserError
from symred.job import Job, threads_for, torch_defaults
from symred.library.branches import Branches
from symred.library.model import Model
from symred.report.branches import add_branches
from symred.report.page import PAGE

FILE = "branches.nc"


@dataclass(frozen=True)
class Request:
    """What the user has asked for; see `symred.find_branches`."""

    along: str
    between: Sequence[float] | None = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    solver: bool = False
    most: int = 20

    def __post_init__(self) -> None:
        if self.along in self.parameters:
            raise UserError(f"'{self.along}' is followed, so it cannot be held at a value too.")
        if not require_count(self.most, "most"):
            raise UserError("`most` must be at least 1.")

    def of_model(self, model: Model) -> Branches:
        """In a model, along one of its parameters."""
        raise UserError(f"This model has no parameter '{self.along}'.")

    @torch_defaults()
    def of_run(self, model: Model, folder: Path) -> Branches:
        """In the run's model if that has the parameter, and else in its system's solver."""
        if not (folder / CONFIG).is_file():
            raise UserError(f"{folder} has no {CONFIG}, which names the run's system.")
        # As in loading, a folder's local plugins are run only if the user names them.
        table = read_source(folder / CONFIG)
        branches = self.of_config({k: v for k, v in table.items() if k in (*DATA_KEYS, "symmetry")})
        branches.save(folder / FILE)
        add_branches(branches, folder)
        return branches

    @torch_defaults()
    def of_config(self, source: str | Path | Table) -> Branches:
        """In the solver of a config's system, along one of its settings."""
        setup = resolve(source, {"device": "cpu"}, fits=False)
        system, dt = setup.system, setup.config.data.dt
        if not (system.solver and dt):
            raise UserError("This system is known only by its data, so it has no solver to follow.")
        between = self._range(None)

        def system_at(value: float) -> Any:
            values = {**self.parameters, self.along: value}
            s = system.settings
            if "parameters" in type(s).model_fields:
                return type(system)(s.model_copy(update={"parameters": s.parameters | values}))
            return type(system)(s.model_copy(update=values))

        rng = Job(setup.config.data.seed).rng("branches")
        with threads_for(0):
            family = Family.of_solver(system_at, self.along, between, setup.symmetry, dt, rng)
        return self._search(family, [])

    def _range(self, known: tuple[float, float] | None) -> tuple[float, float]:
        if (between := known if self.between is None else self.between) is None:
            raise UserError(f"Give the range of '{self.along}' as `between`, such as 0 and 2.")
        numbers = all(isinstance(end, Real) and math.isfinite(end) for end in between)
        if not (len(between) == 2 and numbers and between[0] != between[1]):
            raise UserError(f"`between` must be two different numbers, not {between!r}.")
        return float(min(between)), float(max(between))

    def _search(self, family: Family, notes: list[str]) -> Branches:
        search = BranchSearch(family, self.most)
        # A branch is a long chain of small steps, which threads would only slow down.
        with threads_for(0), torch.no_grad():
            search.run()
            return Branches.of(search, notes)


def written(branches: Branches, source: Path, out: Path | None) -> tuple[Path, Path]:
    """The NetCDF file and the report: those that a run has got, or else new ones in `out`."""
    if source.is_dir() and not out:
        return source / FILE, source / PAGE
    out = out or Path("runs") / f"{source.stem}-branches"
    return branches.save(out / FILE), branches.report(out / "branches.html")
