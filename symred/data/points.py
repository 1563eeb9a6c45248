"""Where the points of a mesh or a cloud lie, and the space that each stands for."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import model_serializer
from scipy.sparse import csr_array
from torch import Tensor

from symred.errors import UserError, unknown
from symred.fitted import fields_of
from symred.numerics.resampling import TARGETS_AT_ONCE, from_rows
from symred.numerics.scattered import NEIGHBOURS, interpolated, stencils
from symred.numerics.simplices import triangulated
from symred.settings import Settings

POINT_AXIS, COORDINATES = "point", ("x", "y", "z")
SAME_POINT_WITHIN = 0.01
"""Of the spacing: coordinates that were saved in single precision or as text still match."""
COVERS = 0.62
"""Every place in a simplex is within this share of its longest edge of a corner."""


class Points(Settings):
    """The points along one axis of a state, which lie on no grid.

    Example:
        >>> x, y = np.random.default_rng(0).uniform(-1, 1, (2, 500))
        >>> points = Points.scattered({"x": x, "y": y})
        >>> (points.interpolation([[0.5, 0.2]]) @ (x * y)).round(5)
        array([0.1])
    """

    axis: str = POINT_AXIS
    """The name of the axis that counts them."""
    names: tuple[str, ...]
    """Of the coordinates."""
    unit: str = ""
    """Of the coordinates."""
    positions: Tensor
    """(point, coordinate), in double precision."""
    weights: Tensor
    """The length, area or volume that each point stands for."""
    simplices: Tensor
    """(simplex, corner): the segments, triangles or tetrahedra that fill the domain."""
    vertices: Tensor | None = None
    """For values that belong to cells: the positions of the simplices' corners."""
    owners: Tensor | None = None
    """For values that belong to cells: the cell of each simplex."""
    mesh: Tensor | None = None
    """The bytes of a VTU file that holds the user's own cells, for exports."""
    copies: Tensor | None = None
    """If the user's own points are followed by their mirror images: the map to each copy."""
    centre: Tensor | None = None
    """If these are a few of many points: the middle of the whole domain."""

    @classmethod
    def scattered(
        cls, coordinates: Mapping[str, ArrayLike], axis: str = POINT_AXIS, unit: str = ""
    ) -> Self:
        """Points without cells, weighted by their spacing. `coordinates` holds one row each."""
        rows = [np.asarray(row) for row in coordinates.values()]
        if len(rows) not in NEIGHBOURS:
            raise UserError(f"`points` takes one to three coordinates, not {len(rows)}.")
        if len({row.shape for row in rows}) > 1 or rows[0].ndim != 1:
            shapes = {name: row.shape for name, row in zip(coordinates, rows, strict=True)}
            raise UserError(f"The coordinates in `points` must be rows of one length: {shapes}.")
        if not all(row.dtype.kind in "iuf" and np.isfinite(row).all() for row in rows):
            raise UserError("The coordinates in `points` must be finite, real numbers.")
        positions = np.stack(rows, 1).astype(float)
        if not np.ptp(positions, axis=0).any():
            raise UserError("The `points` all lie in one place.")
        simplices, weights = triangulated(positions)
        return cls(
            axis=axis,
            names=tuple(coordinates),
            unit=unit,
            positions=torch.from_numpy(positions),
            weights=torch.from_numpy(weights),
            simplices=torch.from_numpy(simplices).int(),
        )

    def __len__(self) -> int:
        return len(self.positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Points) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("axis", self.axis), ("names", self.names), ("count", len(self))]

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and nothing that was derived from the old ones."""
        return type(self)(**(fields_of(self) | changes))

    @cached_property
    def own(self) -> Self:
        """The user's own points, without any mirror images."""
        if self.copies is None:
            return self
        count = len(self) // len(self.copies)
        weights = self.weights[:count] * len(self.copies)
        return self.replace(positions=self.positions[:count], weights=weights, copies=None)

    def with_images(self, values: Tensor, dim: int) -> Tensor:
        """Values at the `own` points along `dim`, followed by those at their mirror images."""
        if self.copies is None:
            return values
        return torch.cat([values, interpolated(self._onto_images, values, dim)], dim)

    def column(self, name: str) -> int:
        """Which coordinate has this name."""
        if name not in self.names:
            raise unknown("coordinate of the points", name, self.names)
        return self.names.index(name)

    @property
    def corners(self) -> NDArray[Any]:
        """(simplex, corner, coordinate)"""
        vertices = self.positions if self.vertices is None else self.vertices
        return np.asarray(vertices.numpy()[self.simplices.numpy()])

    def interpolation(self, targets: ArrayLike, along: Sequence[int] = ()) -> csr_array:
        """The sparse matrix (target, point) that interpolates, exactly so for a cubic.

        With `along`, it differentiates by those coordinates.
        """
        places, positions = np.asarray(targets, float), self.positions.numpy()
        nearest = self._nearest(places)[1]
        pieces = np.array_split(np.arange(len(places)), 1 + len(places) // TARGETS_AT_ONCE)
        weights = [stencils(positions[nearest[i]] - places[i, None], along) for i in pieces]
        return from_rows(np.concatenate(weights), nearest, len(self))

    def contains(self, targets: ArrayLike, margin: float = 1) -> NDArray[np.bool_]:
        """Which targets are in the domain, or within about `margin` half cells of it."""
        distances, nearest = self._nearest(np.asarray(targets))
        return np.asarray((distances <= margin * self._reach[nearest]).any(1))

    def places_of(self, targets: NDArray[Any]) -> NDArray[np.intp]:
        """The number of the point at each target, or -1 if there is none. None is given twice.

        Points may coincide, as where the pieces of a mesh meet. They are handed out in order.
        """
        firsts, spacing = self._sites
        distances, nearest = self._tree.query(targets)
        sites = np.where(distances <= SAME_POINT_WITHIN * spacing[nearest], firsts[nearest], -1)
        order = firsts.argsort(kind="stable")
        slots = np.searchsorted(firsts[order], sites) + _earlier_equals(sites)
        found = order[slots.clip(max=len(self) - 1)]
        return np.where((slots < len(self)) & (firsts[found] == sites), found, -1)

    def _nearest(self, targets: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The distances and the numbers (target, neighbour) of the points around each target."""
        count = min(NEIGHBOURS[len(self.names)], len(self))
        distances, numbers = self._tree.query(targets, range(1, count + 1))
        return distances, numbers

    @model_serializer
    def _summary(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256(repr((self.axis, self.names, self.unit)).encode())
        for array in (self.positions, self.weights, self.simplices):
            digest.update(array.numpy().tobytes())
        return digest.hexdigest()

    @cached_property
    def _onto_images(self) -> csr_array:
        return self.own.interpolation(self.positions[len(self.own) :].numpy())

    @cached_property
    def _tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.positions.numpy())

    @cached_property
    def _sites(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each point: the first one in the same place, and how far the next place is."""
        sites, firsts, site_of = np.unique(
            self.positions.numpy(), axis=0, return_index=True, return_inverse=True
        )
        return firsts[site_of], scipy.spatial.KDTree(sites).query(sites, [2])[0][site_of, 0]

    @cached_property
    def _reach(self) -> NDArray[Any]:
        """How far the domain may extend from each point."""
        corners, reach = self.corners, np.zeros(len(self))
        if self.owners is None:
            edges = [corners - np.roll(corners, shift, 1) for shift in (1, 2)]
            longest = np.linalg.norm(edges, axis=3).max((0, 2))
            np.maximum.at(reach, self.simplices.numpy(), COVERS * longest[:, None])
        else:
            spokes = corners - self.positions.numpy()[self.owners.numpy(), None]
            np.maximum.at(reach, self.owners.numpy(), np.linalg.norm(spokes, axis=2).max(1))
        return reach


def _earlier_equals(values: NDArray[Any]) -> NDArray[Any]:
    """For each entry, how many before it have the same value."""
    order, counts = values.argsort(kind="stable"), np.empty(len(values), np.intp)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
