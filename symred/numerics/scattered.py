"""Interpolation and derivatives on scattered points, by moving least squares.

Around each target a polynomial is fitted to the nearest points, with the closest counting most
(Lancaster and Salkauskas, 1981). Its value there is a weighted sum of those points' values.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from symred.numerics.resampling import sparse_product

DEGREE = 3
"""The error falls as the fourth power of the spacing."""
NEIGHBOURS = {1: 6, 2: 20, 3: 40}
"""By the number of coordinates: about twice as many points as the polynomial has terms."""
CLOSE = 0.02
"""Points within this share of the neighbourhood's radius count alike, so that two which almost
coincide do not turn their noise into a slope."""
RIDGE = 1e-7
"""Sets to zero the terms that the points leave open, as they do on a line or a surface."""
MOST_GAIN = 6.0
"""A fit that could magnify the values by more, as at a ragged edge, is made one degree lower."""


def stencils(offsets: NDArray[Any], along: Sequence[int] = ()) -> NDArray[Any]:
    """The weights (target, neighbour) that give a field's value at each target.

    Args:
        offsets: (target, neighbour, coordinate), from each target to its neighbours.
        along: Coordinates to differentiate by, such as (0, 1) for ∂²/∂x∂y.

    Example:
        >>> weights = stencils(np.array([[[-1.5], [-0.5], [0.5], [1.5]]]))
        >>> (16 * weights).round(2)
        array([[-1.,  9.,  9., -1.]])
    """
    # Each coordinate in its own measure, since cells may be much longer than they are wide.
    widths = abs(offsets).max(1, keepdims=True)
    widths = np.maximum(widths, CLOSE * widths.max(2, keepdims=True)).clip(np.finfo(float).tiny)
    scaled = offsets / widths
    weights = _fitted(scaled, DEGREE, along)
    for degree in () if along else reversed(range(DEGREE)):
        if (wild := abs(weights).sum(1) > MOST_GAIN).any():
            weights[wild] = _fitted(scaled[wild], degree, along)
    return np.asarray(weights / widths[:, :, list(along)].prod(2))


def interpolated(matrix: csr_array, values: Tensor, dim: int) -> Tensor:
    """A matrix (target, point) applied along `dim`."""
    rows = values.movedim(dim, -1)
    found = sparse_product(matrix, rows.reshape(-1, rows.shape[-1]))
    return found.view(*rows.shape[:-1], -1).movedim(-1, dim)


def _fitted(offsets: NDArray[Any], degree: int, along: Sequence[int]) -> NDArray[Any]:
    count = offsets.shape[2]
    powers = [p for p in product(range(degree + 1), repeat=count) if sum(p) <= degree]
    raised = [np.ones_like(offsets)]
    for _ in range(degree):
        raised.append(raised[-1] * offsets)
    terms = np.stack([math.prod(raised[n][..., i] for i, n in enumerate(p)) for p in powers], 2)
    weighted = terms / ((offsets**2).sum(2, keepdims=True) + CLOSE**2) ** 1.5
    ridge = np.diag([RIDGE * 10.0 ** sum(p) * any(p) for p in powers])
    wanted = tuple(along.count(i) for i in range(count))
    picked = np.eye(len(powers))[powers.index(wanted)] * math.prod(map(math.factorial, wanted))
    solved = np.linalg.solve(weighted.mT @ terms + ridge, picked[None, :, None])
    return np.asarray(weighted @ solved)[..., 0]
