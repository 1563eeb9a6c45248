"""HDF5 and NetCDF files. NetCDF-4 is HDF5, so the content decides and not the file's name."""

from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np

from symred.errors import UserError
from symred.io.clock import time_rank
from symred.io.conventions import Decoded, text
from symred.io.labelled import from_xarray
from symred.io.variable import Coordinate, Variable, Variables, is_numeric

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
DECODING = (
    *("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"),
    *("scale_factor", "add_offset", "_Unsigned"),
)


class _Dataset:
    """A dataset whose file is open only while a slice is read, so that nothing keeps it locked."""

    def __init__(self, path: Path, name: str, item: h5py.Dataset) -> None:
        self.path, self.name, self.shape, self.dtype = path, name, item.shape, item.dtype

    def __getitem__(self, index: Any) -> Any:
        with _opened(self.path) as file:
            return file[self.name][index]


def read_hdf5(path: Path) -> Variables:
    """The numeric datasets of all groups, by their paths, each read a piece at a time."""
    if not h5py.is_hdf5(path):
        import xarray

        classic = xarray.open_dataset(path, engine="scipy", decode_cf=False, cache=False)
        return from_xarray(xarray.decode_cf(classic, mask_and_scale=False, decode_times=False))
    found = {}
    with _opened(path) as file:
        names: list[str] = []
        file.visit_links(names.append)
        for name in names:
            if (item := file.get(name)) is None:
                raise UserError(f"{path}: '{name}' links to a file or dataset that is not there.")
            if isinstance(item, h5py.Dataset) and is_numeric(item) and _holds_values(item):
                _require_sources(path, item)
                array = Decoded(_Dataset(path, name, item), _decoding(item))
                unit = text(item.attrs.get("units"))
                found[name] = Variable([array], *_axes(item), unit, _auxiliary(item))
    return found


def _opened(path: Path) -> h5py.File:
    """Reading needs no lock, which a program that has the file open would hold."""
    try:
        return h5py.File(path)
    except BlockingIOError:
        return h5py.File(path, locking=False)
    except OSError as error:
        if "already open" in str(error):
            raise UserError(f"{path} is locked: another program is writing it.") from None
        raise


def _decoding(item: h5py.Dataset) -> dict[str, Any]:
    return {name: item.attrs[name] for name in DECODING if name in item.attrs}


def _holds_values(item: h5py.Dataset) -> bool:
    return not text(item.attrs.get("NAME")).startswith(BARE_DIMENSION)


def _require_sources(path: Path, item: h5py.Dataset) -> None:
    """HDF5 would fill in zeros for a missing part of a virtual dataset."""
    for name in {source.file_name for source in item.virtual_sources()} if item.is_virtual else ():
        if name != "." and not ((path.parent / name).exists() or Path(name).exists()):
            raise UserError(f"{path}: a part of '{item.name}' is in {name}, which is not there.")


def _axes(item: h5py.Dataset) -> tuple[tuple[str, ...], dict[str, Coordinate]]:
    """The names and coordinates of a dataset's axes, from its labels and dimension scales."""
    if item.is_scale and item.ndim == 1:
        return (_base_name(item),), {}
    names, coordinates = [], {}
    for dim, size in zip(item.dims, item.shape, strict=True):
        # Dedalus attaches the wall clock and the step count to an axis, beside the time itself.
        scales = sorted(dim.values(), key=lambda scale: -time_rank(_base_name(scale)))
        names.append(dim.label or (_base_name(scales[0]) if scales else ""))
        if fitting := [s for s in scales if s.shape == (size,) and _holds_values(s)]:
            coordinates[names[-1]] = _coordinate(fitting[0])
    for name in text(item.attrs.get("coordinates")).split():
        if isinstance(other := item.parent.get(name), h5py.Dataset) and other.shape == ():
            coordinates[name] = _coordinate(other)
    return tuple(names) if any(names) else (), coordinates


def _auxiliary(item: h5py.Dataset) -> dict[str, Coordinate]:
    """The coordinates that a dataset names besides those of its axes, as CF conventions let it."""
    others = {name: item.parent.get(name) for name in text(item.attrs.get("coordinates")).split()}
    return {
        name: replace(_coordinate(other), along="".join(_axes(other)[0]))
        for name, other in others.items()
        if isinstance(other, h5py.Dataset) and other.ndim == 1
    }


def _base_name(item: h5py.Dataset) -> str:
    return PurePosixPath(item.name).name


def _coordinate(scale: h5py.Dataset) -> Coordinate:
    unit = text(scale.attrs.get("units"))
    if h5py.check_string_dtype(scale.dtype):
        return Coordinate(np.asarray(scale.asstr()[...]), unit)
    packed = "scale_factor" in scale.attrs or "add_offset" in scale.attrs
    return Coordinate(Decoded(scale, _decoding(scale))[...] if packed else scale[...], unit)
