"""The branches of a model, of a run or of a config's system, and the files that they get."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

import numpy as np
import torch

from symred.analysis.branches.family import Family
from symred.analysis.branches.search import BranchSearch
from symred.app.config.resolve import ResolvedConfig, resolve
from symred.app.config.sources import Table
from symred.app.pipeline.folders import CONFIG, data_sections
from symred.data.layout import Layout, require_count
from symred.errors import UserError, unknown
from symred.interfaces import Presentation, System
from symred.job import Job, threads_for, torch_defaults
from symred.library.branches import Branches
from symred.library.model import Model
from symred.report.branches import add_branches
from symred.report.page import PAGE

ROUGH = (
    "The model jumps by {:.1%} of a state where it changes chart. Faint orbits, and bifurcations "
    "that lie close together, may be its own: compare with the solver, if there is one."
)
FILE, OWN_PAGE = "branches.nc", "branches.html"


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
        for name, value in self.parameters.items():
            if not _is_number(value):
                raise UserError(f"Hold '{name}' at one finite number, not {value!r}.")
        if not require_count(self.most, "most"):
            raise UserError("`most` must be at least 1.")

    @torch_defaults()
    def of_model(self, model: Model, system: System | None = None) -> Branches:
        """In a model, along one of its parameters. The `system` behind it has the observables."""
        space, along = model.control_space, self.along
        if self.solver:
            raise UserError("A model alone has no solver: give its run folder, or a config.")
        if along not in space.names or not model.extent:
            raise unknown("parameter of this model", along, space.names)
        if along in space.constant:
            raise UserError(f"'{along}' never varied in training, so the model knows no branches.")
        trained = (space.parameters | space.inputs)[along]
        between = self._range(trained)
        ends = [space.values({**self.parameters, along: value}) for value in between]
        notes = [f"The input {n} is held at 0." for n in space.inputs if n not in self._named]
        rows = [row[: len(space.parameters)].tolist() for row in ends if space.parameters]
        if "extrapolation" in map(space.place, rows):
            notes.append(f"This extrapolates the model, which knows {space.describe_range()}.")
        notes += model.verdict.warnings[:1]

        def shown_at(value: float) -> tuple[Presentation, Layout]:
            if not (system and system.solver):
                return system or Presentation(), model.layout
            own = system.at({**self.parameters, along: value})
            return own, own.layout

        family = Family.of_model(model, model.extent, along, between, self.parameters, shown_at)
        return self._search(family, notes)

    @torch_defaults()
    def of_run(self, model: Model, folder: Path) -> Branches:
        """In the run's model if that has the parameter, and else in its system's solver."""
        if not (folder / CONFIG).is_file():  # It holds only a saved model.
            branches = self.of_model(model)
            branches.report(folder / OWN_PAGE)
        else:
            setup = _resolved(data_sections(folder, "symmetry"))
            # Without a range, a name can only be meant for one of the model's own.
            names = model.control_space.names
            known = (
                self.along in names or (names and self.between is None) or not setup.system.solver
            )
            in_model = known and not self.solver
            branches = self.of_model(model, setup.system) if in_model else self._of_solver(setup)
            add_branches(branches, folder)
        branches.save(folder / FILE)
        return branches

    @torch_defaults()
    def of_config(self, source: str | Path | Table) -> Branches:
        """In the solver of a config's system, along one of its settings."""
        return self._of_solver(_resolved(source))

    def _of_solver(self, setup: ResolvedConfig) -> Branches:
        system, data = setup.system, setup.config.data
        if not (system.solver and data.dt):
            raise UserError("This system is known only by its data, so it has no solver to follow.")

        def system_at(value: float) -> System:
            return system.at({**self.parameters, self.along: value})

        swept = (data.parameters or {}).get(self.along)
        between = self._range((min(swept), max(swept)) if swept else None)
        rng = Job(data.seed).rng("branches")
        with threads_for(0):
            family = Family.of_solver(system_at, self.along, between, setup.symmetry, data.dt, rng)
        return self._search(family, [])

    @property
    def _named(self) -> list[str]:
        return [self.along, *self.parameters]

    def _range(self, known: tuple[float, float] | None) -> tuple[float, float]:
        if (between := known if self.between is None else self.between) is None:
            raise UserError(f"Give the range of '{self.along}' as `between`, such as 0 and 2.")
        if not (
            np.shape(between) == (2,) and all(map(_is_number, between)) and between[0] != between[1]
        ):
            raise UserError(f"`between` must be two different numbers, not {between!r}.")
        return float(min(between)), float(max(between))

    def _search(self, family: Family, notes: list[str]) -> Branches:
        # A branch is a long chain of small steps, which threads would only slow down.
        with threads_for(0), torch.no_grad():
            search = BranchSearch(family.with_kept_symmetry(), self.most)
            if len(search.family.symmetry.finite) < len(family.symmetry.finite):
                notes = [*notes, "At these values, a part of the declared symmetry does not hold."]
            if jump := search.family.roughness:
                notes = [*notes, ROUGH.format(jump)]
            search.run()
            return Branches.of(search, notes)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _resolved(source: str | Path | Table) -> ResolvedConfig:
    return resolve(source, {"device": "cpu"}, fits=False)


def written(branches: Branches, source: Path, out: Path | None) -> tuple[Path, Path]:
    """The NetCDF file and the report: those that a run has got, or else new ones in `out`."""
    if source.is_dir() and not out:
        return source / FILE, source / (PAGE if (source / CONFIG).is_file() else OWN_PAGE)
    out = out or Path("runs") / f"{source.stem}-branches"
    return branches.save(out / FILE), branches.report(out / OWN_PAGE)
