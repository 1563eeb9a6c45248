"""One trajectory of snapshots, with time first and the state's axes after."""

import math
from bisect import bisect_left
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

STEPS_COMPARED, SUDDEN = 8, 4
"""A step is a jump if it is four times as long as those before it. A count that dies out is not."""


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


def written(series: Series) -> Series:
    """The series, unless it jumps to zero for good, as one does that was not written to its end."""

    def is_blank(index: int) -> bool:
        return not series.read(index, index + 1, False).any()

    if series.length <= STEPS_COMPARED + 2 or series.controls or not is_blank(series.length - 1):
        return series
    end = bisect_left(range(series.length), True, key=is_blank)
    if not STEPS_COMPARED < end < series.length - 1:
        return series
    last = series.read(end - 1 - STEPS_COMPARED, end, False).reshape(1 + STEPS_COMPARED, -1)
    steps = abs(np.diff(last, axis=0, append=0)).max(1)
    # A decay may end by being rounded to zero, but from a size far below that of its start.
    usual = max(np.median(steps), abs(series.read(0, 1, False)).max() / SUDDEN**3)
    if steps[-2:].max() > SUDDEN * usual:
        raise UserError(
            f"{series.source}: the snapshots jump to zero at index {end}, and stay there. The "
            "data seems not to have been written to its end. Restore it, or cut those off."
        )
    return series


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
