"""A mesh's arrays as variables: one for each scalar, and one for each component of a vector."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.points import COORDINATES, POINT_AXIS, Points
from symred.errors import UserError
from symred.io.description import TIME
from symred.io.matching import among
from symred.io.meshes.datasets import arrays
from symred.io.meshes.geometry import CELL_AXIS, Cells, points_of
from symred.io.meshes.series import Snapshots, snapshots_in
from symred.io.variable import ZERO, Coordinate, Variable, Variables, reading


@dataclass(frozen=True)
class _Component:
    """One number at each point, or in each cell."""

    values: NDArray[Any]
    axis: str
    array: str
    """The name of the array that it is part of."""
    direction: str


def read_mesh(path: Path) -> Variables:
    """The variables of one snapshot, or those of a series, which are read when they are sliced."""
    snapshots = snapshots_in(path)
    times, first = snapshots.times, snapshots.grid(0)
    components, cells = dict(_components(first)), Cells.of(first)
    meshes = {axis: points_of(cells, axis) for axis in {c.axis for c in components.values()}}
    series = _Series(path, snapshots, meshes) if times is not None and times.ndim else None
    # A flow that starts from rest has no velocity across its plane at first, but may gain one.
    last = dict(_components(snapshots.grid(-1))) if series else components
    floats = [c.axis for c in components.values() if c.values.dtype.kind == "f"]
    main = max((POINT_AXIS, CELL_AXIS), key=floats.count)

    def unused(name: str, part: _Component) -> str:
        across = part.direction in set(COORDINATES) - set(meshes[part.axis].names)
        if across and not (part.values.any() or last.get(name, part).values.any()):
            return f"{ZERO}, and the mesh is flat along {part.direction}"
        if floats and part.values.dtype.kind != "f":
            return "it holds whole numbers"
        if floats and part.axis != main:
            return f"it belongs to the {part.axis}s, and others to the {main}s"
        return ""

    return {
        name: Variable(
            [_Rows(series, name, part.values) if series else part.values],
            (TIME, part.axis) if series else (part.axis,),
            {} if times is None else {TIME: Coordinate(times)},
            mesh=meshes[part.axis],
            vector=part.array if part.direction else "",
            unused=unused(name, part),
        )
        for name, part in components.items()
    }


def _components(grid: Any) -> Iterator[tuple[str, _Component]]:
    solid = grid.GetNumberOfCells() and grid.GetMaxSpatialDimension()  # And no cloud of vertices.
    on_points, on_cells = arrays(grid.GetPointData()), arrays(grid.GetCellData()) if solid else {}
    on_cells = {"cells/" * (name in on_points) + name: held for name, held in on_cells.items()}
    for axis, held, count in (
        (POINT_AXIS, on_points, grid.GetNumberOfPoints()),
        (CELL_AXIS, on_cells, grid.GetNumberOfCells()),
    ):
        for array, values in held.items():
            if len(values) != count:
                raise ValueError(f"'{array}' has {len(values)} values for {count} {axis}s")
            columns = values.reshape(count, -1).T
            directions: Iterable[str] = (
                COORDINATES if len(columns) <= 3 else map(str, range(len(columns)))
            )
            directions = directions if len(columns) > 1 else ("",)
            for direction, row in zip(directions, columns, strict=False):
                name = f"{array}_{direction}" if direction else array
                yield name, _Component(row.copy(), axis, array, direction)


class _Series:
    """Keeps the snapshots that were read last, since each field asks for the same ones."""

    def __init__(self, path: Path, snapshots: Snapshots, meshes: dict[str, Points]) -> None:
        self.path, self.snapshots, self.meshes = path, snapshots, meshes
        self.times = np.asarray(snapshots.times)
        self.read = lru_cache(1)(lambda rows: [self._snapshot(index) for index in rows])

    def _snapshot(self, index: int) -> dict[str, NDArray[Any]]:
        with reading(self.path):
            components = dict(_components(grid := self.snapshots.grid(index)))
            cells = Cells.of(grid)
            found = {axis: points_of(cells, axis).positions.numpy() for axis in self.meshes}
        try:
            orders = {axis: among(found[axis], mesh) for axis, mesh in self.meshes.items()}
        except UserError as error:
            raise UserError(f"{self.at(index)} does not match the first. {error}") from None
        return {n: c.values[orders.get(c.axis) or slice(None)] for n, c in components.items()}

    def at(self, index: int) -> str:
        return f"{self.path}: the snapshot at t = {self.times[index]:g}"


class _Rows:
    """One component through a series, as an array (time, point)."""

    def __init__(self, series: _Series, name: str, first: NDArray[Any]) -> None:
        self.series, self.name = series, name
        self.shape, self.dtype = (len(series.times), len(first)), first.dtype

    def __getitem__(self, index: Any) -> NDArray[Any]:
        times, points = (slice(None), slice(None)) if index is ... else index
        rows = range(self.shape[0])[times]
        for row, snapshot in zip(rows, snapshots := self.series.read(rows), strict=True):
            if self.name not in snapshot:
                raise UserError(f"{self.series.at(row)} lacks '{self.name}'.")
        return np.stack([snapshot[self.name][points] for snapshot in snapshots])
