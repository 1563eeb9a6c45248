"""Data on a mesh, seen at a few points only. That is enough to test a symmetry, at little cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symred.data.points import Points
from symred.data.trajectories import Trajectories
from symred.numerics.scattered import interpolated
from symred.symmetry.mirrors import Isometry, closure, copied, middle

KEPT = 3000
"""Points in all. A mean over so many is good to about 2%."""


def thinned(data: Trajectories, isometries: Sequence[Isometry]) -> Trajectories:
    """The data at some points, drawn by their weights, and at all the images of those."""
    assert data.layout.points
    own, dim = data.layout.points.own, data.layout.dim(data.layout.points.axis)
    group = closure([np.eye(len(own.names) + 1), *isometries])
    shares = (own.weights / own.weights.sum()).numpy()
    draws = np.random.default_rng(0).choice(len(own), KEPT // len(group), p=shares)
    chosen, counts = np.unique(draws, return_counts=True)
    few = Points.scattered(dict(zip(own.names, own.positions[chosen].T, strict=True)), own.axis)
    few = few.replace(weights=torch.from_numpy(counts).double(), centre=torch.tensor(middle(own)))
    points = copied(few, group)
    matrix = own.interpolation(points.positions)
    used = np.unique(matrix.indices)
    matrix, sources = matrix[:, used], torch.from_numpy(used)

    def read(indices: Tensor) -> Tensor:
        pieces = (data.read(chunk).index_select(dim, sources) for chunk in data.chunks(indices))
        return torch.cat([interpolated(matrix, piece, dim) for piece in pieces])

    return replace(data, layout=data.layout.on(points), read=read, derivatives=None)
