"""One rule, for every system, that reads a dimension off the evidence. It sees only ratios."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal

Kind = Literal["estimate", "range", "bound"]

GAP = 1e-6
"""Singular values of the latent covariance this far below the largest carry nothing. Their
amplitude is a thousandth of the largest, which is about the best that an autoencoder resolves."""
CLIFF = 10.0
"""A rise of the error by this factor means that the manifold no longer fits. It is a convention,
well above the factor of two or three that one more coordinate gains where there is no cliff."""
FITS = 1e-3
"""A manifold that loses at most this share of the variance leaves no large motion out. It is a
convention: an error of 3% in amplitude."""
WORTH_MUCH, WORTH_LITTLE = 0.4, 0.25
"""Without a cliff, the range ends where further coordinates stop removing, on average, these
shares of the error that is left. They are a convention, which was chosen with the errors on
Kolmogorov flow, Kuramoto-Sivashinsky and Lorenz in view. So the range is a convention too."""


def upper_bound(spectrum: Sequence[float]) -> int:
    """How many singular values of the latent covariance, in falling order, lie above the gap."""
    return max(1, sum(value > GAP * spectrum[0] for value in spectrum))


def estimate(errors: Mapping[int, float], flat: Mapping[int, float]) -> tuple[int, int, Kind]:
    """The dimension's range and its kind, from the errors at consecutive dimensions.

    An error is the share of the variance that is lost. `flat` holds the errors of a linear
    projection at the same dimensions.

    Example:
        >>> estimate({1: 0.5, 2: 0.2, 3: 1e-4, 4: 9e-5}, flat={1: 0.6, 2: 0.3, 3: 0.1, 4: 0.05})
        (3, 3, 'estimate')
    """
    dimensions = sorted(errors)
    # A wider latent can do whatever a narrower one can, so a worse fit there is only bad luck.
    best = dict(zip(dimensions, accumulate((errors[d] for d in dimensions), min), strict=True))
    floor = best[dimensions[-1]]
    rises = {d: best[d - 1] / best[d] for d in dimensions[1:]}
    # A curved manifold may be followed by a second cliff, at the dimension of its linear span.
    curved = [d for d, rise in rises.items() if rise >= CLIFF**2 and CLIFF * best[d] <= flat[d]]
    # Any other cliff must be twice as high, on a logarithmic scale, as the rest of the way down.
    cliffs = [d for d, rise in rises.items() if rise >= max(CLIFF, (best[d] / floor) ** 2)]
    if found := [d for d in curved if best[d] <= FITS][:1] or cliffs:
        return (steepest := max(found, key=rises.__getitem__)), steepest, "estimate"
    low, high = (
        min(dimensions, key=lambda d: best[d] / (1 - share) ** d)
        for share in (WORTH_MUCH, WORTH_LITTLE)
    )
    return low, high, "bound" if high == dimensions[-1] else "range"
