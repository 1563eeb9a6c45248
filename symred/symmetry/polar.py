"""The disc that some points hold, and a polar grid on it, where a rotation is a shift."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.errors import UserError
from symred.numerics.resampling import (
    Resampling,
    from_rows,
    lagrange,
    polynomials,
    spline_matrix,
)

FEWEST_POINTS = 100
"""In the disc: twice as many as the polynomials that are turned exactly."""
EXACT_DEGREE = 8
"""Polynomials up to this degree are turned exactly. They hold every mode that a slice may use."""
FINER, STENCIL = 1.3, 6
"""The polar grid is so much finer than the points, and is read on 6 × 6 nodes. The way back then
errs less than the way there."""
RAGGED = 1.5
"""Points that fill a disc leave their hull short of its rim by less than so many spacings."""


@dataclass(frozen=True, eq=False)
class PolarGrid:
    """Rings about the origin, each with the same angles, which cover a disc of given points."""

    points: NDArray[Any]
    """All the given points (point, 2)."""
    radius: float = math.inf
    """The disc is no larger than this."""

    @cached_property
    def inside(self) -> NDArray[Any]:
        """Whether each point's circle about the origin lies among the points."""
        radii = np.hypot(*self.points.T)
        try:
            hull = scipy.spatial.ConvexHull(self.points)
        except scipy.spatial.QhullError:
            raise UserError("Cannot rotate: the points do not spread over a plane.") from None
        rim, spacing = -hull.equations[:, 2].max(), math.sqrt(hull.volume / len(radii))
        ragged = max(RAGGED * spacing, 0.02 * rim)
        inside = radii <= (math.inf if radii.max() < rim + ragged else rim * (1 + 1e-9))
        inside &= radii <= self.radius
        if inside.sum() < FEWEST_POINTS:
            raise UserError(
                f"Cannot rotate: the largest disc about the centre holds {inside.sum()} points, "
                f"and {FEWEST_POINTS} are needed. Check symmetry.center and symmetry.radius."
            )
        return np.asarray(inside)

    @cached_property
    def radii(self) -> NDArray[Any]:
        """Of the rings, as shares of the disc's. They are denser where the points are."""
        count = math.ceil(FINER * math.sqrt(len(self._unit) / math.pi)) + 1
        knots = np.linspace(0, 1, max(2, count // 6))
        quantiles = np.quantile(np.hypot(*self._unit.T), knots**2)
        even = np.linspace(0, 1, count)
        # Whole rings of points have one radius, and the even share keeps the nodes apart there.
        return np.asarray(
            0.9 * np.interp(even, knots, quantiles) + 0.1 * np.linspace(quantiles[0], 1, count)
        )

    @cached_property
    def angles(self) -> NDArray[Any]:
        """From zero, and evenly round the circle."""
        count = 4 * scipy.fft.next_fast_len(math.ceil(math.pi / 2 * len(self.radii)), real=True)
        return np.linspace(0, math.tau, count, endpoint=False)

    def to_rings(self, values: Tensor) -> Tensor:
        """From (..., point inside) to (..., ring, angle)."""
        return self._to_rings(values).view(*values.shape[:-1], len(self.radii), -1)

    def to_points(self, rings: Tensor) -> Tensor:
        """Undo `to_rings`."""
        return self._to_points(rings.flatten(-2))

    def smooth(self, values: Tensor) -> Tensor:
        """The polynomial part of values (..., point inside), which both ways keep exactly."""
        basis = self._to_rings.functions.to(values)
        return values @ basis @ basis.T

    @cached_property
    def _unit(self) -> NDArray[Any]:
        """The points inside, on the unit disc."""
        points = self.points[self.inside]
        return np.asarray(points / np.hypot(*points.T).max())

    @cached_property
    def _nodes(self) -> NDArray[Any]:
        circle = np.stack([np.cos(self.angles), np.sin(self.angles)], 1)
        return np.asarray(self.radii[:, None, None] * circle).reshape(-1, 2)

    @cached_property
    def _polynomials(self) -> list[NDArray[Any]]:
        return [polynomials(points, EXACT_DEGREE) for points in (self._unit, self._nodes)]

    @cached_property
    def _to_rings(self) -> Resampling:
        return Resampling.of(spline_matrix(self._unit, self._nodes), *self._polynomials)

    @cached_property
    def _to_points(self) -> Resampling:
        (x, y), count = self._unit.T, len(self.angles)
        across, rings = lagrange(self.radii, np.hypot(x, y), STENCIL)
        steps = count * (1 + np.arctan2(y, x) / math.tau)
        along, spokes = lagrange(np.arange(2 * count), steps, STENCIL)
        places = rings[:, :, None] * count + spokes[:, None] % count
        matrix = from_rows(across[:, :, None] * along[:, None], places, len(self._nodes))
        return Resampling.of(matrix, *self._polynomials[::-1])


def polar_grid(points: Tensor, radius: float) -> PolarGrid:
    """The grid for these points (point, 2). It takes seconds to build, so the latest are kept."""
    return _kept(points.to(torch.float64).numpy().tobytes(), radius)


@lru_cache(maxsize=4)
def _kept(points: bytes, radius: float) -> PolarGrid:
    return PolarGrid(np.frombuffer(points).reshape(-1, 2), radius)
