"""First guesses at latent coordinates, and a test of whether coordinates keep the state."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.numerics.pod import farthest_points

LANDMARKS = 300
NEIGHBOURS = 6


@dataclass(frozen=True)
class Cloud:
    """A sample of points in their principal axes, centred."""

    points: Tensor

    def guesses(self, dimension: int) -> list[Tensor]:
        """The leading POD coordinates, and Isomap's, which unroll a curved sheet."""
        from sklearn.manifold import Isomap

        pod, landmarks = self.points[:, :dimension], self._landmarks
        if len(landmarks) <= 4 * NEIGHBOURS or dimension == self.points.shape[1]:
            return [pod]
        isomap = Isomap(
            n_neighbors=NEIGHBOURS + 2 * dimension, n_components=dimension, eigen_solver="dense"
        )
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # A graph in pieces is joined, and judged like any other.
            unrolled = isomap.fit(landmarks.numpy()).transform(self.points.numpy())
        return [pod, torch.from_numpy(unrolled).to(pod)]

    def loss(self, latents: Tensor) -> float:
        """The share of the variance lost if each point is replaced by its nearest in latents."""
        from scipy.spatial import KDTree

        nearest = KDTree(latents.numpy()).query(latents.numpy(), [2])[1][:, 0]
        return float(
            (self.points - self.points[nearest]).square().sum() / self.points.square().sum() / 2
        )

    @cached_property
    def _landmarks(self) -> Tensor:
        return self.points[farthest_points(self.points, LANDMARKS)]
