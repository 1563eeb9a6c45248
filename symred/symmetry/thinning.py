"""Data on a mesh, seen at a few points only. That is enough to test a symmetry, at little cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symred.data.points import Points
from symred.data.trajectories import Trajectories
from symred.numerics.scattered import interpolated
from symred.symmetry.mirrors import Isometry, closure, copied, domain_mirrors, middle

DRAWN, MOST_POINTS = 700, 6000
"""The points that are drawn, and those with all their images. A mean over the first is good to
about 4%, and a disc has enough of the second to be rotated."""


def thinned(data: Trajectories, isometries: Sequence[Isometry] | None = None) -> Trajectories:
    """The data at some points, drawn by their weights, and at all the images of those.

    By default the `isometries` are all the mirrors of the domain. Data on a grid stays as it is.
    """
    if not data.layout.points:
        return data
    own, dim = data.layout.points.own, data.layout.dim(data.layout.points.axis)
    isometries = domain_mirrors(own) if isometries is None else isometries
    group = closure([np.eye(len(own.names) + 1), *isometries])
    chosen, shares = np.arange(len(own)), (own.weights / own.weights.sum()).numpy()
    if len(own) > (count := min(DRAWN, MOST_POINTS // len(group))):
        draws = np.random.default_rng(0).choice(chosen, count, p=shares)
        chosen, shares = np.unique(draws, return_counts=True)
    few = Points.scattered(dict(zip(own.names, own.positions[chosen].T, strict=True)), own.axis)
    few = few.replace(weights=torch.from_numpy(shares).double(), centre=torch.tensor(middle(own)))
    points = copied(few, group)
    matrix = own.interpolation(points.positions)
    used = np.unique(matrix.indices)
    matrix, sources = matrix[:, used], torch.from_numpy(used)

    def read(indices: Tensor) -> Tensor:
        pieces = (data.read(chunk).index_select(dim, sources) for chunk in data.chunks(indices))
        return torch.cat([interpolated(matrix, piece, dim) for piece in pieces])

    return replace(data, layout=data.layout.on(points), read=read, derivatives=None)
