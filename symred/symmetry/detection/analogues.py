"""Forecasts by analogues (Lorenz 1969): a state goes on as the nearest ones in a library did."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

ANALOGUES = 24
"""A forecast mixes this many, which is enough to follow the curvature of a few dimensions."""
WIDTH, RIDGES = 2.0, {True: 1e-4, False: 0.1}
"""In squares of the distance to the farthest analogue: the kernel's width, and the noise that is
allowed for when following the curvature and when averaging."""


class Misses(NamedTuple):
    """How far the analogues are from each present, and (stretch, entry) from each future."""

    before: Tensor
    after: Tensor


@dataclass(frozen=True)
class Library:
    """Stretches in the POD `modes`, and their whole futures. Its two halves share no snapshots, so
    that forecasts from them have independent noise."""

    starts: Tensor
    halves: Tensor
    keys: Tensor
    """(stretch, frame, mode): what analogues must share, which is the present or also the past.
    Any parameters and inputs follow the modes."""
    futures: Tensor
    modes: Tensor
    span: int
    """The snapshots in a stretch. One that overlaps another is no analogue of it."""
    curved: bool = False
    """Whether forecasts follow the curvature between the analogues, or average over their noise."""

    def misses(self, starts: Tensor, frames: Tensor, controls: Tensor, half: Tensor) -> Misses:
        """Of the forecasts for flat frames, each from the library's `half` that it names."""
        known = frames[:, 2 - self.keys.shape[1] : 2]
        keys = torch.cat([known @ self.modes.T, controls[:, -known.shape[1] :]], 2)
        nearest = self.nearest(starts, keys, half, ANALOGUES)
        offsets = (self.keys[nearest] - keys[:, None]).flatten(2).double()
        weights = _mixing(offsets, self.curved)
        mixed = torch.einsum("sa,safm->sfm", weights, self.keys[nearest])
        rebuilt = mixed[..., : len(self.modes)] @ self.modes
        forecasts = torch.nn.functional.embedding_bag(
            nearest, self.futures, per_sample_weights=weights, mode="sum"
        )
        # Distant analogues can rebuild a present too, but they say nothing about its future.
        before = (known - rebuilt).norm(dim=2).amax(1).maximum(offsets[:, 0].norm(dim=1) / 2)
        return Misses(before.float(), frames[:, 2] - forecasts)

    def nearest(self, starts: Tensor, keys: Tensor, half: Tensor, count: int) -> Tensor:
        """(stretch, count): the places of the best analogues."""
        distances = torch.cdist(keys.flatten(1), self.keys.flatten(1))
        barred = (half[:, None] != self.halves) | (
            (starts.int()[:, None] - self.starts.int()).abs() < self.span
        )
        return distances.masked_fill_(barred, torch.inf).topk(count, largest=False).indices


def _mixing(offsets: Tensor, curved: bool) -> Tensor:
    """Weights with a sum of one for analogues at these (stretch, analogue, mode) from the present.

    They are those of kriging, with a wide Gaussian kernel or with a linear one.
    """
    points = torch.cat([0 * offsets[:, :1], offsets], 1)
    squares = torch.cdist(points, points).square()
    squares = squares / (squares[:, :1].amax(2, keepdim=True) + torch.finfo(torch.float32).tiny)
    variogram = -torch.expm1(-squares / WIDTH) * WIDTH if curved else squares
    gram = variogram[:, 1:, :1] + variogram[:, :1, 1:] - variogram[:, 1:, 1:]
    gram = gram + RIDGES[curved] * torch.eye(ANALOGUES)
    weights = torch.linalg.solve(gram, gram.new_ones(len(gram), ANALOGUES))
    return torch.as_tensor(weights / weights.sum(1, keepdim=True)).float()
