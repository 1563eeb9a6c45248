"""Segments, triangles and tetrahedra: their sizes, and how they fill a cloud of points.

`corners` has the shape (simplex, corner, coordinate) throughout.
"""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

FLAT = 1e-6
"""An extent below this share of the largest is only the rounding of single precision."""
NEAR_POINTS = 6
"""For each dimension. A ball that holds so many points is next to never empty by chance, even
among random points, so an empty one of that size lies in a hole or outside."""


def sizes(corners: NDArray[Any]) -> NDArray[Any]:
    """The length, area or volume of each simplex, also of a triangle in space."""
    edges = corners[:, 1:] - corners[:, :1]
    squares = np.linalg.det(edges @ edges.mT).clip(0)
    return np.asarray(np.sqrt(squares) / math.factorial(edges.shape[1]))


def triangulated(positions: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The simplices that fill a cloud of points but not its holes, and the size each stands for.

    Example:
        >>> triangulated(np.array([[0.0], [1.0], [3.0]]))[1]
        array([0.5, 1.5, 1. ])
    """
    sites, firsts, site_of, copies = np.unique(
        positions, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    sites = _in_their_own_space(sites)
    if sites.shape[1] == 1:
        order = sites[:, 0].argsort()
        simplices = np.stack([order[:-1], order[1:]], 1)
    else:
        simplices = _without_holes(sites, scipy.spatial.Delaunay(sites).simplices)
    return firsts[simplices], (_shares(sites, simplices) / copies)[site_of]


def _in_their_own_space(sites: NDArray[Any]) -> NDArray[Any]:
    """Centred, and with fewer coordinates if they all lie on a line or in a plane."""
    sites = sites - sites.mean(0)
    _, extents, directions = np.linalg.svd(sites, full_matrices=False)
    spanned = extents > FLAT * extents[0]
    return sites if spanned.sum() == sites.shape[1] else np.asarray(sites @ directions[spanned].T)


def _without_holes(sites: NDArray[Any], simplices: NDArray[Any]) -> NDArray[Any]:
    """Those whose circumscribed ball, which is empty, is no larger than the spacing explains."""
    edges = sites[simplices[:, 1:]] - sites[simplices[:, :1]]
    solid = abs(np.linalg.det(edges)) > FLAT**2 * np.linalg.norm(edges, axis=2).prod(1)
    simplices, edges = simplices[solid], edges[solid]
    centres = np.linalg.solve(edges, (edges**2).sum(2, keepdims=True) / 2)
    radii = np.linalg.norm(centres[..., 0], axis=1)
    near = min(NEAR_POINTS * sites.shape[1], len(sites) - 1)
    spacing = scipy.spatial.KDTree(sites).query(sites, [near + 1])[0][:, 0]
    # Where the points are much denser one way, as along a wall, even the least ball is large.
    least = np.full(len(sites), np.inf)
    np.minimum.at(least, simplices, radii[:, None])
    return np.asarray(simplices[radii <= np.maximum(spacing, 2 * least)[simplices].mean(1)])


def _shares(sites: NDArray[Any], simplices: NDArray[Any]) -> NDArray[Any]:
    """The cotangent formula, which in a plane gives the area that is nearest to each point.

    Equal shares of each simplex would depend on which way the diagonals of a regular grid fall.
    """
    corners, count = sites[simplices], simplices.shape[1]
    slopes = np.linalg.inv(corners[:, 1:] - corners[:, :1]).mT
    slopes = np.concatenate([-slopes.sum(1, keepdims=True), slopes], 1)
    lengths = ((corners[:, :, None] - corners[:, None]) ** 2).sum(3)
    parts = -(slopes @ slopes.mT * lengths).sum(2) / (2 * (count - 1))
    nearest, equal = (
        np.bincount(simplices.ravel(), (sizes(corners)[:, None] * part).ravel(), len(sites))
        for part in (parts, np.full(count, 1 / count))
    )
    # An obtuse simplex at the boundary gives one corner too much, and the others too little.
    return np.asarray(nearest.clip(equal / 3, 3 * equal))
