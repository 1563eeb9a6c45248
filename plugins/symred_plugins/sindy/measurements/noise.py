"""The measurement noise of each variable, and a first guess of the states beneath it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from symred.numerics.compiled import Array

ORDER = 6
"""Differences of this order leave little of a signal that is sampled well enough to model."""
KNEES = np.geomspace(1e-3, 3, 8)
"""Where noise in proportion to a value may overtake the constant noise, over the value's size."""
CLEARLY_LIKELIER = 20
"""In χ². Chance alone does not make noise look this much like it grows with the value."""
STIFFNESSES = np.geomspace(1e-4, 1e10, 15)
MOST_FITTED = 20_000


@dataclass(frozen=True)
class Noise:
    """White noise of variance constant + proportional · value², for each variable."""

    constant: Array
    proportional: Array

    @classmethod
    def of(cls, draws: Array, levels: Array) -> Self:
        """The likeliest for draws (sample, variable) of it, or NaN, at these values."""
        stride = -(-len(draws) // MOST_FITTED)
        found = [
            _likeliest(*pair) for pair in zip(draws[::stride].T, levels[::stride].T, strict=True)
        ]
        return cls(*np.array(found).T)

    def variances(self, levels: Array) -> Array:
        """At these values (..., variable)."""
        return np.asarray(self.constant + self.proportional * np.nan_to_num(levels) ** 2)


def _likeliest(draws: Array, levels: Array) -> tuple[float, float]:
    seen = np.isfinite(draws) & np.isfinite(levels)
    squares, sizes = draws[seen] ** 2, levels[seen] ** 2
    if not (squares.any() and sizes.any()):
        return 0.0, 0.0
    knees = KNEES**2 * sizes.mean()
    shapes = knees[:, None] + sizes
    scales = (squares / shapes).mean(1)
    costs = len(squares) * np.log(scales / squares.mean()) + np.log(shapes).sum(1)
    best = costs.argmin()
    # Noise that grows with the value must also make a fair difference to each sample.
    if costs[best] < -max(CLEARLY_LIKELIER, len(squares) / 50):
        return scales[best] * knees[best], scales[best]
    return squares.mean(), 0.0


def divided_differences(times: Array) -> Array:
    """Weights of unit norm on each row of times, which cancel polynomials of a lower degree."""
    scaled = (times - times[:, :1]) / (times[:, -1:] - times[:, :1])
    weights = 1 / (scaled[:, :, None] - scaled[:, None] + np.eye(times.shape[1])).prod(2)
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))


def windows_within(runs: Array, length: int) -> Array:
    """The indices (window, length) of all consecutive samples that lie in one run."""
    firsts = np.flatnonzero(runs[length - 1 :] == runs[: max(0, len(runs) - length + 1)])
    return firsts[:, None] + np.arange(length)


def differences(times: Array, values: Array, runs: Array) -> Array:
    """High differences, which white noise passes with its variance unchanged; NaN at the ends."""
    found, stencils = np.full(values.shape, np.nan), {}
    for column, into in zip(values.T, found.T, strict=True):
        seen = np.flatnonzero(np.isfinite(column))
        if (key := seen.tobytes()) not in stencils:
            rows = seen[windows_within(runs[seen], ORDER + 1)]
            stencils[key] = rows, divided_differences(times[rows])
        rows, weights = stencils[key]
        into[rows[:, ORDER // 2]] = (weights * (column[rows] - column[rows[:, :1]])).sum(1)
    return found


def smoothed(times: Array, values: Array, runs: Array, variances: Array) -> Array:
    """Whittaker's smoother, as stiff as it can be while it misses by less than the noise."""
    rows = windows_within(runs, 4)
    weights, penalty = divided_differences(times[rows]), np.zeros((4, len(times)))
    for lag in range(4):
        for first in range(4 - lag):
            penalty[lag, rows[:, first]] += weights[:, first] * weights[:, first + lag]
    return np.stack(
        [_smoothed(*pair, penalty) for pair in zip(values.T, variances.T, strict=True)], 1
    )


def _smoothed(values: Array, variances: Array, penalty: Array) -> Array:
    from scipy.linalg import solveh_banded

    seen = np.isfinite(values)
    rough = np.interp(np.arange(len(values)), np.flatnonzero(seen), values[seen])
    typical, mean = variances.mean(), rough.mean()
    if not typical:
        return np.asarray(rough)
    # A faint pull to the straight line between samples settles runs that have too few of them.
    trust = np.where(seen, typical / np.maximum(variances, 1e-4 * typical), 0)

    def solve(stiffness: float) -> Array:
        bands, pull = stiffness * penalty, trust + 1e-10 * stiffness * ~seen
        bands[0] += pull
        return np.asarray(mean + solveh_banded(bands, pull * (rough - mean), lower=True))

    low, high = 0, len(STIFFNESSES)
    while high - low > 1:
        middle = (low + high) // 2
        miss = (trust * (solve(STIFFNESSES[middle]) - rough) ** 2).sum() / seen.sum()
        low, high = (middle, high) if miss < 0.95 * typical else (low, middle)
    return solve(STIFFNESSES[low])
