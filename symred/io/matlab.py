"""MATLAB files, v5 and v7.3."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from symred.errors import UserError
from symred.io.isolation import read_apart
from symred.io.variable import Variable, Variables, is_numeric

MOST_NESTING = 16
"""Deeper than any real struct, so that a file that refers to itself is refused."""


def read_matlab(path: Path) -> Variables:
    """SciPy crashes on some damaged v5 files, so a worker process reads those."""
    import h5py

    return _load(path) if h5py.is_hdf5(path) else read_apart(_load, path)


def _load(path: Path) -> Variables:
    import hdf5storage

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        contents = hdf5storage.loadmat(str(path), appendmat=False)
    parts: dict[str, list[Any]] = {}
    for key, value in contents.items():
        for name, array in () if key.startswith("__") else _leaves(key, value, 0):
            parts.setdefault(name, []).append(array)
    if not parts:
        raise UserError(
            f"{path} holds no numeric array. MATLAB objects, such as a Simulink output, a "
            "timeseries or a table, are opaque to other programs. Export their numbers in MATLAB: "
            "y = ts.Data; t = ts.Time; save('plain.mat', 'y', 't'), or table2array for a table."
        )
    return {name: Variable(arrays) for name, arrays in parts.items()}


def _leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The arrays in cells and structs: a field is `name.field`, and cells share their name."""
    if depth > MOST_NESTING:
        raise UserError(f"The variable {name} is nested more than {MOST_NESTING} deep.")
    if not isinstance(value, np.ndarray | np.generic) or type(value).__name__ == "MatlabOpaque":
        return
    value = np.asarray(value)
    if value.dtype.names and name.endswith("signals") and value.size > 1:
        # Simulink's signals are different variables of one run, not runs of one variable.
        for number, signal in enumerate(value.ravel("F"), 1):
            yield from _leaves(f"{name}({number})", signal, depth + 1)
    elif value.dtype.names:
        for field in value.dtype.names:
            yield from _leaves(f"{name}.{field}", value[field], depth + 1)
    elif value.dtype == object:
        for cell in value.ravel("F"):
            yield from _leaves(name, cell, depth + 1)
    elif is_numeric(value):
        yield name, value
