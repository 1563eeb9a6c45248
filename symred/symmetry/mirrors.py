"""Mirrors of points that lie on no grid.

A mirror that maps the points onto each other is a permutation. Any other needs interpolation, and
interpolating twice does not quite give the field back, so it would generate no finite group. The
points are therefore joined by their mirror images, which get interpolated values once, as a state
is read. On that larger set each mirror is again an exact permutation.

An isometry x → Ax + b is held as the matrix [[A, b], [0, 1]].
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, islice, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from symred.data.layout import Layout
from symred.data.points import Points
from symred.errors import UserError
from symred.numerics.scattered import interpolated

Isometry = NDArray[Any]

MOST_ISOMETRIES = 48
"""Those of a cube. Mirrors that give more share no fixed point, and never close."""
RAGGED, FARTHEST = 0.6, 4.0
"""At the edge of random points, some images miss the domain: up to this share of as many points as
lie along one side, and by up to so many half cells."""
GLANCE = 97
"""Every so-manieth point is tried first, which rules out most mirrors."""


def mirror(
    points: Points,
    reflect: Sequence[str],
    swap: Sequence[str] = (),
    about: Mapping[str, float] | None = None,
) -> Isometry:
    """The map m for which u(m(x)) is the field u with coordinates swapped, and then reflected.

    It keeps the place `about`, which is by default the `middle` of the points.

    Example:
        >>> mirror(Points.scattered({"x": [1.0, 2.0, 5.0]}), ["x"])
        array([[-1.,  6.],
               [ 0.,  1.]])
    """
    count, centre = len(points.names), middle(points.own).copy()
    for name, position in (about or {}).items():
        centre[points.column(name)] = position
    linear, swapped = np.eye(count), [points.column(name) for name in swap]
    linear[swapped] = linear[swapped[::-1]]
    for name in reflect:
        linear[:, points.column(name)] *= -1
    return np.block([[linear, (centre - linear @ centre)[:, None]], [np.zeros(count), 1]])


@lru_cache(4)
def middle(points: Points) -> NDArray[Any]:
    """Halfway between the domain's ends. If those are ragged, zero counts if it is as good."""
    if points.centre is not None:
        return points.centre.numpy()
    corners = points.corners.reshape(-1, len(points.names))
    low, high = corners.min(0), corners.max(0)
    centre, spacing = (low + high) / 2, (high - low) / len(points) ** (1 / len(low))
    for i in np.flatnonzero(abs(centre) < spacing):
        flip = np.eye(len(centre) + 1)
        flip[i, i], flip[i, -1] = -1, 2 * centre[i]
        ragged = any(
            len(np.unique(corners[corners[:, i] == e], axis=0)) < 2 for e in (low[i], high[i])
        )
        if ragged and not permutes(points, flip):
            centre[i] = 0
    return np.asarray(centre)


def mirrored(layout: Layout, isometry: Isometry, fields: Tensor) -> Tensor:
    """u(m(x)) for a batch of fields u: by a permutation if there is one, or else interpolated."""
    assert layout.points
    dim, rule = layout.dim(layout.points.axis), _rule(layout.points, tuple(map(tuple, isometry)))
    if isinstance(rule, Tensor):
        return fields.index_select(dim, rule)
    return interpolated(rule, fields, dim)


def symmetrised(layout: Layout, isometries: Sequence[Isometry]) -> Layout:
    """The layout with all the images of its points, and with weights that the isometries keep."""
    if not (layout.points and isometries) or layout.points.centre is not None:
        return layout
    own, group = layout.points.own, closure(isometries)
    copies = group[:1]
    for element in group[1:]:
        if not any(permutes(own, np.linalg.solve(copy, element)) for copy in copies):
            copies.append(element)
    if not all(_keeps_the_domain(own, copy) for copy in copies[1:]):
        centre = ", ".join(f"{n} = {c:g}" for n, c in zip(own.names, middle(own), strict=True))
        raise UserError(
            "The domain is not symmetric: a mirror takes some of its points outside it. Mirrors "
            f"go through {centre}, unless `about` names another place."
        )
    points = copied(own, copies)
    # Symmetric points may still be joined by cells that are not.
    weights = torch.stack([points.weights[_permutation(points, element)] for element in group])
    return layout.on(points.replace(weights=weights.sort(0).values.mean(0)))


def copied(points: Points, copies: Sequence[Isometry]) -> Points:
    """The images of the points under each of `copies`, the first of which is the identity."""
    return points.replace(
        positions=torch.from_numpy(np.concatenate([_images(points, copy) for copy in copies])),
        weights=points.weights.repeat(len(copies)) / len(copies),
        copies=torch.from_numpy(np.stack(copies)) if copies[1:] else None,
    )


def mirror_names(points: Points) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Every `reflect` and `swap` of the coordinates, but the identity."""
    names = points.names
    flips = (flip for count in range(len(names) + 1) for flip in combinations(names, count))
    return islice(product(flips, [(), *combinations(names, 2)]), 1, None)


@lru_cache(1)
def domain_mirrors(points: Points) -> list[Isometry]:
    """The mirrors through the middle that keep the domain."""
    every = (mirror(points, *names) for names in mirror_names(points))
    return [isometry for isometry in every if _keeps_the_domain(points, isometry)]


def permutes(points: Points, isometry: Isometry) -> bool:
    """Whether it maps the points onto each other."""
    return _permutation(points, isometry) is not None


def _images(points: Points, isometry: Isometry) -> NDArray[Any]:
    return np.asarray(points.positions.numpy() @ isometry[:-1, :-1].T + isometry[:-1, -1])


@lru_cache(16)
def _rule(points: Points, rows: tuple[tuple[float, ...], ...]) -> Tensor | csr_array:
    """A permutation, or a sparse matrix."""
    if (order := _permutation(points, isometry := np.array(rows))) is not None:
        return order
    return points.interpolation(_images(points, isometry))


def _permutation(points: Points, isometry: Isometry) -> Tensor | None:
    """The number of each point's image; None unless all the images are points."""
    if points.copies is None:
        if np.array_equal(isometry, np.eye(len(isometry))):
            return torch.arange(len(points))
        places = points.places_of(_images(points, isometry))
        return torch.from_numpy(places) if places.min() >= 0 else None
    # Copy by copy, since an image may lie closer to another point than rounding can tell.
    own, copies, blocks = points.own, points.copies.numpy(), []
    for source in copies:
        orders = (_permutation(own, np.linalg.solve(copy, isometry @ source)) for copy in copies)
        found = (order + i * len(own) for i, order in enumerate(orders) if order is not None)
        if (block := next(found, None)) is None:
            return None
        blocks.append(block)
    return torch.cat(blocks)


def closure(generators: Sequence[Isometry]) -> list[Isometry]:
    """All their products, the identity first."""
    group, slack = [np.eye(len(generators[0]))], 1e-9 * np.abs(generators).max()
    for element in group:  # It grows as it is read.
        for moved in (generator @ element for generator in generators):
            if not any(np.allclose(moved, known, 0, slack) for known in group):
                group.append(moved)
        if len(group) > MOST_ISOMETRIES:
            raise UserError("The mirrors share no fixed point. Give them all the same `about`.")
    return group


def _keeps_the_domain(points: Points, isometry: Isometry) -> bool:
    images = _images(points, isometry)
    if not points.contains(images[::GLANCE], FARTHEST).all():
        return False
    outside, side = images[~points.contains(images)], len(images) ** (1 - 1 / len(points.names))
    return len(outside) <= max(2, RAGGED * side) and bool(points.contains(outside, FARTHEST).all())
