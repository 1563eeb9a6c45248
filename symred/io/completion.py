"""Whole states from snapshots that show only a part: by their rate, or by their past."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from symred.data.layout import DELAY_AXIS, Axis, delayed
from symred.data.trajectories import CHUNK_VALUES, spread
from symred.errors import UserError
from symred.io.series import Series

LONGEST, ENTRIES = 20_000, 16
"""The most snapshots and entries that a window or a lag is chosen from."""
DEGREE = 5
"""Of the local polynomials: their slope then errs as a fourth-order difference does, or less."""
WINDOWS = (7, 11, 17, 27, 41, 63, 95, 145, 221, 335)
"""The lengths to try, each about half as long again as the last."""
SMOOTH, SWINGS = 0.9, 4
"""A smooth variable keeps this correlation from one step to the next. It oscillates if it changes
side this often, which is two periods."""
RELATED = 0.7
"""The default lag is where the autocorrelation falls to this: the past then tells something new."""


def excerpt(pieces: Sequence[tuple[Series, range]]) -> NDArray[Any]:
    """(time, entry): a few entries of the longest piece, as real numbers about their mean."""
    series, rows = max(pieces, key=lambda piece: len(piece[1]))
    size = math.prod(series.shape)
    length = min(rows[-1] + 1, LONGEST, max(64, 16 * CHUNK_VALUES // size))
    block = series.checked(0, length, False).reshape(length, size).real
    block = block[:, np.isfinite(block[0])]
    values = block[:, spread(block.shape[1], ENTRIES).numpy()].astype(float)
    values -= values.mean(0)
    # Variables of a few have their own units, and points of a field share one.
    sizes = values.std(0) if size <= ENTRIES else values.std()
    return np.asarray(values / np.where(sizes > 0, sizes, 1))


def swings(values: NDArray[Any]) -> bool:
    """Whether a variable goes smoothly to and fro, which no first-order law can make it do."""

    def crossings(reach: float) -> int:
        return int(np.count_nonzero(np.diff(np.sign(values[abs(values) > reach * values.std()]))))

    smooth = values[1:] @ values[:-1] > SMOOTH * (values @ values)
    # Noise may cross a narrow band a few times, but hardly goes there and back across a wide one.
    return bool(smooth and (crossings(0.5) >= SWINGS or crossings(1) >= 2))


@dataclass(frozen=True)
class Slopes:
    """Changes for each step of a series, from local polynomials (Savitzky and Golay 1964)."""

    window: int
    """Of the polynomials that are centred on a snapshot."""
    backward: NDArray[Any]
    """Weights of a snapshot and those before it, for a start that must not see its future."""

    @classmethod
    def suiting(cls, values: NDArray[Any]) -> Self:
        """The window that best predicts a snapshot left out, and the backward one nearest to it."""
        from scipy.signal import savgol_coeffs, savgol_filter

        def error(window: int) -> float:
            missed = (values - savgol_filter(values, window, DEGREE, axis=0))[window:-window]
            return float(missed.std() / (1 - savgol_coeffs(window, DEGREE)[window // 2]))

        window = min((w for w in WINDOWS if 4 * w < len(values)), key=error, default=WINDOWS[0])
        centred = _centred(values, window)

        def miss(weights: NDArray[Any]) -> float:
            return float((_backward(values, weights) - centred[len(weights) - 1 :]).std())

        backward = [
            savgol_coeffs(size, degree, 1, pos=size - 1, use="dot")
            for size in (3, 5, *WINDOWS)
            for degree in range(2, min(size - 1, DEGREE) + 1)
            if size == 3 or (size <= 2 * window and 8 * size < len(values))
        ]
        return cls(window, min(backward, key=miss))

    def within(self, series: Series, rows: range, stop: int) -> NDArray[Any]:
        """At these rows, from snapshots on both sides but none from `stop` on."""
        start = max(0, rows.start - self.window)
        block = series.checked(start, min(stop, rows[-1] + 1 + self.window), False)
        return np.asarray(_centred(np.nan_to_num(block), self.window)[np.array(rows) - start])

    def from_the_past(self, series: Series, rows: range) -> NDArray[Any]:
        """At rows that have enough snapshots before them."""
        block = series.checked(rows.start + 1 - len(self.backward), rows[-1] + 1, False)
        return _backward(block, self.backward)[:: rows.step]


def _centred(values: NDArray[Any], window: int) -> NDArray[Any]:
    from scipy.signal import savgol_filter

    if np.iscomplexobj(values):
        return np.asarray(_centred(values.real, window) + 1j * _centred(values.imag, window))
    window, changes = min(window, len(values)), values.astype(float) - values[0]
    return np.asarray(savgol_filter(changes, window, min(DEGREE, window - 1), 1, axis=0))


def _backward(values: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(sliding_window_view(values - values[0], len(weights), 0) @ weights)


def default_lag(values: NDArray[Any], delays: int) -> float:
    """In snapshots. Many delays share the span that three would have."""
    power = abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2
    correlation = np.fft.irfft(power.sum(1))[: len(values)]
    return int((correlation <= RELATED * correlation[0]).argmax()) * min(1, 2 / (delays - 1))


def with_delays(series: Series, delays: int, lag: int, step: float) -> Series:
    """States of `delays` snapshots each, `lag` rows of `step` in time apart."""
    span = (delays - 1) * lag
    if series.length <= span:
        raise UserError(
            f"{series.source} has {series.length} snapshots, and the delays span {span + 1}. "
            "Lower `delays` or `lag`."
        )

    def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
        return delayed(series.checked(start, stop + span, rates), delays, lag)

    axis = Axis(name=DELAY_AXIS, size=delays, lag=lag * step, sampled_every=step)
    axes, controls = (axis, *series.axes), {n: v[span:] for n, v in series.controls.items()}
    return replace(series, length=series.length - span, axes=axes, read=read, controls=controls)
