"""NumPy's .npy and .npz files."""

from pathlib import Path
from typing import Any

import numpy as np

from symred.io.conventions import Decoded
from symred.io.variable import Variable, Variables, is_numeric

MOST_MAPPED = 1 << 27
"""Bytes that are read through one map, since its pages count as the process's memory."""


class _Mapped:
    """A .npy file, mapped anew for each slice so that what was read leaves memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        array = np.lib.format.open_memmap(path, "r")
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, index: Any) -> Any:
        def view() -> Any:
            return np.lib.format.open_memmap(self.path, "r")[index]

        copy, strides = np.empty(view().shape, self.dtype), np.array(view().strides)
        if not copy.ndim:
            return np.array(view())
        # A thin slice may span the whole file, and the pages around each part are mapped too.
        axis = int(strides.argmax())
        size = max(1, MOST_MAPPED // int(strides[axis]))
        for first in range(0, copy.shape[axis], size):
            part = (slice(None),) * axis + (slice(first, first + size),)
            copy[part] = view()[part]
        return copy


def read_npy(path: Path) -> Variables:
    """The file's one array, which is read a piece at a time."""
    array = _Mapped(path)
    return {"array": Variable([Decoded(array, {})])} if is_numeric(array) else {}


def read_npz(path: Path) -> Variables:
    """The archive's numeric arrays."""
    found = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                array = archive[name]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                continue  # Pickled objects are passed over, and the arrays beside them are read.
            if isinstance(array, np.ndarray) and is_numeric(array):
                found[name] = Variable([Decoded(array, {})])
    return found
