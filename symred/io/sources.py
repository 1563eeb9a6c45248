"""From files or objects to series of snapshots."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, Axis
from symred.errors import UserError, unknown
from symred.io.clock import elapsed, joined
from symred.io.controls import controls_in, with_given
from symred.io.description import ORDER, TIME, TRAJECTORY, Description
from symred.io.files import Contents, in_order_of_names, matching, read_file
from symred.io.grids import is_counter, is_evenly_spaced
from symred.io.locating import located
from symred.io.picking import Picked, names_of_axes, pick, renaming, values_of
from symred.io.series import Series, concatenated, like, written
from symred.io.variable import Coordinate, Variable, reading

SAME_PERIOD_WITHIN = 0.01
"""A period may differ by this share from what the coordinates give, as a rounded 2π does."""


class Sources:
    """Files or objects in memory, by name. Only the last one that was read stays open."""

    def __init__(self, openers: Mapping[str, Callable[[], Contents]], said: Description) -> None:
        self.names, self.said = list(openers), said
        self.picked = lru_cache(1)(lambda name: pick(openers[name](), said, name))
        self.notes: dict[str, None] = {}
        """What was guessed, in sentences: a set that keeps its order."""
        self.given_controls: Mapping[str, Any] = {}
        """The values of the parameters and inputs that are given beside the data."""

    def series(self) -> list[Series]:
        """The trajectories, each laid out as the first is and running forward in time."""
        every = (written(series) for name in self.names for series in self._series_in(name))
        found = [first := next(every), *(like(first, series) for series in every)]
        if len(found) > 1 and all(series.length == 1 for series in found):
            found = [concatenated(self._in_order(found))]
        found = [self._forward(series) for series in found]
        return with_given(found, self.said, self.given_controls)

    def weights(self, axes: Sequence[Axis]) -> NDArray[Any] | None:
        """The variable `weights` in a shape that broadcasts over these axes, if one is named."""
        if not isinstance(self.said.weights, str):
            return None
        picked = self.picked(source := self.names[0])
        values = values_of(self.said.weights, picked, source).values
        dims = getattr(picked.others.get(self.said.weights), "dims", ())
        spatial = {axis.name: axis for axis in axes if axis.name not in (FIELD_AXIS, ORDER)}
        named = {(axis.alias or name): name for name, axis in spatial.items()}
        if dims and set(dims) <= set(named):
            along = [named[dim] for dim in dims]
        elif values.ndim == len(spatial) or values.squeeze().ndim == len(spatial):
            values, along = (
                values if values.ndim == len(spatial) else values.squeeze(),
                list(spatial),
            )
        else:
            values, along = (
                values.squeeze(),
                [n for n, a in spatial.items() if a.size == values.size],
            )
        sizes = [spatial[name].size for name in along]
        if values.ndim != len(along) or any(
            n not in (1, size) for n, size in zip(values.shape, sizes, strict=True)
        ):
            wanted = {name: axis.size for name, axis in spatial.items()}
            raise UserError(f"The weights have shape {values.shape}, and the points are {wanted}.")
        order = [along.index(axis.name) for axis in axes if axis.name in along]
        shape = [values.shape[along.index(a.name)] if a.name in along else 1 for a in axes]
        return values.transpose(order).reshape(shape)

    def _in_order(self, snapshots: list[Series]) -> list[Series]:
        """By their own times, if they have any."""
        if all(times := [snapshot.times for snapshot in snapshots]):
            order = np.argsort(elapsed(joined([time for time in times if time]))[0], kind="stable")
            return [snapshots[index] for index in order]
        return snapshots

    def _forward(self, series: Series) -> Series:
        times, length = series.times, series.length
        if not (times and length > 1 and (times.values[1:] < times.values[:-1]).all()):
            return series
        self.notes["The snapshots are put in the order of their times."] = None

        def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
            return series.read(max(0, length - stop), length - start, rates)[::-1]

        forward = replace(times, values=times.values[::-1])
        controls = {name: values[::-1] for name, values in series.controls.items()}
        places = np.arange(length)[::-1]
        return replace(series, times=forward, read=read, places=places, controls=controls)

    @cached_property
    def _renamed(self) -> dict[str, str]:
        picked = self.picked(self.names[0])
        return renaming(picked.fields[0], self.said, len(picked.fields) > 1, self.names[0])

    def _axis_names(self, variable: Variable, picked: Picked, source: str) -> list[str]:
        several = len(picked.fields) > 1
        names = names_of_axes(variable, self.said, several, self._renamed)
        if names is None and variable is not picked.fields[0]:
            return self._axis_names(picked.fields[0], picked, source)
        if names is None and not picked.is_table:
            raise UserError(
                f"Name the axes of the shape {variable.parts[0].shape} in {source}, as in axes = "
                '["x", "time"].'
            )
        if several and FIELD_AXIS in (names or ()):
            raise UserError(
                'A list of variables is the field axis, so leave "field" out of `axes`.'
            )
        return names or [TIME, FIELD_AXIS]

    def _series_in(self, source: str) -> Iterator[Series]:
        _ = self._renamed
        picked = self.picked(source)
        self.notes |= dict.fromkeys(picked.notes)
        names, cells = self._axis_names(picked.fields[0], picked, source), picked.fields[0].parts
        for cell, times in enumerate(picked.times):
            part = source + (f", part {cell}" if len(cells) > 1 else "")
            sizes = self._sizes(picked, cell, part, source)
            count, length = sizes.pop(TRAJECTORY, 1), sizes.pop(TIME, 1)
            axes = self._axes(picked, sizes, names, source)
            for run in range(count):
                yield Series(
                    part + (f", trajectory {run}" if count > 1 else ""),
                    length,
                    axes,
                    tuple(picked.units),
                    times and _times_of(times, run, (count, length), names, part),
                    partial(self._read, source, cell, run, list(sizes), [a.size for a in axes]),
                    places=picked.rows[cell] if picked.rows else None,
                    controls=controls_in(
                        picked, self.said, (cell, run), (count, length), names, part
                    ),
                )

    def _sizes(self, picked: Picked, cell: int, part: str, source: str) -> dict[str, int]:
        """The length of each axis, which all the fields and their derivatives must share."""
        found = []
        for variable in (*picked.fields, *picked.rates):
            names = self._axis_names(variable, picked, source)
            shape = variable.parts[min(cell, len(variable.parts) - 1)].shape
            found.append(
                (len(variable.parts), dict(zip(names, _fitted(shape, names, part), strict=True)))
            )
        if any(other != found[0] for other in found) or len(picked.rates) not in (
            0,
            len(picked.fields),
        ):
            raise UserError(
                f"{part}: the fields and their derivatives must have one shape, not "
                f"{[sizes for _, sizes in found]}."
            )
        return found[0][1]

    def _axes(
        self, picked: Picked, sizes: dict[str, int], names: list[str], source: str
    ) -> tuple[Axis, ...]:
        for name in (*self.said.periodic, *self.said.coordinates):
            if name not in sizes:
                key = "periodic" if name in self.said.periodic else "coordinates"
                raise unknown(f"axis in `{key}`", name, sizes)
        dims = dict(zip(names, picked.fields[0].dims, strict=False))
        axes = [self._axis(n, size, dims.get(n, ""), picked, source) for n, size in sizes.items()]
        if len(picked.fields) > 1 or not axes:
            labels = (
                picked.names
                if len(picked.fields) > 1 or picked.is_table or picked.fields[0].dims
                else ()
            )
            axes.insert(0, Axis(name=FIELD_AXIS, size=len(picked.fields), labels=_labels(labels)))
        return tuple(located(axes, picked, self.said, source))

    def _axis(self, name: str, size: int, dim: str, picked: Picked, source: str) -> Axis:
        axis = Axis(name=name, size=size, alias="" if dim == name else dim)
        if picked.is_table and name == FIELD_AXIS and len(picked.names) == size:
            return axis.model_copy(update={"labels": _labels(picked.names)})
        given, own = self.said.coordinates.get(name), picked.fields[0].coordinates.get(dim)
        if given is not None:
            own = (
                values_of(given, picked, source)
                if isinstance(given, str)
                else Coordinate(np.array(given))
            )
            if own.values.size != size:
                raise UserError(
                    f"`coordinates` gives {own.values.size} positions for the {size} points "
                    f"along '{name}'."
                )
        found = own or _namesake(name, size, picked, source)
        if found and found.values.dtype.kind in "OSU":
            return axis.model_copy(update={"labels": _labels(found.values.astype(str).tolist())})
        if not found or name in (FIELD_AXIS, ORDER) or found.values.dtype.kind not in "iuf":
            return axis
        positions = found.values.ravel()
        # Whole numbers without a unit only name the points, as those of stations do.
        if not np.isfinite(positions).all() or (
            positions.dtype.kind != "f" and not found.unit and (is_counter(positions) or not own)
        ):
            return axis
        if (period := self.said.periodic.get(name)) and not _spans(positions, period, name):
            if not own:
                return axis
            spacing = abs(float(positions[1] - positions[0]))
            raise UserError(
                f"`periodic` gives '{name}' the length {period:g}, but its {size} coordinates are "
                f"{spacing:g} apart, which makes {size * spacing:g}."
            )
        return axis.model_copy(
            update={"coordinates": tuple(positions.astype(float).tolist()), "unit": found.unit}
        )

    def _read(
        self,
        source: str,
        cell: int,
        run: int,
        order: list[str],
        shape: list[int],
        start: int,
        stop: int,
        rates: bool,
    ) -> NDArray[Any]:
        picked, blocks = self.picked(source), []
        for variable in picked.rates if rates else picked.fields:
            names, array = self._axis_names(variable, picked, source), variable.parts[cell]
            picks: dict[str, Any] = {TIME: slice(start, stop), TRAJECTORY: run}
            with reading(source):
                if len(array.shape) != len(names):
                    array = np.asarray(array[...]).reshape(_fitted(array.shape, names, source))
                block = np.asarray(array[tuple(picks.get(name, slice(None)) for name in names)])
            kept = [name for name in names if name != TRAJECTORY]
            block, kept = (block, kept) if TIME in kept else (block[None], [TIME, *kept])
            blocks.append(block.transpose([kept.index(name) for name in (TIME, *order)]))
        states = np.stack(blocks, 1).reshape(-1, *shape)
        return (
            states.astype(np.result_type(states, np.float32), copy=False)
            if states.dtype.kind in "fc"
            else states.astype(float)
        )


class FileSources(Sources):
    """The files that some names or globs give."""

    def __init__(self, patterns: Sequence[str], said: Description) -> None:
        self._matches = [matching(pattern) for pattern in patterns]
        self.files = [path for paths in self._matches for path in paths]
        super().__init__({str(p): partial(read_file, p, said.table) for p in self.files}, said)

    def _in_order(self, snapshots: list[Series]) -> list[Series]:
        by_file = {Path(snapshot.source): snapshot for snapshot in snapshots}
        if all(snapshot.times for snapshot in snapshots) or set(by_file) != set(self.files):
            return super()._in_order(snapshots)
        return [by_file[path] for paths in self._matches for path in in_order_of_names(paths)]


def _labels(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names) if all(names) and len(set(names)) == len(names) else ()


def _namesake(name: str, size: int, picked: Picked, source: str) -> Coordinate | None:
    """The variable of an axis's name, if it could be that axis's positions."""
    for other, variable in picked.others.items():
        last = other.replace(".", "/").rpartition("/")[2]
        shape = variable.parts[0].shape
        if last.casefold() == name.casefold() and math.prod(shape) == max(shape, default=0) == size:
            return values_of(other, picked, source)
    return None


def _spans(positions: NDArray[Any], period: float, name: str) -> bool:
    """Whether even positions fill the period, with or without its end point."""
    if not is_evenly_spaced(positions):
        raise UserError(
            f"The points along '{name}' are unevenly spaced, so they cannot be shifted as a "
            "periodic grid is. Take the axis out of `periodic`, or resample it evenly."
        )
    size, span = len(positions), abs(float(positions[-1] - positions[0]))
    lengths = (span, span * size / max(size - 1, 1))
    return size == 1 or any(math.isclose(n, period, rel_tol=SAME_PERIOD_WITHIN) for n in lengths)


def _times_of(
    times: Coordinate, run: int, extent: tuple[int, int], names: list[str], source: str
) -> Coordinate:
    (count, length), values = extent, times.values.squeeze()
    if count > 1 and values.shape in ((count, length), (length, count)):
        values = values[run] if names.index(TRAJECTORY) < names.index(TIME) else values[:, run]
    if values.size != length or values.ndim > 1:
        raise UserError(
            f"{source}: the times have shape {values.shape}, but the time axis has {length} "
            "entries. Check `axes`."
        )
    return replace(times, values=values.reshape(length))


def _fitted(shape: tuple[int, ...], axes: Sequence[str], source: str) -> tuple[int, ...]:
    """The shape, less the axes of size one that MATLAB and tables add."""
    fitted = shape if len(shape) == len(axes) else tuple(size for size in shape if size > 1)
    if len(fitted) != len(axes):
        raise UserError(
            f"{source} has {len(shape)} axes, of shape {shape}, but `axes` names {len(axes)}: "
            f"{list(axes)}."
        )
    return fitted
