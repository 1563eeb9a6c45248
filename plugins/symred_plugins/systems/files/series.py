"""From files to series of snapshots, each with time first and the state's axes after it."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, require_finite
from symred.errors import UserError, unknown
from symred.readers import TABLE, Variable, read_file
from symred.readers.variable import reading
from symred_plugins.systems.files.settings import TIME, TRAJECTORY, FileSettings, Name


@dataclass(frozen=True)
class Series:
    """One trajectory. `read(start, stop, rates)` gives (time, *shape), or the derivatives."""

    source: str
    length: int
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    labels: tuple[str, ...]
    times: NDArray[Any] | None
    read: Callable[[int, int, bool], NDArray[Any]]

    def checked(self, start: int, stop: int, rates: bool) -> NDArray[Any]:
        block, kind = self.read(start, stop, rates), "derivatives" if rates else "snapshots"
        require_finite(block, f"{self.source}: the {kind} [time, {', '.join(self.axes)}]", start)
        return block


def find_files(patterns: str | list[str]) -> list[Path]:
    def by_value(name: str) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", name)
        return [float(part) if index % 2 else part for index, part in enumerate(parts)]

    files: list[Path] = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = [pattern] if Path(pattern).is_file() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if not found:
            raise UserError(f"No file matches {pattern}.")
        files += map(Path, sorted(found, key=by_value))
    return files


class Source:
    """The series in a user's files. Only the last file read stays open."""

    def __init__(self, settings: FileSettings) -> None:
        self.settings = settings
        self.files = find_files(settings.path)
        self._contents = lru_cache(1)(read_file)

    def series(self) -> list[Series]:
        found = [series for path in self.files for series in self._series_in(path)]
        for series in found:
            if series.shape != found[0].shape:
                raise UserError(
                    f"{series.source} holds states of shape {series.shape}, and {found[0].source} "
                    f"of {found[0].shape}."
                )
            if series.labels != found[0].labels:
                raise UserError(
                    f"{series.source} and {found[0].source} differ in their columns. List them "
                    "under `variable`."
                )
        return found if TIME in self._axes(self.files[0]) else [_joined(found)]

    def _series_in(self, path: Path) -> Iterator[Series]:
        fields, labels = self._pick(path, self.settings.variable)
        axes, cells = self._axes(path), len(fields[0].parts)
        rates = (
            self._pick(path, self.settings.derivative)[0]
            if self.settings.derivative is not None
            else fields
        )
        shapes = [[part.shape for part in variable.parts] for variable in (*fields, *rates)]
        if any(other != shapes[0] for other in shapes) or len(rates) != len(fields):
            raise UserError(
                f"{path}: the fields and their derivatives must have one shape, not {shapes}."
            )
        if len(fields) > 1 and FIELD_AXIS in axes:
            raise UserError(
                'A list of variables is the field axis, so leave "field" out of `axes`.'
            )
        for cell, shape in enumerate(shapes[0]):
            source = f"{path}" + (f", cell {cell}" if cells > 1 else "")
            sizes = dict(zip(axes, _fitted(shape, axes, source), strict=True))
            length, count = sizes.pop(TIME, 1), sizes.pop(TRAJECTORY, 1)
            sizes = ({FIELD_AXIS: len(fields)} if len(fields) > 1 else {}) | sizes or {
                FIELD_AXIS: 1
            }
            for run in range(count):
                yield Series(
                    source + (f", trajectory {run}" if count > 1 else ""),
                    length,
                    tuple(sizes.values()),
                    tuple(sizes),
                    labels,
                    self._times(path, cell, run, (count, length)),
                    partial(self._read, path, cell, run, tuple(sizes.values())),
                )

    def _read(
        self,
        path: Path,
        cell: int,
        run: int,
        shape: tuple[int, ...],
        start: int,
        stop: int,
        rates: bool,
    ) -> NDArray[Any]:
        axes, blocks = self._axes(path), []
        for variable in self._pick(
            path, self.settings.derivative if rates else self.settings.variable
        )[0]:
            array = variable.parts[cell]
            with reading(path):
                if len(array.shape) != len(axes):
                    array = np.asarray(array[...]).reshape(_fitted(array.shape, axes, ""))
                index = tuple(
                    {TIME: slice(start, stop), TRAJECTORY: run}.get(name, slice(None))
                    for name in axes
                )
                block = np.asarray(array[index])
            kept = [name for name in axes if name != TRAJECTORY]
            blocks.append(np.moveaxis(block, kept.index(TIME), 0) if TIME in kept else block[None])
        return np.stack(blocks, 1).reshape(-1, *shape)

    def _axes(self, path: Path) -> Sequence[str]:
        if self.settings.axes:
            return self.settings.axes
        if TABLE in self._contents(path):
            return [TIME, FIELD_AXIS]
        variable = self._pick(path, self.settings.variable)[0][0]
        if not variable.dims:
            raise UserError(
                f"Name the axes of the shape {variable.parts[0].shape} in {path}, as in axes = "
                '["x", "time"].'
            )
        return [
            TIME if dim == self.settings.time or dim.lower() in (TIME, "t") else dim
            for dim in variable.dims
        ]

    def _times(
        self, path: Path, cell: int, run: int, extent: tuple[int, int]
    ) -> NDArray[Any] | None:
        name, (count, length) = self.settings.time, extent
        if name is None:
            named = [
                n
                for n in self._contents(path)
                if n.lower() in (TIME, "t") and self._contents(path)[n].dims
            ]
            if self.settings.dt or not named:
                return None
            name = named[0]
        parts = self._pick(path, name)[0][0].parts
        with reading(path):
            times = np.asarray(parts[cell if cell < len(parts) else 0][...]).real.squeeze()
        if count > 1 and times.shape in ((count, length), (length, count)):
            axes = list(self._axes(path))
            times = times[run] if axes.index(TRAJECTORY) < axes.index(TIME) else times[:, run]
        if times.size != length or times.ndim > 1:
            raise UserError(
                f"{path}: '{name}' has shape {times.shape}, but the time axis has {length} "
                "entries. Check `axes`."
            )
        return times.reshape(length)

    def _pick(
        self, path: Path, wanted: Name | list[Name] | None
    ) -> tuple[list[Variable], tuple[str, ...]]:
        """The variables with these names, and their names as labels of fields."""
        contents = self._contents(path)
        if TABLE in contents:
            return self._columns(path, contents[TABLE], wanted)
        if wanted is None:
            arrays = [
                n for n, v in contents.items() if sum(size > 1 for size in v.parts[0].shape) > 1
            ] or list(contents)
            if len(arrays) > 1:
                raise UserError(
                    f"Set `variable` to one of the arrays in {path}: {', '.join(arrays)}."
                )
            wanted = arrays[0]
        names = [
            _match(str(name), list(contents), f"variable in {path.name}")
            for name in _listed(wanted)
        ]
        return [contents[name] for name in names], tuple(names) if isinstance(wanted, list) else ()

    def _columns(
        self, path: Path, table: Variable, wanted: Name | list[Name] | None
    ) -> tuple[list[Variable], tuple[str, ...]]:
        (values,) = table.parts
        names = list(table.columns)

        def indices(spec: Name | list[Name] | None) -> list[int]:
            for name in _listed(spec):
                if isinstance(name, int) and name >= values.shape[1]:
                    raise UserError(
                        f"{path} has no column {name}: it has {values.shape[1]}, counted from 0."
                    )
                if isinstance(name, str) and not names:
                    raise UserError(
                        f"{path} has no header, so give the column '{name}' by its index from 0."
                    )
            return [
                n if isinstance(n, int) else names.index(_match(n, names, f"column in {path.name}"))
                for n in _listed(spec)
            ]

        used = indices(self.settings.time) + indices(self.settings.derivative)
        kept = indices(wanted) or [
            i for i in range(values.shape[1]) if i not in used and not np.isnan(values[:, i]).all()
        ]
        if not kept:
            raise UserError(f"{path} has no column besides time.")
        return [Variable([values[:, kept]])], tuple(names[i] for i in kept) if names else ()


def _listed(wanted: Name | list[Name] | None) -> list[Name]:
    return wanted if isinstance(wanted, list) else [] if wanted is None else [wanted]


def _match(name: str, known: list[str], what: str) -> str:
    """The name itself, or the one that differs from it only in letter case."""
    matches = [k for k in known if k == name] or [
        k for k in known if k.casefold() == name.strip("/ ").casefold()
    ]
    if len(matches) > 1:
        raise UserError(f"More than one {what} is named '{name}'.")
    if not matches:
        raise unknown(what, name, known)
    return matches[0]


def _fitted(shape: tuple[int, ...], axes: Sequence[str], source: str) -> tuple[int, ...]:
    """The shape, less the axes of size one that MATLAB and tables add."""
    fitted = shape if len(shape) == len(axes) else tuple(size for size in shape if size > 1)
    if len(fitted) != len(axes):
        raise UserError(
            f"{source} has {len(shape)} axes, of shape {shape}, but `axes` names {len(axes)}: "
            f"{list(axes)}."
        )
    return fitted


def _joined(snapshots: list[Series]) -> Series:
    def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
        return np.concatenate([snapshot.read(0, 1, rates) for snapshot in snapshots[start:stop]])

    first, times = snapshots[0], [s.times for s in snapshots if s.times is not None]
    source = f"{first.source} and the files after it"
    return Series(
        source,
        len(snapshots),
        first.shape,
        first.axes,
        first.labels,
        np.concatenate(times) if times else None,
        read,
    )
