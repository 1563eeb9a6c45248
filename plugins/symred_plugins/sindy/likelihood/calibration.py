"""What the misses of fitted paths say about the noise, and so about the cost of a misfit."""

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.likelihood.fit import Misfit
from symred_plugins.sindy.measurements.noise import Noise
from symred_plugins.sindy.measurements.record import Record

PATIENCE = 30
"""At the usual price, a term must then remove some two fifths of an error that is not noise."""
MATTERS = 0.01
"""An error of this share of the spread shows in forecasts, and is worth more terms to remove."""
USELESS = 0.1
"""Paths that miss by this share of the spread are of little use, however sparse their law."""
DEVIATIONS = 3.5
"""How far the correlation of neighbouring residuals may stray from zero, if they are noise."""


def beforehand(record: Record) -> tuple[Array, Misfit]:
    """The variances (sample, variable) and the misfit, by the noise that the record itself shows.

    That noise may be mostly signal, so none of χ² is put down to it yet.
    """
    variances = record.noise.variances(record.guess + record.centre) + _floor(record)
    return variances, _misfit(record, variances, 0.0, PATIENCE)


def from_misses(
    record: Record, path: Array, stretches: Array, fitted: int, patience: float | None
) -> tuple[Array, Misfit]:
    """The same from the `path` (sample, variable) of a fit of `fitted` numbers.

    `stretches` numbers the stretch of each sample. With a `patience`, that grows with the law's
    error. It never falls, or it would drop the very terms that made the error fall.
    """
    misses = np.where(record.measured, record.values - path, np.nan)
    # The differences of neighbouring misses hold the noise, and little of a smooth error.
    changes = np.full(misses.shape, np.nan)
    for column, into in zip(misses.T, changes.T, strict=True):
        seen = np.flatnonzero(np.isfinite(column))
        paired = np.diff(stretches[seen]) == 0
        into[seen[1:][paired]] = np.diff(column[seen])[paired] / 2**0.5
    levels, counts = path + record.centre, record.measured.sum(0)
    shape = Noise.of(changes, levels).variances(levels) + _floor(record)
    freedom = np.maximum(counts * max(0.1, 1 - fitted / counts.sum()), 1)
    total = np.nansum(misses**2 / shape, 0) / freedom
    white = np.nansum(changes**2 / shape, 0) / np.maximum(np.isfinite(changes).sum(0), 1)
    white = np.minimum(white, total)
    # Where the law's own error prevails, it does not shrink with the value as noise may.
    smooth = np.maximum(np.nansum(misses**2, 0) / freedom - white * shape.mean(0), 0)
    variances = np.where(total < 2 * white, total * shape, white * shape + smooth)
    variances = np.maximum(variances, _floor(record))

    noise = (freedom * white * (shape / variances).mean(0))[counts > 0].sum()
    errors = (smooth / record.spreads**2)[counts > 0].sum()
    patience = max(patience, PATIENCE * (1 + errors / MATTERS**2)) if patience else PATIENCE
    patience = min(patience, max(PATIENCE, freedom.sum() / 3))
    return variances, _misfit(
        record, variances, noise + DEVIATIONS * freedom.sum() ** 0.5, patience
    )


def _floor(record: Record) -> Array:
    return np.asarray((record.precision * record.ranges) ** 2)


def _misfit(record: Record, variances: Array, noise: float, patience: float) -> Misfit:
    unit = 1 + (_floor(record) / variances)[record.measured].sum() / PATIENCE
    # A useless miss in one variable costs more than a term, unless the noise is as large.
    useless = (record.measured * (USELESS * record.spreads) ** 2 / variances).sum(0)
    return Misfit(noise, unit, patience, max(10.0, np.median(useless[useless > 0]) / PATIENCE))
