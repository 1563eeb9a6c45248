"""NumPy, HDF5 and NetCDF files."""

from pathlib import Path
from typing import Any

import numpy as np

from symred.readers.variable import Variable, is_numeric

MOST_MAPPED = 1 << 27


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


def read_npy(path: Path) -> dict[str, Variable]:
    array = _Mapped(path)
    return {"array": Variable([array])} if is_numeric(array) else {}


def read_npz(path: Path) -> dict[str, Variable]:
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
                found[name] = Variable([array])
    return found


def read_hdf5(path: Path) -> dict[str, Variable]:
    import h5py

    found = {}

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and is_numeric(item):
            dims = tuple(d.label or (Path(d[0].name).name if len(d) else "") for d in item.dims)
            found[name] = Variable([item], dims if all(dims) else ())

    h5py.File(path).visititems(visit)
    return found


def read_netcdf(path: Path) -> dict[str, Variable]:
    import h5py
    import xarray

    if h5py.is_hdf5(path):  # Where h5netcdf is the first to meet a damaged root, it prints a trace.
        with h5py.File(path) as file:
            dict(file.attrs)
    data = xarray.open_dataset(path, decode_times=False, decode_timedelta=False, cache=False)
    return {
        str(name): Variable([variable], tuple(map(str, variable.dims)))
        for name, variable in data.variables.items()
        if is_numeric(variable)
    }
