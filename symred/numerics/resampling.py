"""Values at some points of a plane, from those at others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

NEIGHBOURS, LOCAL_DEGREE = 36, 4
"""A spline is stable on over twice as many points as its polynomial has terms (Bayona et al. 2017),
and a quartic has 15."""
SMOOTHING = 1e-4
"""Keeps two points that nearly coincide from turning their noise into a steep slope."""
TARGETS_AT_ONCE = 2048


@dataclass(frozen=True)
class Resampling:
    """A sparse interpolation, mended so that it is exact on a few smooth functions."""

    matrix: csr_array
    """Of shape (target, source)."""
    functions: Tensor
    """An orthonormal basis (source, function) of those functions."""
    misses: Tensor
    """What the matrix misses of each at the targets: (target, function)."""

    @classmethod
    def of(cls, matrix: csr_array, at_sources: NDArray[Any], at_targets: NDArray[Any]) -> Self:
        """From the values (point, function) of the smooth functions at both sets of points."""
        basis, triangle = np.linalg.qr(at_sources)
        misses = np.linalg.solve(triangle.T, at_targets.T).T - matrix @ basis
        return cls(matrix, torch.from_numpy(basis), torch.from_numpy(misses))

    def __call__(self, values: Tensor) -> Tensor:
        """From (..., source) to (..., target)."""
        rows = values.reshape(-1, values.shape[-1])
        matrix = self._single if rows.dtype == torch.float32 else self.matrix
        mending = rows @ self.functions.to(rows) @ self.misses.T.to(rows)
        return (sparse_product(matrix, rows) + mending).view(*values.shape[:-1], -1)

    @cached_property
    def _single(self) -> csr_array:
        return self.matrix.astype(np.float32)


def sparse_product(matrix: Any, rows: Tensor) -> Tensor:
    """A SciPy matrix applied to each row, with derivatives."""
    return torch.as_tensor(_SparseProduct.apply(matrix, rows))


class _SparseProduct(torch.autograd.Function):
    """PyTorch's own sparse tensors have no forward derivatives."""

    @staticmethod
    def forward(matrix: Any, rows: Tensor) -> Tensor:
        return torch.from_numpy((matrix @ rows.detach().cpu().numpy().T).T.copy()).to(rows)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.matrix = inputs[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, sparse_product(ctx.matrix.T, gradients[0])

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return sparse_product(ctx.matrix, tangents[1])


def spline_matrix(sources: NDArray[Any], targets: NDArray[Any]) -> csr_array:
    """Interpolation between points (point, 2), by a spline r⁵ plus a quartic through the nearest.

    On resolved waves it errs ten times less than moving least squares do, at ten times the cost.

    Example:
        >>> points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
        >>> (spline_matrix(points, np.array([[0.5, 0.1]])) @ points[:, 0] ** 3).round(6)
        array([0.125])
    """
    distances, nearest = scipy.spatial.KDTree(sources).query(targets, NEIGHBOURS)
    weights = np.empty(nearest.shape)
    for start in range(0, len(targets), TARGETS_AT_ONCE):
        rows = slice(start, start + TARGETS_AT_ONCE)
        offsets = (sources[nearest[rows]] - targets[rows, None]) / distances[rows, -1:, None]
        weights[rows] = _spline_weights(torch.from_numpy(offsets)).numpy()
    return from_rows(weights, nearest, len(sources))


def _spline_weights(offsets: Tensor) -> Tensor:
    """The weights (target, neighbour) for the value at offset zero."""
    terms = torch.from_numpy(polynomials(offsets.numpy(), LOCAL_DEGREE))
    kernel = SMOOTHING * torch.eye(NEIGHBOURS) - torch.cdist(offsets, offsets) ** 5
    # Where the neighbours lie on few lines, the faint ridge drops the terms that they cannot tell.
    ridge = -1e-12 * torch.eye(terms.shape[2]).expand(len(terms), -1, -1)
    system = torch.cat([torch.cat([kernel, terms], 2), torch.cat([terms.mT, ridge], 2)], 1)
    at_zero = torch.from_numpy(polynomials(np.zeros((len(terms), 2)), LOCAL_DEGREE))
    wanted = torch.cat([-(offsets.norm(dim=2) ** 5), at_zero], 1)
    return torch.as_tensor(torch.linalg.solve(system, wanted))[:, :NEIGHBOURS]


def lagrange(
    nodes: NDArray[Any], targets: NDArray[Any], count: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The weights and the places (target, count) of the nearest of some rising nodes on a line."""
    first = (np.searchsorted(nodes, targets) - count // 2).clip(0, len(nodes) - count)
    near, own = nodes[places := first[:, None] + np.arange(count)], np.eye(count, dtype=bool)
    gaps = np.where(own, 1, near[:, :, None] - near[:, None])
    return np.where(own, 1, (targets[:, None] - near)[:, None] / gaps).prod(2), places


def from_rows(weights: NDArray[Any], places: NDArray[Any], columns: int) -> csr_array:
    """The matrix whose rows hold these `weights` at these `places`."""
    starts = np.arange(len(weights) + 1) * weights[0].size
    return csr_array((weights.ravel(), places.ravel(), starts), (len(weights), columns))


def polynomials(points: NDArray[Any], degree: int) -> NDArray[Any]:
    """A basis (..., term) of the polynomials up to a degree, at points (..., 2) of size one."""
    x, y = (np.polynomial.chebyshev.chebvander(points[..., i], degree) for i in (0, 1))
    first, last = np.triu_indices(degree + 1)
    return np.asarray(x[..., first] * y[..., last - first])
