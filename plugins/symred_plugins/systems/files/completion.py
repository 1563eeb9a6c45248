"""Whole states from snapshots that show only a part: by their rate, or by their past."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import symred
from symred.data.layout import DELAY_AXIS, delayed
from symred.data.trajectories import CHUNK_VALUES, spread
from symred_plugins.systems.files.series import Series

LONGEST, ENTRIES = 20_000, 16
DEGREE = 5
WINDOWS = (7, 11, 17, 27, 41, 63, 95, 145, 221, 335)
SMOOTH, SWINGS = 0.9, 4
RELATED = 0.7
"""The default lag is where the autocorrelation falls to this: the past then tells something new."""


def excerpt(every: list[Series]) -> NDArray[Any]:
    """(time, entry): a few entries of the longest series, as real numbers about their mean."""
    series = max(every, key=lambda series: series.length)
    size = math.prod(series.shape)
    length = min(series.length, LONGEST, max(64, 16 * CHUNK_VALUES // size))
    block = series.checked(0, length, False).reshape(length, size).real
    values = block[:, spread(size, ENTRIES).numpy()].astype(float)
    return np.asarray(values - values.mean(0))


def is_lone_oscillation(every: list[Series]) -> bool:
    """One variable that swings smoothly to and fro, which no first-order law can make it do."""
    if math.prod(every[0].shape) > 1 or np.iscomplexobj(every[0].read(0, 1, False)):
        return False
    values = excerpt(every)[:, 0]
    sides = np.sign(values[abs(values) > values.std() / 2])
    smooth = values[1:] @ values[:-1] > SMOOTH * (values @ values)
    return bool(smooth and np.count_nonzero(np.diff(sides)) >= SWINGS)


def smoothing_window(values: NDArray[Any]) -> int:
    """The window whose local polynomial best predicts a snapshot that is left out."""
    from scipy.signal import savgol_coeffs, savgol_filter

    def error(window: int) -> float:
        missed = (values - savgol_filter(values, window, DEGREE, axis=0))[window:-window]
        return float(missed.std() / (1 - savgol_coeffs(window, DEGREE)[window // 2]))

    return min((w for w in WINDOWS if 4 * w < len(values)), key=error, default=WINDOWS[0])


def slopes(series: Series, rows: range, window: int) -> NDArray[Any]:
    """The change for each step of the series, from local polynomials (Savitzky and Golay 1964)."""
    from scipy.signal import savgol_filter

    start = max(0, rows.start - window)
    block = series.checked(start, min(series.length, rows[-1] + 1 + window), False)
    window = min(window, len(block))

    def slope(part: NDArray[Any]) -> NDArray[Any]:
        found = savgol_filter(part.astype(float), window, min(DEGREE, window - 1), 1, axis=0)
        return np.asarray(found[np.array(rows) - start])

    return slope(block.real) + 1j * slope(block.imag) if np.iscomplexobj(block) else slope(block)


def default_lag(values: NDArray[Any], delays: int) -> float:
    """In snapshots. Many delays share the span that three would have."""
    power = abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2
    correlation = np.fft.irfft(power.sum(1))[: len(values)]
    return int((correlation <= RELATED * correlation[0]).argmax()) * min(1, 2 / (delays - 1))


def with_delays(series: Series, delays: int, lag: int) -> Series:
    span = (delays - 1) * lag
    if series.length <= span:
        raise symred.UserError(
            f"{series.source} has {series.length} snapshots, and the delays span {span + 1}. "
            "Lower `delays` or `lag`."
        )

    def read(start: int, stop: int, rates: bool) -> NDArray[Any]:
        return delayed(series.checked(start, stop + span, rates), delays, lag)

    return replace(
        series,
        length=series.length - span,
        shape=(delays, *series.shape),
        axes=(DELAY_AXIS, *series.axes),
        read=read,
    )
