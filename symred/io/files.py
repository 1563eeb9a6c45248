"""Finding a user's files, and opening each by its format."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from symred.errors import UserError
from symred.io.cells import text_rows, workbook_rows
from symred.io.description import TableFormat
from symred.io.grids import is_even
from symred.io.matlab import read_matlab
from symred.io.numpy_files import read_npy, read_npz
from symred.io.table import Table, table_of_rows
from symred.io.variable import Variables, reading

Contents = Variables | Table

_WHOLE = r"(\d+)"
_DECIMAL = r"((?:(?<![^\W_])-)?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
WIDEST_GAP = 4
"""A step in the files' numbers of up to so many usual ones means that files are missing. Longer
ones are how dates and clock times in names carry over."""


def _read_hdf5(path: Path) -> Variables:
    from symred.io.hdf5 import read_hdf5

    return read_hdf5(path)


def _read_mesh(path: Path) -> Variables:
    from symred.io.meshes.reading import read_mesh

    return read_mesh(path)


_MESHES = (".vtk", ".vtu", ".pvtu", ".vtp", ".vtm", ".pvd", ".series", ".xdmf", ".xmf")
_ARRAYS: dict[str, Callable[[Path], Variables]] = {
    ".mat": read_matlab,
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".cdf"), _read_hdf5),
    **dict.fromkeys(_MESHES, _read_mesh),
}
_TABLES = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".tab", ".out", ".asc"), text_rows),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), workbook_rows),
}


def read_file(path: Path, form: TableFormat | None = None) -> Contents:
    """A table, or every numeric variable by name. Large formats are read only when sliced."""
    suffix, form = path.suffix.lower(), form or TableFormat()
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    if suffix not in _ARRAYS | _TABLES:
        raise UserError(f"Cannot read {path}: its name must end in {', '.join(_ARRAYS | _TABLES)}.")
    with reading(path):
        if suffix in _TABLES:
            return table_of_rows(path, _TABLES[suffix](path, form), form)
        variables = _ARRAYS[suffix](path)
    if not variables:
        raise UserError(f"{path} holds no numeric array.")
    return variables


def matching(pattern: str) -> list[Path]:
    """The file of this name, or else all that match it as a glob, with numbers sorted by value."""
    found = [pattern] if Path(pattern).is_file() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    if not found:
        raise UserError(f"No file matches {pattern}.")
    return sorted(map(Path, found), key=lambda path: _split(path, _WHOLE))


def as_glob(names: Sequence[str]) -> list[str]:
    """The one glob that a shell expanded into these names, or else the names in their order."""
    if len(names) < 2:
        return list(names)
    both_ways = list(names), [name[::-1] for name in names]
    start, end = (os.path.commonprefix(texts) for texts in both_ways)  # noqa: RUF071
    pattern = f"{glob.escape(start)}*{glob.escape(end[::-1])}"
    if set(glob.glob(pattern)) == set(names):  # noqa: PTH207
        return [pattern]
    return sorted(names, key=lambda name: _split(Path(name), _WHOLE))


def in_order_of_names(files: Sequence[Path]) -> list[Path]:
    """Snapshots in the order that their names give.

    In run1.10 the number after the point counts files, and in u_1.10 it may be a fraction. The
    right reading is the one that gives different numbers in even steps.
    """
    orders, even = [], []
    for number in (_WHOLE, _DECIMAL):
        keys = {path: _split(path, number) for path in files}
        if len(set(keys.values())) == len(files):
            orders.append(order := sorted(files, key=keys.__getitem__))
            values = _varying([keys[path] for path in order])
            if len(values) > 2 and is_even(values):
                even.append(order)
    if even and even[0] == even[-1]:
        return even[0]
    if not orders or orders[0] != orders[-1]:
        raise UserError(
            f"Files such as {files[0].name} and {files[-1].name} have more than one possible "
            "order. List them in order under `path`, or name their times under `time`."
        )
    steps = np.diff(_varying([_split(path, _DECIMAL) for path in orders[0]]))
    ratios = steps / np.median(steps) if len(steps) else steps
    if len(gaps := np.flatnonzero(np.isin(ratios.round(2), range(2, WIDEST_GAP + 1)))):
        raise UserError(
            f"A snapshot seems to be missing after {orders[0][gaps[0]]}. If none is, list the "
            "files under `path`."
        )
    return orders[0]


def _split(path: Path, number: str) -> tuple[str | float, ...]:
    parts = re.split(number, str(path))
    return tuple(float(part) if index % 2 else part for index, part in enumerate(parts))


def _varying(keys: list[tuple[str | float, ...]]) -> np.ndarray:
    """The one number in which the names differ; nothing if they differ otherwise."""
    columns = [column for column in zip(*keys, strict=False) if len(set(column)) > 1]
    alike = len({len(key) for key in keys}) == len(columns) == 1
    return np.array(columns[0] if alike and isinstance(columns[0][0], float) else [])
