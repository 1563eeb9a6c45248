"""The numeric arrays in users' files. Public. Nothing here unpickles or evaluates."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError
from symred.readers.binary import read_hdf5, read_netcdf, read_npy, read_npz
from symred.readers.matlab import read_matlab
from symred.readers.tables import read_table
from symred.readers.variable import TABLE, Variable, reading

__all__ = ["TABLE", "Variable", "read_file", "read_states"]

_READERS = {
    ".mat": read_matlab,
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), read_hdf5),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), read_netcdf),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".tab", ".out", ".asc"), read_table),
}


def read_file(path: Path) -> dict[str, Variable]:
    """Every numeric variable by name. Large formats are read only when a variable is sliced."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise UserError(f"Cannot read {path}: its name must end in {', '.join(_READERS)}.")
    with reading(path):
        variables = reader(path)
    if not variables:
        raise UserError(f"{path} holds no numeric array.")
    return variables


def read_states(path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
    """The one array in a file that holds states of this shape."""
    arrays = {name: variable.parts[0] for name, variable in read_file(path).items()}
    for name, array in arrays.items():
        if len(shape) == 1 and array.shape == (*shape, 1):  # A column, as MATLAB keeps vectors.
            arrays[name] = np.asarray(array[...])[:, 0]
    fitting = [name for name, array in arrays.items() if array.shape[-len(shape) :] == shape]
    fitting = ["state"] if "state" in fitting else fitting
    if len(arrays) > 1 and len(fitting) != 1:
        held = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise UserError(
            f"Exactly one array must end in the shape {shape}, or be named 'state': found {held}."
        )
    with reading(path):
        return np.asarray(arrays[(fitting or list(arrays))[0]][...])
