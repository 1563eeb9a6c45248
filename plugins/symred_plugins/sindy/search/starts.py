"""First guesses at latent coordinates, and a test of whether coordinates keep the state."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from symred.data.trajectories import spread
from symred.numerics.library import Candidates, Library
from symred.numerics.pod import affine_fit, farthest_points, principal_axes, rank
from symred_plugins.sindy.search.symmetry import linear_action

LANDMARKS = 300
"""Isomap's cost grows with the cube of their number, and a guess need not be fine."""
NEIGHBOURS = 6
"""Of each landmark, besides two for each dimension: enough to keep the graph in one piece."""
HARMONICS = Candidates(degree=5)
"""A POD coordinate that these polynomials of earlier ones explain is no new direction."""
MOST_PEELED = 4
"""In more dimensions there are too many such polynomials."""
STEP_POINTS = 1000
"""Among so many points, neighbours lie on different passes of a trajectory, yet close together."""
MAJORISATIONS = 300
"""A thin direction converges slowly, and each iteration takes under a millisecond."""
RIDGE = 1e-6
"""It keeps a guess from resting on modes that hardly vary."""
SAMPLING_MODES = 24
"""So many POD coordinates fold no attractor that a search could find equations for."""


@dataclass(frozen=True)
class Cloud:
    """A sample of points (point, coordinate) in their principal axes, centred."""

    points: Tensor
    copies: int = 1
    """The points are so many blocks: the images of the first under the elements of a group."""

    def guesses(self, dimension: int) -> list[Tensor]:
        """Coordinates (point, latent) by several methods, each of which fails on some views."""
        pod = self.points[:, :dimension]
        if len(self._landmarks) <= 4 * NEIGHBOURS or dimension == self.points.shape[1]:
            return [pod]
        guesses = [self._isomap(dimension), pod]
        if 1 < dimension <= MOST_PEELED:
            guesses[1] = self._peeled(dimension)
            guesses = [*map(self._isometric, guesses), *guesses]
        return guesses

    def loss(self, latents: Tensor) -> float:
        """The share of the variance lost if each point is replaced by its nearest in `latents`.

        It is large if the latents are folded, so that distinct states share their values.
        """
        from scipy.spatial import KDTree

        nearest = KDTree(latents.numpy()).query(latents.numpy(), [2])[1][:, 0]
        lost = (self.points - self.points[nearest]).square().sum() / 2
        return float(lost / self.points.square().sum())

    def asymmetry(self, latents: Tensor) -> float:
        """The share of the latents' variance on which the group does not act linearly."""
        return linear_action(latents.unflatten(0, (self.copies, -1)))[1] if self.copies > 1 else 0.0

    @property
    def rank(self) -> int:
        """The number of directions in which the points vary, and so the most latents."""
        return rank(self.points.std(0))

    @cached_property
    def sampling_loss(self) -> float:
        """The `loss` that comes only from the gaps between the points."""
        return self.loss(self.points[:, :SAMPLING_MODES])

    def _isomap(self, dimension: int) -> Tensor:
        """Coordinates that unroll a curved sheet (Tenenbaum, de Silva and Langford 2000)."""
        from sklearn.manifold import Isomap

        isomap = Isomap(
            n_neighbors=NEIGHBOURS + 2 * dimension, n_components=dimension, eigen_solver="dense"
        )
        with warnings.catch_warnings():
            # A graph in pieces is joined, and judged like any other.
            warnings.simplefilter("ignore")
            unrolled = isomap.fit(self._landmarks.numpy()).transform(self.points.numpy())
        return torch.from_numpy(unrolled).to(self.points)

    def _peeled(self, dimension: int) -> Tensor:
        """Each coordinate is along the leading axis of what the earlier ones leave unexplained.

        This finds the thin direction of an attractor, which POD ranks below its curvature.
        """
        latents = self.points[:, :1]
        for count in range(1, dimension):
            terms = Library.of(HARMONICS, count)(latents / latents.std(0))[:, 1:]
            left = self.points - terms @ affine_fit(terms, self.points)[0]
            latents = torch.cat([latents, self.points @ principal_axes(left)[2][:, :1]], 1)
        return latents

    def _isometric(self, guess: Tensor) -> Tensor:
        """The linear coordinates near a `guess` that best keep the lengths of short steps δ.

        Majorisation lowers Σ (‖δ M‖ / ‖δ‖ - 1)². Steps across a thin attractor count as much as
        those along it, so this mends a guess that has missed the thin direction.
        """
        steps = self._steps
        matrix = affine_fit(self.points, guess, RIDGE)[0]
        ridge = RIDGE * len(steps) * torch.eye(steps.shape[1], dtype=steps.dtype)
        solver = torch.linalg.solve(steps.T @ steps + ridge, steps.T)
        for _ in range(MAJORISATIONS):
            matrix = solver @ normalize(steps @ matrix)
        return self.points @ matrix

    @cached_property
    def _steps(self) -> Tensor:
        """The directions from some of the points to their nearest neighbours among those."""
        from scipy.spatial import KDTree

        points = self.points[spread(len(self.points), STEP_POINTS)]
        leading = points[:, :SAMPLING_MODES].numpy()
        nearest = KDTree(leading).query(leading, NEIGHBOURS + 3)[1][:, 1:]
        return normalize((points[nearest] - points[:, None]).flatten(0, 1))

    @cached_property
    def _landmarks(self) -> Tensor:
        return self.points[farthest_points(self.points, LANDMARKS)]
