"""One trajectory of snapshots, with time first and the state's axes after."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import Axis, require_values
from symred.data.trajectories import CHUNK_VALUES
from symred.errors import UserError
from symred.io.clock import joined
from symred.io.matching import arranging, require_same_units
from symred.io.variable import Coordinate


@dataclass(frozen=True)
class Series:
    """One trajectory. `read(start, stop, rates)` gives (time, *shape), or the derivatives."""

    source: str
    length: int
    axes: tuple[Axis, ...]
    units: tuple[str, ...]
    """Of each field; "" where it is not known."""
    times: Coordinate | None
    read: Callable[[int, int, bool], NDArray[Any]]
    present: NDArray[Any] | None = None
    """False at the points that are missing throughout; None if there are none."""
    places: NDArray[Any] | None = None
    """Where its source holds each snapshot; None if that is simply in their order."""
    controls: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Each parameter and then each input, with its value at each snapshot."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one snapshot."""
        return tuple(axis.size for axis in self.axes)

    @property
    def names(self) -> list[str]:
        """The names of its axes."""
        return [axis.name for axis in self.axes]

    @property
    def control_rows(self) -> NDArray[Any]:
        """The `controls` as one array (time, control)."""
        return np.array(list(self.controls.values())).reshape(-1, self.length).T.copy()

    def blocks(self, rates: bool = False) -> Iterator[NDArray[Any]]:
        """All the snapshots, or their derivatives, a few megabytes at a time."""
        size = 1 + 4 * CHUNK_VALUES // math.prod(self.shape)
        for start in range(0, self.length, size):
            yield self.read(start, min(start + size, self.length), rates)

    def checked(self, start: int, stop: int, rates: bool) -> NDArray[Any]:
        """`read`, refusing values that are missing or infinite outside the mask."""
        block, kind = self.read(start, stop, rates), "derivatives" if rates else "snapshots"
        what = f"{self.source}: the {kind} [time, {', '.join(self.names)}]"
        require_values(block, what, self.present, start)
        return block


def like(first: Series, series: Series) -> Series:
    """The series with its axes, fields and points in the order of the first's."""
    if series.axes is first.axes or (series.axes, series.units) == (first.axes, first.units):
        return series
    try:
        arrange = arranging(series.axes, first.axes)
        require_same_units(series.axes, series.units, first.axes, first.units)
    except UserError as error:
        raise UserError(f"{series.source} does not match {first.source}. {error}") from None
    return replace(series, axes=first.axes, read=lambda *rows: arrange(series.read(*rows)))


def concatenated(snapshots: list[Series]) -> Series:
    """One series from many that hold a snapshot each."""

    def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
        return np.concatenate([snapshot.read(0, 1, rates) for snapshot in snapshots[start:stop]])

    first, times = snapshots[0], [s.times for s in snapshots if s.times]
    return replace(
        first,
        source=f"{first.source} and the snapshots after it",
        length=len(snapshots),
        times=joined(times) if len(times) == len(snapshots) else None,
        read=read,
        controls={n: np.concatenate([s.controls[n] for s in snapshots]) for n in first.controls},
    )
