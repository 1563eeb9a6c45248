"""Which axis counts points that lie on no grid, and where those are."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, Axis
from symred.data.points import COORDINATES, POINT_AXIS, Points
from symred.errors import UserError
from symred.io.description import ORDER, Description
from symred.io.picking import Picked, values_of
from symred.io.variable import Coordinate, Variable


def located(axes: Sequence[Axis], picked: Picked, said: Description, source: str) -> list[Axis]:
    """The axes, with the points on the one that counts them, if there are any."""
    main = picked.fields[0]
    own = own_coordinates(main)
    if said.points is False or not (main.mesh or said.points or own):
        return list(axes)
    if main.mesh:
        if said.points:
            raise UserError(f"{source} is a mesh, which has its own points. Leave `points` out.")
        axis = _counting(axes, len(main.mesh), main.dims[-1])
        points = main.mesh if main.mesh.axis == axis.name else main.mesh.replace(axis=axis.name)
    else:
        rows = _named(picked, said, source) if said.points else own
        for name in rows.keys() & own.keys():
            if not _same(rows[name].values, own[name].values):
                raise UserError(f"`points` contradicts the coordinate '{name}' of {source}.")
        first = next(iter(rows.values()))
        if not said.points and first.along not in (a.alias or a.name for a in _free(axes)):
            return list(axes)
        axis = _counting(axes, first.values.size, first.along)
        points = _scattered(_Rows(rows), axis.name, first.unit)
    if axis.name in (*said.periodic, *said.coordinates):
        raise UserError(f"'{axis.name}' counts points, so it takes no `periodic` or `coordinates`.")
    if clash := [other.name for other in axes if other.name in points.names]:
        raise UserError(f"'{clash[0]}' names both an axis and a coordinate of the points.")
    found = axis.model_copy(update={"points": points, "coordinates": (), "unit": ""})
    return [found if other is axis else other for other in axes]


def own_coordinates(variable: Variable) -> dict[str, Coordinate]:
    """Two or three of x, y and z, if they run along one axis that has no positions itself."""
    rows = {
        name: row
        for name, row in sorted(variable.auxiliary.items())
        if name.lower() in COORDINATES and row.values.dtype.kind in "iuf"
    }
    dims = {row.along for row in rows.values()}
    if len(rows) < 2 or len(dims) > 1:
        return {}
    index = variable.coordinates.get(dims.pop())
    return {} if index and index.values.dtype.kind == "f" else rows


def weighted(axis: Axis, weights: NDArray[Any]) -> Axis:
    """The axis, with these weights for its points if it has any."""
    if not axis.points:
        return axis
    if weights.size != axis.size:
        raise UserError(f"`weights` must hold one number for each of the {axis.size} points.")
    points = axis.points.replace(weights=torch.tensor(weights.ravel(), dtype=torch.float64))
    return axis.model_copy(update={"points": points})


def _named(picked: Picked, said: Description, source: str) -> dict[str, Coordinate]:
    if isinstance(said.points, dict):
        rows = {name: values_of(held, picked, source) for name, held in said.points.items()}
        return {n: Coordinate(r.values.squeeze(), r.unit, r.along) for n, r in rows.items()}
    table = values_of(str(said.points), picked, source)
    if table.values.ndim != 2 or min(table.values.shape) > len(COORDINATES):
        raise UserError(
            f"`points` has the shape {table.values.shape}, and not (point, coordinate) with one to "
            "three coordinates."
        )
    columns = min(table.values.T, table.values, key=len)
    return {n: Coordinate(row, table.unit) for n, row in zip(COORDINATES, columns, strict=False)}


def _free(axes: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in axes if axis.name not in (FIELD_AXIS, ORDER)]


def _counting(axes: Sequence[Axis], count: int, dim: str) -> Axis:
    fitting = [axis for axis in _free(axes) if axis.size == count]
    named = [axis for axis in fitting if {axis.alias, axis.name} & {dim or POINT_AXIS, POINT_AXIS}]
    if len(found := named or fitting) != 1:
        sizes = {axis.name: axis.size for axis in axes}
        raise UserError(
            f"`points` gives {count} points, and a snapshot has the axes {sizes}. One of that "
            f'length must be named "{POINT_AXIS}" in `axes`.'
        )
    return found[0]


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 0, 1e-6 * abs(second).max())


class _Rows(dict[str, Coordinate]):
    """Coordinates as the key of a cache, so that many files share one triangulation."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Rows) and self._key() == other._key()

    def _key(self) -> tuple[Any, ...]:
        return tuple((name, row.values.shape, row.values.tobytes()) for name, row in self.items())


@lru_cache(1)
def _scattered(rows: _Rows, axis: str, unit: str) -> Points:
    return Points.scattered({name: row.values for name, row in rows.items()}, axis, unit)
