"""Linear filters from inputs to one output, fitted by the error of their free run.

The model is A(q) y = Σ b x, where q steps one sample back and the x are regressors. A regression of
y on its own past is biased by noise. So both sides are filtered by 1/A and the regression is
repeated, until what it minimises is the error of the output (Steiglitz and McBride 1965).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

ITERATIONS = 8
"""From each of two starts: no filter, and a slow one. The best fit of all is kept."""


@dataclass(frozen=True)
class OutputError:
    """y[n] = Σ feedback[i] y[n - 1 - i] + offset + regressors[n] @ weights.

    Example:
        >>> from scipy.signal import lfilter
        >>> u, noise = np.random.default_rng(0).standard_normal((2, 4000))
        >>> y = lfilter([1], [1, -0.9], u) + noise
        >>> OutputError.of(y, lambda _: u[:, None], order=1).feedback.round(2).tolist()
        [0.9]
    """

    feedback: NDArray[Any]
    offset: float
    weights: NDArray[Any]
    errors: NDArray[Any]
    """Of the free run, at every sample."""

    @classmethod
    def of(
        cls,
        output: NDArray[Any],
        regressors: Callable[[NDArray[Any]], NDArray[Any]],
        order: int,
        fitted: slice = slice(None),
        memory: float = 1e4,
    ) -> Self:
        """Fit to the samples `fitted`. The `regressors` (time, term) may depend on the poles.

        A mode that lasts longer than `memory` samples is held to the output, or else an integrator
        would drift off.
        """
        from scipy.signal import lfilter

        # Impulses at the first samples stand for the unknown state before them.
        known = np.c_[output, lagged(output, range(1, order + 1)), np.eye(len(output), order)]
        known = np.c_[known, np.ones(len(output))]
        found = []
        for iteration in range(2 * ITERATIONS):
            if iteration % ITERATIONS == 0:
                poles = np.full(order, 1 - min(0.5, 50 / memory) if iteration else 0.1, complex)
            columns = np.c_[known, regressors(poles)]
            filtered = lfilter([1], np.poly(poles).real, columns, axis=0)
            if not abs(filtered).max() < 1e100:  # Rounding has pushed a multiple pole outside.
                continue
            sizes = np.linalg.norm(filtered[fitted, 1:], axis=0) + 1e-300
            solution = np.linalg.lstsq(filtered[fitted, 1:] / sizes, filtered[fitted, 0])[0] / sizes
            poles = np.roots(np.r_[1, -solution[:order]]).astype(complex)
            radii = np.maximum(abs(poles), 1e-6)
            poles *= np.minimum(np.minimum(radii, 1 / radii), 1 - 1 / memory) / radii
            errors = lfilter([1], np.poly(poles).real, columns[:, 0] - columns[:, 1:] @ solution)
            errors = np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100)
            found.append(
                cls(solution[:order], solution[2 * order], solution[2 * order + 1 :], errors)
            )
        return min(found, key=lambda fit: float(np.square(fit.errors[fitted]).sum()))


def lagged(values: NDArray[Any], lags: range) -> NDArray[Any]:
    """(time, ...) → (time, ..., lag): the values so many samples back, or else the first."""
    rows = (np.arange(len(values))[:, None] - lags).clip(0)
    return np.asarray(np.moveaxis(values[rows], 1, -1))
