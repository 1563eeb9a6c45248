"""A simulated system at several values of its settings, as one source of data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from symred.analysis.checks.symmetry import stepper_checks
from symred.data.layout import Layout
from symred.data.simulation import DEFAULT_SNAPSHOTS
from symred.data.trajectories import Reader, Runs, Trajectories
from symred.errors import UserError
from symred.interfaces import DataSettings, Finding, Solver, System
from symred.job import Job
from symred.symmetry.group import Symmetry

Row = tuple[float, ...]


class Sweep(System):
    """The trajectories of `system` at each value in `data.parameters`, which become parameters.

    The layout is that of `system` itself. So if a length is swept, the model knows the fields by
    their values at the grid points, and the phases as angles.
    """

    def __init__(self, system: System, data: DataSettings) -> None:
        if not (system.solver and data.parameters):
            raise UserError(
                "data.parameters sweeps the settings of a simulated system. For recorded data, "
                "name them in system.parameters."
            )
        super().__init__(system.settings)
        self.system, self._data, self._names = system, data, tuple(sorted(data.parameters))
        for row in {*self._rows("train"), *self._rows("test")}:
            if self._at(row).layout.shape != system.layout.shape:
                raise UserError("data.parameters may not change the shape of a state.")

    @cached_property
    def layout(self) -> Layout:
        return self.system.layout.model_copy(update={"parameters": self._names})

    @property
    def solver(self) -> Solver | None:
        """At the system's own settings. `at` gives any other."""
        return self.system.solver

    def at(self, parameters: Mapping[str, float]) -> System:
        return self.system.at(parameters)

    def symmetry(self) -> dict[str, Any]:
        return self.system.symmetry()

    def check_data(self, settings: DataSettings) -> None:
        self.system.check_data(settings)

    def notes(self) -> Sequence[str]:
        return self.system.notes()

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        return self.system.observables(states)

    @property
    def fingerprint(self) -> Sequence[str]:
        return self.system.fingerprint

    def proofs(self, symmetry: Symmetry) -> Sequence[Finding]:
        """At both ends of the sweep: a symmetry may hold at one value alone, such as zero."""
        rows, worst = self._rows("train"), dict[str, Finding]()
        for row in dict.fromkeys((min(rows), max(rows))):
            for finding in self._findings(row, symmetry):
                if finding.law not in worst or finding.holds is False:
                    worst[finding.law] = finding
        return list(worst.values())

    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        rows, parts = self._rows(split), []
        each = {
            "snapshots": math.ceil((settings.snapshots or DEFAULT_SNAPSHOTS) / len(rows)),
            "test_trajectories": math.ceil(settings.test_trajectories / len(rows)),
        }
        for index, row in enumerate(rows):
            if folder := job.folder and job.folder / f"value-{index}":
                folder.mkdir(exist_ok=True)
            own = replace(job, seed=int(job.rng("sweep", index).integers(2**31)), folder=folder)
            parts.append(self._at(row).record(settings.model_copy(update=each), split, own))
        sizes = torch.tensor([len(part) for part in parts])
        rates = [part.derivatives for part in parts if part.derivatives]
        return Trajectories(
            self.layout,
            Runs([length for part in parts for length in part.runs.lengths]),
            parts[0].dt,
            _joined([part.read for part in parts], sizes),
            _joined(rates, sizes) if rates else None,
            controls=torch.tensor(rows, dtype=torch.float64).repeat_interleave(sizes, 0),
        )

    def _findings(self, row: Row, symmetry: Symmetry) -> Iterator[Finding]:
        system, images = self._at(row), {}
        for name, matrix in symmetry.control_maps().items():
            if solver := self._at(tuple((matrix.new_tensor(row) @ matrix).tolist())).solver:
                images[name] = solver
        yield from (proofs := () if images else system.proofs(symmetry))
        if not proofs and system.solver and self._data.dt:
            yield from stepper_checks(system.solver, symmetry, self._data.dt, images)

    def _rows(self, split: str) -> list[Row]:
        table = (split != "train" and self._data.test_parameters) or self._data.parameters
        assert table
        rows = list(zip(*(table[name] for name in self._names), strict=True))
        if split == "train" or self._data.test_parameters:
            return rows
        pairs = pairwise(sorted(set(rows)))
        return [tuple((a + b) / 2 for a, b in zip(*pair, strict=True)) for pair in pairs] or rows

    def _at(self, row: Row) -> System:
        return self.at(dict(zip(self._names, row, strict=True)))


def _joined(readers: Sequence[Reader], sizes: Tensor) -> Reader:
    """One reader of all the snapshots, numbered straight through."""
    ends = sizes.cumsum(0)

    def read(indices: Tensor) -> Tensor:
        owners = torch.bucketize(indices.contiguous(), ends, right=True)
        pieces = [
            readers[owner](indices[owners == owner] - (ends - sizes)[owner])
            for owner in owners.unique().tolist() or [0]
        ]
        return torch.cat(pieces)[owners.argsort(stable=True).argsort()]

    return read
