"""Data in memory, opened as the same variables and tables that files give."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from symred.arrays import as_numbers
from symred.errors import UserError
from symred.io.conventions import Decoded, text
from symred.io.variable import Coordinate, Variable, Variables, is_numeric

STATE = "state"
"""The name of an array that has none."""


def is_xarray(value: Any) -> bool:
    """Whether it is a DataArray or a Dataset. xarray is slow to import, so this never does."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.DataArray | xarray.Dataset)


def is_pandas(value: Any) -> bool:
    """Whether it is a DataFrame or a Series."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def from_array(values: Any) -> Variables:
    """A plain array, which says nothing about itself."""
    array = as_numbers(values)
    if array.size == 0 or array.ndim == 0:
        raise UserError("The trajectories hold no snapshots.")
    return {STATE: Variable([Decoded(array, {})])}


def from_xarray(data: Any) -> Variables:
    """The variables of a Dataset, or the one of a DataArray, with their axes and units."""
    named = data.data_vars if hasattr(data, "data_vars") else {data.name or STATE: data}
    return {str(name): _variable(array) for name, array in named.items() if is_numeric(array)}


def label_names(data: Any) -> list[str]:
    """The columns, variables, coordinates and attributes that could hold a control."""
    if is_pandas(data):
        return list(map(str, getattr(data, "columns", ())))
    if not is_xarray(data):
        return []
    variables = list(getattr(data, "data_vars", ()))
    return list(map(str, [*variables * (len(variables) > 1), *data.coords, *data.attrs]))


def labels_of(data: Any, names: Iterable[str]) -> Variables:
    """Those of the names that are coordinates or attributes of an xarray object, as variables."""
    if not is_xarray(data):
        return {}
    labels = {**data.attrs, **data.coords}
    held = (name for name in names if name in labels and name not in getattr(data, "data_vars", ()))
    return {name: Variable([np.asarray(labels[name])]) for name in held}


def _variable(array: Any) -> Variable:
    coordinates = {
        str(name): Coordinate(values.values, _unit(values))
        for name, values in array.coords.items()
        if values.dims in ((), (name,))
    }
    auxiliary = {
        str(name): Coordinate(values.values, _unit(values), str(values.dims[0]))
        for name, values in array.coords.items()
        if values.ndim == 1 and name not in coordinates
    }
    # xarray numbers the axes that were given no names.
    dims = tuple("" if dim == f"dim_{i}" else str(dim) for i, dim in enumerate(array.dims))
    values = Decoded(array.variable, _decoding(array))
    return Variable([values], dims if any(dims) else (), coordinates, _unit(array), auxiliary)


def _unit(array: Any) -> str:
    """xarray moves the unit of the times that it decodes out of the attributes."""
    return text(array.attrs.get("units", array.encoding.get("units")))


def _decoding(array: Any) -> dict[str, Any]:
    """The attributes, with a packed range unpacked if xarray has done so to the data."""
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    if (scale, offset) == (1, 0):
        return dict(array.attrs)
    slack = {"valid_min": -0.5, "valid_max": 0.5, "valid_range": np.array([-0.5, 0.5])}
    return dict(array.attrs) | {
        name: (np.asarray(limit) + slack[name]) * scale + offset
        for name, limit in array.attrs.items()
        if name in slack and np.asarray(limit).dtype.kind in "iu"
    }
