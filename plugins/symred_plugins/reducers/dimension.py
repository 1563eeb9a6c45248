"""One rule, for every system, that reads a dimension off the evidence. It sees only ratios."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

GAP = 1e-6
"""Singular values of the latent covariance this far below the largest carry nothing."""
CLIFF = 10.0
"""A rise of the error by this factor means that the manifold no longer fits."""
WORTH_MUCH, WORTH_LITTLE = 0.4, 0.25
"""Without a cliff, the range ends where further coordinates stop removing, on average, these
shares of the error that is left."""


def upper_bound(spectrum: Sequence[float]) -> int:
    return max(1, sum(value > GAP * spectrum[0] for value in spectrum))


def estimate(errors: Mapping[int, float]) -> tuple[int, int]:
    """The dimension's range, from the reconstruction error at consecutive dimensions."""
    dimensions = sorted(errors)
    # A wider latent can do whatever a narrower one can, so a worse fit there is only bad luck.
    best = dict(zip(dimensions, accumulate((errors[d] for d in dimensions), min), strict=True))
    floor = best[dimensions[-1]]
    rises = {d: best[d - 1] / best[d] for d in dimensions[1:]}
    # The cliff must also be the larger part of the way down to the floor.
    cliffs = [d for d, rise in rises.items() if rise >= max(CLIFF, best[d] / floor)]
    if cliffs:
        return (steepest := max(cliffs, key=rises.__getitem__)), steepest
    low, high = (
        min(dimensions, key=lambda d: best[d] / (1 - share) ** d)
        for share in (WORTH_MUCH, WORTH_LITTLE)
    )
    return low, high
