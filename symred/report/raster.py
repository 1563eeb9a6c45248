"""Fields on a mesh as fields on a grid of pixels, which is how they are drawn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from symred.data.layout import Axis, Layout
from symred.data.points import Points
from symred.numerics.scattered import interpolated

SLACK = 1e-9
"""A pixel on the edge between two cells must not be rounded out of both."""


def rastered(
    layout: Layout, sample: Tensor, pixels: int
) -> tuple[Layout, Callable[[Tensor], Tensor], str]:
    """A layout with a grid in place of any points, the map of states onto it, and what it shows.

    Pixels in no cell are NaN. A volume is cut where the `sample` of states varies most, and a
    curved surface is seen along the coordinate in which it is thinnest.
    """
    if not (points := layout.points and layout.points.own):
        return layout, lambda states: states, ""
    dim, corners = layout.dim(points.axis), points.corners
    if corners.shape[1] == 2:  # Points along a line are an axis like any other.
        places = tuple(points.positions[:, 0].tolist()) if len(points.names) == 1 else ()
        name = points.names[0] if places else points.axis
        line = Axis(name=name, size=len(points), coordinates=places, unit=points.unit)
        return _with_axes(layout, [line]), lambda states: states.narrow(dim, 0, len(points)), ""

    shown, simplices, level, words = list(range(len(points.names))), np.arange(len(corners)), [], ""
    if len(shown) == 3:
        low, high = corners.min(1), corners.max(1)
        hidden = shown.pop(2 - int((high.max(0) - low.min(0))[::-1].argmin()))
        if corners.shape[1] == 4:
            change = sample.var(0).nan_to_num().movedim(dim, 0)[: len(points)]
            liveliest = change.reshape(len(points), -1).sum(1).argmax()
            level = [float(points.positions[liveliest, hidden])]
            simplices = simplices[(low[:, hidden] <= level) & (level <= high[:, hidden])]
            words = f"{points.names[hidden]} = {level[0]:.4g} {points.unit}".strip()
        else:
            simplices = high[:, hidden].argsort()[::-1]
            words = f"the highest {points.names[hidden]}"
        corners = corners[..., shown + [hidden] * len(level)]
    rows = _pixel_centres(corners[..., :2], pixels)
    matrix, covered = _painting(points, simplices, corners[simplices], rows, level)
    grid = [
        Axis(name=points.names[i], size=len(row), coordinates=tuple(row), unit=points.unit)
        for i, row in zip(shown, rows, strict=True)
    ]

    def painted(states: Tensor) -> Tensor:
        flat = interpolated(matrix, states.narrow(dim, 0, len(points)), dim).movedim(dim, -1)
        image: Tensor = flat.where(covered, torch.nan).unflatten(-1, tuple(map(len, rows)))
        return image.movedim((-2, -1), (dim - 1, dim))

    return _with_axes(layout, grid), painted, words


def _with_axes(layout: Layout, grid: list[Axis]) -> Layout:
    axes = [new for axis in layout.axes for new in (grid if axis.points else [axis])]
    return layout.model_copy(update={"axes": tuple(axes)})


def _pixel_centres(corners: NDArray[Any], pixels: int) -> list[NDArray[Any]]:
    low, extent = corners.min((0, 1)), np.ptp(corners, axis=(0, 1))
    counts = (pixels, round(pixels * np.clip(extent[1] / extent[0], 0.25, 2)))
    return [low[i] + extent[i] * (np.arange(n) + 0.5) / n for i, n in enumerate(counts)]


def _painting(
    points: Points,
    simplices: NDArray[Any],
    corners: NDArray[Any],
    rows: list[NDArray[Any]],
    level: list[float],
) -> tuple[csr_array, Tensor]:
    """The matrix (pixel, point), and which pixels it covers. Earlier simplices lie on top."""
    edges = corners[:, 1:] - corners[:, :1]
    low, high = corners.min(1).T, corners.max(1).T
    first = np.stack([row.searchsorted(low[i]) for i, row in enumerate(rows)])
    stop = np.stack([row.searchsorted(high[i], "right") for i, row in enumerate(rows)])
    # Each simplex is paired with the pixels of the rectangle around it.
    counts = (stop - first).prod(0) * (np.linalg.det(edges) != 0)
    pairs = np.repeat(np.arange(len(corners)), counts)
    within = np.arange(len(pairs)) - (counts.cumsum() - counts)[pairs]
    across, up = first[:, pairs] + np.divmod(within, (stop - first)[1, pairs])
    places = np.stack(np.broadcast_arrays(rows[0][across], rows[1][up], *level), 1)
    shares = np.linalg.solve(edges[pairs].mT, (places - corners[pairs, 0])[..., None])[..., 0]
    shares = np.column_stack([1 - shares.sum(1), shares])
    inside = np.flatnonzero(shares.min(1) >= -SLACK)
    pixels, tops = np.unique((across * len(rows[1]) + up)[inside], return_index=True)
    hits, shares = simplices[pairs[inside[tops]]], shares[inside[tops]]
    held = points.simplices if points.owners is None else points.owners[:, None]
    targets, sources, _ = np.broadcast_arrays(pixels[:, None], held.numpy()[hits], shares)
    count = len(rows[0]) * len(rows[1])
    matrix = csr_array((shares.ravel(), (targets.ravel(), sources.ravel())), (count, len(points)))
    return matrix, torch.from_numpy(np.isin(np.arange(count), pixels))
