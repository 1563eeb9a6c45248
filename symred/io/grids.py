"""What numbers alone tell about a grid in time or space."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

EVEN_WITHIN, ROUNDED_WITHIN = 1e-3, 0.05
"""Shares of a step by which even times may be off: always, and if they were printed with few
digits."""


def is_even(times: NDArray[Any]) -> bool:
    """Whether the times rise in equal steps, but for how they were rounded when saved."""
    exact = (times - times[0] if times.dtype.kind == "i" else times).astype(np.float64)
    step = (exact[-1] - exact[0]) / (len(exact) - 1)
    if not (np.isfinite(exact).all() and step > 0):
        return False
    rounding = 2 * float(np.spacing(abs(times).max())) if times.dtype.kind == "f" else 0
    with np.errstate(over="ignore", invalid="ignore"):
        decimals = next(
            (n for n in range(1, 10) if np.allclose(exact, exact.round(n), 0, 10.0 ** -(n + 4))), 99
        )
    printed = max(
        10.0**-decimals, 1e-5 * abs(exact).max() * all(t == float(f"{t:g}") for t in exact[-50:])
    )
    slack = max(EVEN_WITHIN * step, min(rounding, step / 4), min(printed, ROUNDED_WITHIN * step))
    return bool(abs(exact - exact[0] - step * np.arange(len(exact))).max() <= slack)


def is_evenly_spaced(positions: NDArray[Any]) -> bool:
    """Whether positions rise or fall in equal steps."""
    return len(positions) < 3 or is_even(positions) or is_even(positions[::-1])


def is_counter(values: NDArray[Any]) -> bool:
    """Whether these only number the entries of an axis, from zero or one."""
    whole = values.dtype.kind in "iu" and values.size > 1
    return bool(whole and values[0] in (0, 1) and (np.diff(values) == 1).all())


def repeats_end(sample: NDArray[Any], axis: int) -> bool:
    """Whether the last point along an axis is a copy of the first."""
    points = _along(sample, axis)
    return len(points) > 3 and bool(
        abs(points[-1] - points[0]).max() < 1e-3 * abs(points[1] - points[0]).max()
    )


def wraps_smoothly(sample: NDArray[Any], axis: int, repeated_end: bool) -> bool:
    """Whether the data is no rougher across the ends of an axis than inside it."""
    points = _along(sample, axis)[: -1 if repeated_end else None]
    if len(points) < 16:
        return False
    bends = (
        abs(np.roll(points, 1, 0) - 2 * points + np.roll(points, -1, 0))
        .reshape(len(points), -1)
        .mean(1)
    )
    smooth = bends[1:-1].mean() < 0.5 * points.std(0).mean()
    return bool(smooth and max(bends[0], bends[-1]) <= 1.5 * bends[1:-1].max())


def _along(sample: NDArray[Any], axis: int) -> NDArray[Any]:
    """With this axis first, without an offset, and with zeros where values are missing."""
    points = np.moveaxis(sample, axis, 0).astype(np.result_type(sample, np.float64))
    present = np.isfinite(points)
    return np.where(present, points - (points[present].mean() if present.any() else 0), 0)
