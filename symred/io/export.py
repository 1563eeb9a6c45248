"""Trajectories written to a user's file, a block at a time."""

import math
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from symred.atomic import replacing, require_space
from symred.data.layout import Layout
from symred.data.store import Store
from symred.errors import UserError

Blocks = Iterable[tuple[int, int, NDArray[Any]]]
"""(first trajectory, first time, states of shape (trajectories, times, *state))"""
PARAVIEW = ".pvd"


@dataclass(frozen=True)
class Export:
    """A file of shape (*batch, times, *state), where `batch` is () or (trajectories,)."""

    layout: Layout
    batch: tuple[int, ...]
    times: int
    dt: float
    dtype: np.dtype[Any]
    controls: Mapping[str, Any] = field(default_factory=dict)
    """Parameters (trajectory,) and inputs (trajectory, time), if the format has names."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array in the file."""
        return (*self.batch, self.times, *self.layout.user_shape)

    def write(self, path: Path, blocks: Blocks) -> None:
        """Write the blocks into a new file, in the format of its suffix."""
        check_destination(path)
        require_space(path, math.prod(self.shape) * self.dtype.itemsize)
        if folder := folder_of(path):
            return self._paraview(path, folder, blocks)
        with replacing(path) as draft:
            return _WRITERS[path.suffix.lower()](self, draft, blocks)

    def _paraview(self, path: Path, folder: Path, blocks: Blocks) -> None:
        if not self.layout.points or len(self.layout.spatial) > 1:
            raise UserError(f"{PARAVIEW} is for meshes. ParaView opens a grid from a .nc file.")
        if math.prod(self.batch) > 1:
            raise UserError(
                f"A {PARAVIEW} file holds one trajectory, and here are {self.batch[0]}."
            )
        from symred.io.meshes.writing import write_series

        states = (state for _, _, block in blocks for state in block[0])
        write_series(path, folder, self.layout, states, self.dt)

    def _npy(self, path: Path, blocks: Blocks) -> None:
        store = Store.create(path, self.shape, self.dtype, bool(self.batch))
        for block in blocks:
            store.write(*block)

    def _npz(self, path: Path, blocks: Blocks) -> None:
        # Blocks come in any order and a zip member is written in one, so go through a file.
        plain = path.with_suffix(".npy")
        try:
            self._npy(plain, blocks)
            np.savez(path, time=np.arange(self.times) * self.dt, **self.controls)
            with (
                ZipFile(path, "a") as archive,
                archive.open("state.npy", "w", force_zip64=True) as member,
                plain.open("rb") as states,
            ):
                shutil.copyfileobj(states, member)
        finally:
            plain.unlink(missing_ok=True)

    def _netcdf(self, path: Path, blocks: Blocks) -> None:
        import h5netcdf

        names = ["trajectory"] * len(self.batch) + ["time"]
        with h5netcdf.File(path, "w") as file:
            file.dimensions = dict(zip(names, self.shape, strict=False))
            times = file.create_variable("time", ("time",), data=np.arange(self.times) * self.dt)
            _set_unit(times, self.layout.time_unit)
            for name, values in self.controls.items():
                file.create_variable(name, tuple(names[: values.ndim]), data=values)
            states = netcdf_states(file, self.layout, names, self.dtype)
            for run, time, block in blocks:
                rows = slice(time, time + block.shape[1])
                if self.batch:
                    states[run : run + len(block), rows] = block
                else:
                    states[rows] = block[0]


_WRITERS = {".npy": Export._npy, ".npz": Export._npz, ".nc": Export._netcdf, ".h5": Export._netcdf}


def netcdf_states(file: Any, layout: Layout, leading: list[str], dtype: np.dtype[Any]) -> Any:
    """Add the state's axes to an open file, and an empty variable `state`."""
    import h5py

    file.dimensions.update(zip(layout.names, layout.user_shape, strict=True))
    for axis in layout.axes:
        even = np.arange(axis.size + axis.repeats_end) * (axis.period or 0) / axis.size
        if axis.labels:
            file.create_variable(axis.name, (axis.name,), h5py.string_dtype())[:] = np.array(
                axis.labels, object
            )
        elif axis.coordinates or axis.period:
            points = file.create_variable(
                axis.name, (axis.name,), data=np.array(axis.coordinates or even)
            )
            _set_unit(points, axis.unit)
            points.attrs.update({"period": axis.period} if axis.period else {})
    states = file.create_variable("state", [*leading, *layout.names], dtype)
    states.attrs["long_name"] = layout.name
    if cloud := layout.points:
        states.attrs["coordinates"] = " ".join(cloud.names)
        for name, row in zip(cloud.names, cloud.own.positions.numpy().T, strict=True):
            _set_unit(file.create_variable(name, (cloud.axis,), data=row), cloud.unit)
    _set_unit(states, layout.units[0] if len(set(layout.units)) == 1 else "")
    return states


def _set_unit(variable: Any, unit: str) -> None:
    variable.attrs.update({"units": unit} if unit else {})


def check_destination(path: Path) -> None:
    """Refuse a path that no export could be written to."""
    if path.suffix.lower() not in (suffixes := [*_WRITERS, PARAVIEW]) or path.is_dir():
        raise UserError(f"Cannot write {path}: name a file that ends in {', '.join(suffixes)}.")


def folder_of(path: Path) -> Path | None:
    """Where an export keeps its snapshots, if its own file only lists them."""
    return path.with_name(f"{path.stem}_steps") if path.suffix.lower() == PARAVIEW else None
