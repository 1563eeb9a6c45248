"""Series of a few variables with uneven times or missing values.

A dynamics that `takes_samples` is fitted to the measurements themselves. All else, from the
normalisation to the scores, needs even steps, and gets an interpolation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from symred.data.layout import Layout, require_values
from symred.data.samples import Samples
from symred.errors import UserError
from symred.io.clock import SECONDS, elapsed, time_unit
from symred.io.description import ORDER, Description
from symred.io.grids import is_counter, is_even
from symred.io.series import Series
from symred.io.timing import time_step, worst_step

MOST_VARIABLES = 32
"""Equations cannot be found for more, so larger states must be even and complete."""
LONG_GAP, NEIGHBOURS = 20, 9
"""A gap this many times as long as is usual among its neighbours ends a trajectory. Dropping half
of the samples at random leaves such a gap about once in a million samples."""
MOST_STEPS_A_SAMPLE = 20
"""Bounds the even grid, where a few samples lie very close together."""
ON_A_CLOCK = 0.02
"""Gaps that are whole multiples of the shortest, to this share of it, are those of a regular clock
with some ticks missed."""


@dataclass(frozen=True)
class Measured:
    """One trajectory as it was measured."""

    series: Series
    times: NDArray[Any]
    """Increasing, in the model's unit."""
    arrays: list[NDArray[Any]]
    """The values (time, *shape), and then any derivatives. NaN marks a missing one."""
    controls: NDArray[Any]
    """The parameters and inputs, of shape (time, control)."""

    @classmethod
    def of(cls, series: Series, step: float, unit: str, rates: bool) -> Self:
        """A series without times of its own has the `step`."""
        kinds = (False, True) if rates else (False,)
        arrays = [series.read(0, series.length, kind) for kind in kinds]
        require_values(np.where(np.isnan(arrays[0]), 0, arrays[0]), f"{series.source}: the values")
        timed = series.times and (_is_uneven(series) or not is_counter(series.times.values))
        times = _times_in(series, unit) if timed else step * np.arange(series.length)
        if not (np.diff(times) > 0).all():
            raise UserError(f"{series.source}: the times must rise from each snapshot to the next.")
        return cls(series, times, arrays, series.control_rows)

    def __getitem__(self, rows: Any) -> Self:
        arrays = [array[rows] for array in self.arrays]
        return replace(self, times=self.times[rows], arrays=arrays, controls=self.controls[rows])

    def samples(self, layout: Layout) -> Samples:
        """As states of the layout. A rate that it needs and the data lacks is estimated."""
        (values, *rates), times, names = self.arrays, self.times, self.series.names
        if ORDER in names:
            values = np.moveaxis(values, 1 + names.index(ORDER), 1)
        elif layout.order == 2:
            values = np.stack([values, *(rates or [interpolated(times, values, times, 1)])], 1)
        states = values.reshape(len(times), *layout.user_shape)
        controls = torch.from_numpy(self.controls) if layout.controls else None
        return Samples(torch.from_numpy(times), layout.tensor(states, np.float64), controls)

    def between_gaps(self) -> list[Self]:
        """The stretches between gaps that are too long to interpolate across."""
        from scipy.ndimage import median_filter

        cuts = {0, len(self.times)}
        for known in self._known:
            gaps = np.diff(self.times[known])
            long = gaps > LONG_GAP * median_filter(gaps, NEIGHBOURS, mode="mirror")
            cuts |= {*(known[:-1][long] + 1), *known[1:][long]}
        stretches = [self[start:stop] for start, stop in pairwise(sorted(cuts))]
        return [part for part in stretches if len(part._known) == len(self._known)]

    def even(self, step: float) -> Interpolation:
        """In steps of `step`, as far as every variable is known on both sides."""
        first = max((self.times[known[0]] for known in self._known), default=math.inf)
        last = min((self.times[known[-1]] for known in self._known), default=0)
        rows = np.arange(math.ceil(min(first, last + step) / step - 0.05), last / step + 0.05)
        arrays = [interpolated(self.times, array, step * rows) for array in self.arrays]

        # As changes from the first row, so that a parameter stays exactly constant.
        changes = self.controls - self.controls[:1]
        controls = interpolated(self.times, changes, step * rows) + self.controls[:1].sum(0)

        def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
            return arrays[rates][start:stop]

        fields: dict[str, Any] = vars(self.series) | {
            "length": len(rows),
            "times": None,
            "read": read,
            "controls": dict(zip(self.series.controls, controls.T, strict=True)),
        }
        return Interpolation(**fields, measured=self, grid=step * rows, step=step)

    @property
    def _known(self) -> list[NDArray[Any]]:
        """For each variable that has two values or more, the rows that hold one."""
        present = ~np.isnan(self.arrays[0].reshape(len(self.times), math.prod(self.series.shape)))
        return [np.flatnonzero(column) for column in present.T if column.sum() > 1]


@dataclass(frozen=True, kw_only=True)
class Interpolation(Series):
    """A series in even steps, with the measurements that it stands for."""

    measured: Measured
    grid: NDArray[Any]
    """The time of each snapshot."""
    step: float

    def alone(self, rows: range) -> tuple[Interpolation, range]:
        """These rows from their own samples alone, so that no other split reaches them."""
        early = self.grid[rows.start] - self.step / 20 if rows.start else -math.inf
        ends = rows[-1] + rows.step >= self.length
        late = math.inf if ends else self.grid[rows[-1] + 1] - self.step / 20
        times = self.measured.times
        series = self.measured[(times >= early) & (times < late)].even(self.step)
        return replace(series, present=self.present), range(0, series.length, rows.step)


def irregularity(every: Sequence[Series]) -> str:
    """What makes these series irregular, as a sentence; "" if nothing does or states are large."""
    for series in every if math.prod(every[0].shape) <= MOST_VARIABLES else ():
        if _is_uneven(series):
            return f"{series.source}: the times do not rise in even steps: {worst_step(series)}."
        missing = np.isnan(series.read(0, series.length, False))
        if len(gaps := np.argwhere(missing & ~missing.all(0))):
            place = f"{tuple(gaps[0].tolist())} of [time, {', '.join(series.names)}]"
            return f"{series.source} has a missing value or NaN at index {place}."
    return ""


def usual_step(every: Sequence[Series], said: Description) -> tuple[float, str]:
    """The model's step for series that may be uneven, and its unit."""
    if not any(map(_is_uneven, every)):
        return time_step(every, said)
    units = (elapsed(series.times)[1] for series in every if series.times)
    unit = time_unit(said.time_unit or "") or next(filter(None, units), "")
    gaps = np.concatenate([np.diff(_times_in(series, unit)) for series in every if series.times])
    typical = float(np.median(gaps))
    least = float(gaps[gaps <= LONG_GAP**2 * typical].mean()) / MOST_STEPS_A_SAMPLE
    if said.dt and said.dt < least:
        raise UserError(f"dt = {said.dt:g} is far below the data's usual step of {typical:g}.")
    ticks = (gaps / gaps.min()).round()
    tick = float(gaps.sum() / ticks.sum())
    if tick >= least and abs(gaps / tick - ticks).max() <= ON_A_CLOCK:
        return said.dt or float(f"{tick:.10g}"), unit
    return said.dt or float(f"{max(typical, least):.2g}"), unit


def interpolated(
    times: NDArray[Any], values: NDArray[Any], at: NDArray[Any], derivative: int = 0
) -> NDArray[Any]:
    """Each variable of `values` (time, ...) at other times, from the values that it has."""
    if np.iscomplexobj(values):
        real, imaginary = (
            interpolated(times, np.where(np.isnan(values), np.nan, part), at, derivative)
            for part in (values.real, values.imag)
        )
        return np.asarray(real + 1j * imaginary)
    result = np.full((len(at), *values.shape[1:]), np.nan)
    for entry in np.ndindex(values.shape[1:]):
        if (known := ~np.isnan(column := values[:, *entry])).sum() > 1:
            curve = _interpolant(times[known], column[known].astype(float))
            result[:, *entry] = curve(at.clip(times[known][0], times[known][-1]), derivative)
    return result


def _interpolant(times: NDArray[Any], values: NDArray[Any]) -> Callable[..., NDArray[Any]]:
    """A quintic spline is far the best for clean data, and swings wildly between noisy samples. So
    the choice goes to whatever best predicts every other sample from the rest."""
    from scipy.interpolate import Akima1DInterpolator, make_interp_spline

    methods: list[Callable[..., Callable[..., NDArray[Any]]]] = [
        lambda t, x: make_interp_spline(t, x, 1),
        lambda t, x: Akima1DInterpolator(t, x, method="makima"),
        lambda t, x: make_interp_spline(t, x, 5),
    ]

    def error(method: Callable[..., Callable[..., NDArray[Any]]]) -> float:
        predicted = method(times[::2], values[::2])(times[1:-1:2])
        return float(np.square(predicted - values[1:-1:2]).mean())

    return (min(methods, key=error) if len(times) >= 12 else methods[0])(times, values)


def _is_uneven(series: Series) -> bool:
    """Times that are missing or go back are no mere unevenness, and are refused elsewhere."""
    if not series.times or series.length < 3:
        return False
    times = elapsed(series.times)[0]
    return bool((times[1:] > times[:-1]).all() and np.isfinite(times).all() and not is_even(times))


def _times_in(series: Series, unit: str) -> NDArray[Any]:
    assert series.times
    times, own = elapsed(series.times)
    return np.asarray((times - times[0]) * (SECONDS[own] / SECONDS[unit] if own and unit else 1.0))
