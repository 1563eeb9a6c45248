"""States that a user hands to a model, matched to its layout; and results labelled as they were."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.arrays import as_numbers
from symred.data.layout import FIELD_AXIS, Axis, Layout
from symred.errors import UserError
from symred.io.description import TIME, Description
from symred.io.files import read_file
from symred.io.labelled import STATE, from_xarray, is_pandas, is_xarray
from symred.io.matching import among, arranging, require_same_units
from symred.io.roles import Roles
from symred.io.table import Table
from symred.io.variable import Variable, Variables, bare, position_of, reading

Times = NDArray[Any] | None


@dataclass(frozen=True)
class Given:
    """States in the layout's own order, and the way back to the kind of object that held them."""

    array: NDArray[Any]
    label: Callable[[NDArray[Any], Times], Any] = lambda states, times: states
    """For states (*batch, *state), or (*batch, time, *state) at these times."""
    batch_names: Sequence[str] = ()
    """What an xarray object calls the batch axes."""


def given_states(states: Any, layout: Layout) -> Given:
    """Match xarray and pandas objects by name, and anything else by position."""
    if is_xarray(states):
        array, dims = _arranged(from_xarray(states), layout)
        label = partial(_as_xarray, like=states, dims=dims, layout=layout)
        return Given(array, label, dims[: len(dims) - len(layout.names)])
    if is_pandas(states) and len(layout.user_shape) == 1:
        rows = states if states.ndim == 2 else states.to_frame().T
        if states.ndim == 1 and len(states) != layout.user_shape[0] == 1:
            rows = states.to_frame()  # Several values of the one variable.
        names = _columns(list(rows.columns), layout)
        array = as_numbers(rows[names].infer_objects().to_numpy())
        single = states.ndim == 1 and len(rows) == 1
        return Given(
            array[0] if single else array,
            lambda found, times: _as_pandas(found, times, rows, names),
        )
    return Given(as_numbers(states))


def read_states(path: Path, layout: Layout) -> NDArray[Any]:
    """The states in a file, in the layout's order."""
    contents, shape = read_file(path), layout.user_shape
    if isinstance(contents, Table):
        names = [column.name for column in contents.columns]
        by_name = len(shape) == 1 and _shares_names(names, layout)
        said = Description(
            variable=list(layout.axes[0].labels) if by_name else None, trajectory=False
        )
        columns = [
            contents.columns[i]
            for i in Roles.of(contents, said, str(path), timed=len(names) != shape[-1]).state
        ]
        if by_name:
            _require_units([column.unit for column in columns], layout)
        contents = {STATE: Variable([np.stack([column.values for column in columns], 1)])}
    with reading(path):
        return _arranged(contents, layout)[0]


def _shares_names(names: list[Any], layout: Layout) -> bool:
    """Names count if both sides have some."""
    return bool(layout.field_labels) and any(isinstance(name, str) and name for name in names)


def _columns(names: list[Any], layout: Layout) -> list[Any]:
    if not _shares_names(names, layout):
        return names
    known = list(map(str, names))
    return [
        names[position_of(label, known, "variable of the start")] for label in layout.field_labels
    ]


def _require_units(units: list[str], layout: Layout) -> None:
    try:
        require_same_units((), units, (), layout.units)
    except UserError as error:
        raise UserError(f"The start does not match the model. {error}") from None


def _arranged(variables: Variables, layout: Layout) -> tuple[NDArray[Any], list[str]]:
    """The states among these variables, and the names that their axes had there."""
    known = {bare(name.rpartition("/")[2]): name for name in variables}
    labels = [known.get(bare(label.rpartition("/")[2])) for label in layout.field_labels]
    wanted = [Axis(name="order", size=2)] * (layout.order - 1) + list(layout.axes)
    if labels and all(labels):
        fields = [variables[name] for name in labels if name]
        place = layout.names.index(FIELD_AXIS) - len(wanted)
        wanted.pop(place)
        arrays, dims = zip(*(_matched(variable, wanted) for variable in fields), strict=True)
        _require_units([variable.unit for variable in fields], layout)
        if any(other != dims[0] for other in dims):
            raise UserError(f"The fields differ in their axes: {dims}.")
        names = dims[0]
        names.insert(len(names) + 1 + place, FIELD_AXIS)
        return np.stack(arrays, place), names
    variable = variables[_holding_states(variables, layout)]
    _require_units([variable.unit] * len(layout.units), layout)
    return _matched(variable, wanted)


def _holding_states(variables: Variables, layout: Layout) -> str:
    shape = layout.user_shape

    def fits(variable: Variable) -> bool:
        own = variable.parts[0].shape
        if variable.dims:
            return (
                set(shape) <= set(own)
                and len(own) >= len(shape)
                and variable.dims[0] not in variables.keys() - variable.coordinates.keys()
            )
        return bool(own[-len(shape) :] == shape or own == (*shape, 1))

    names = [n for n in (layout.name, STATE) if n in variables][:1]
    names = names or (
        list(variables) if len(variables) == 1 else [n for n, v in variables.items() if fits(v)]
    )
    if len(names) != 1:
        held = ", ".join(f"{name} {v.parts[0].shape}" for name, v in variables.items())
        raise UserError(
            f"Exactly one array must end in the shape {shape}, or be named 'state': found {held}."
        )
    return names[0]


def _matched(variable: Variable, wanted: list[Axis]) -> tuple[NDArray[Any], list[str]]:
    """With the wanted axes last. One that no name points to is the last of those left over."""
    array, dims = np.asarray(variable.parts[0][...]), list(variable.dims)
    if not dims:
        sizes = tuple(axis.user_size for axis in wanted)
        # MATLAB keeps a vector as a column, and a number as a matrix.
        array = (
            array.reshape(sizes)
            if array.shape in ((*sizes, 1), (1, 1))
            and len(sizes) < 2
            and array.size == np.prod(sizes)
            and array.shape != (1, *sizes)
            else array
        )
        return array, [f"dim_{i}" for i in range(array.ndim)]
    dims = [dim or f"dim_{i}" for i, dim in enumerate(dims)]
    places = {
        axis.name: dims.index(name)
        for axis in wanted
        for name in (axis.name, axis.alias)
        if name in dims
    }
    spare = [i for i in range(len(dims)) if i not in places.values()]
    for axis in reversed([axis for axis in wanted if axis.name not in places]):
        if axis.size == 1 and not (spare and array.shape[spare[-1]] == 1):
            array, dims, places[axis.name] = array[..., None], [*dims, axis.name], len(dims)
        elif not spare:
            raise UserError(f"The states have the axes {dims}, and lack '{axis.name}'.")
        else:
            places[axis.name] = spare.pop()
    order = [*spare, *(places[axis.name] for axis in wanted)]
    given = [
        _axis(axis.name, array.shape[places[axis.name]], variable, dims[places[axis.name]])
        for axis in wanted
    ]
    try:
        for axis in wanted:
            if picks := _order_of_points(variable, axis):
                array = array.take(picks, places[axis.name])
        return arranging(given, wanted)(array.transpose(order)), [dims[i] for i in order]
    except UserError as error:
        raise UserError(f"The start does not match the model. {error}") from None


def _order_of_points(variable: Variable, axis: Axis) -> list[int] | None:
    """Where a variable that says where its points lie holds each of the axis's."""
    if not axis.points:
        return None
    if variable.mesh:
        return among(variable.mesh.positions.numpy(), axis.points)
    if not variable.auxiliary.keys() >= set(axis.points.names):
        return None
    return among(
        np.stack([variable.auxiliary[n].values for n in axis.points.names], 1), axis.points
    )


def _axis(name: str, size: int, variable: Variable, dim: str) -> Axis:
    values = variable.coordinates[dim].values if dim in variable.coordinates else np.zeros(0)
    if values.dtype.kind in "OSU":
        return Axis(name=name, size=size, labels=tuple(values.astype(str).tolist()))
    real = values.dtype.kind in "iuf" and np.isfinite(values).all()
    return Axis(
        name=name, size=size, coordinates=tuple(values.astype(float).tolist()) if real else ()
    )


def _as_xarray(
    states: NDArray[Any], times: Times, like: Any, dims: list[str], layout: Layout
) -> Any:
    """Times count from the start, whose own time is kept as the coordinate "start"."""
    import xarray

    if times is not None and TIME in like.coords.keys() | like.dims:
        like, dims = like.rename({TIME: "start"}), ["start" if d == TIME else d for d in dims]
    batch, own = dims[: len(dims) - len(layout.names)], dims[-len(layout.names) :]
    names = [*batch, *[TIME] * (times is not None), *own]
    coordinates: dict[Any, Any] = {
        dim: list(axis.labels or axis.coordinates)
        for dim, axis in zip(own[layout.order - 1 :], layout.axes, strict=True)
        if axis.labels or axis.coordinates
    }
    if times is not None:
        coordinates[TIME] = (TIME, times, {"units": layout.time_unit} if layout.time_unit else {})
    result = xarray.DataArray(states, coordinates, names)
    # Back in the order of the points that the start had, with its very coordinates.
    fullest = max(from_xarray(like).values(), key=lambda variable: len(variable.dims))
    for dim, axis in zip(own[layout.order - 1 :], layout.axes, strict=True):
        if picks := _order_of_points(fullest, axis):
            result = result.isel({dim: np.argsort(picks)})
    for dim in own:
        if dim in coordinates and dim in like.indexes:
            wanted = like.indexes[dim]
            numeric = wanted.dtype.kind in "iuf"
            places = (
                result.indexes[dim].argsort()[wanted.argsort().argsort()]
                if numeric
                else [position_of(str(n), coordinates[dim], "field") for n in wanted]
            )
            result = result.isel({dim: places}).drop_vars(dim)
    result = result.assign_coords(
        {n: c for n, c in like.coords.items() if set(c.dims) <= set(names)}
    )

    def like_one(values: Any, start: Any) -> Any:
        values = values.squeeze(
            [d for d in own if d in values.dims and d not in start.dims], drop=True
        )
        inner = [dim for dim in start.dims if dim in own]
        values = (
            values.transpose(..., *inner) if times is not None else values.transpose(*start.dims)
        )
        return values.rename(start.name).assign_attrs(
            {k: v for k, v in start.attrs.items() if k in ("units", "long_name")}
        )

    if isinstance(like, xarray.DataArray):
        return like_one(result, like)
    if FIELD_AXIS in own and FIELD_AXIS not in like.dims and layout.field_labels:
        starts = {bare(str(name)): start for name, start in like.items()}
        parts = [
            (result.sel({FIELD_AXIS: n}, drop=True), starts[bare(n.rpartition("/")[2])])
            for n in layout.field_labels
        ]
    else:
        parts = [(result, like[_holding_states(from_xarray(like), layout)])]
    return xarray.Dataset({start.name: like_one(values, start) for values, start in parts})


def _as_pandas(states: NDArray[Any], times: Times, rows: Any, names: list[Any]) -> Any:
    """A row for each state: indexed by the time since the start, and by the start if several."""
    import pandas as pd

    columns = [name for name in rows.columns if name in names]
    if times is None:
        frame = pd.DataFrame(np.atleast_2d(states), rows.index, names)[columns]
        return frame if states.ndim == 2 else frame.iloc[0]
    index = pd.Index(times, name=TIME)
    if states.ndim == 3:
        index = pd.MultiIndex.from_product([rows.index, index], names=["start", TIME])
    return pd.DataFrame(states.reshape(-1, len(names)), index, names)[columns]
