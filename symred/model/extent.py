"""Where the training data lies, so that a model can tell when it is asked to go far from there."""

from typing import Self

import torch
from torch import Tensor

from symred.data.normalisation import balance
from symred.fitted import Fitted
from symred.model.code import Code
from symred.model.reduced import ReducedModel
from symred.numerics.pod import farthest_points

LANDMARKS = 256
"""Enough to mark out the data to a fraction of its radius, and few enough to check every start
against."""
FAR, MARGIN = 0.5, 2.0
"""A start is far off if it misses the data by FAR times the data's radius, and by MARGIN times as
much as any training state does."""
LOST = 3.0
"""A forecast has diverged once it is this many radii from all the data."""


class Extent(Fitted):
    """Landmarks among the training patterns, and how far training states are from them."""

    factors: Tensor
    """On states, to make rates count as values do."""
    lengths: Tensor
    """On basis coordinates, for the same measure."""
    landmarks: Tensor
    radius: float
    """The largest norm of a normalised state."""
    least_norm: float
    widest_gap: float
    """From a state's pattern, as the model decodes it, to the nearest landmark."""
    worst_miss: float
    """From a state to its reconstruction."""

    @classmethod
    def of(cls, model: ReducedModel, sample: Tensor, controls: Tensor) -> Self:
        """From a sample of the normalised training states, with their controls."""
        factors, code = balance(sample, model.layout), model.code_of(sample, controls)
        lengths = (factors.view(-1, 1) * model.basis.lengths).flatten().double()
        points = model.coordinates_of(code) * lengths
        # A law for every point holds for any arrangement of the fields, so only their size counts.
        is_local = model.dynamics.on_grid
        landmarks = 0 * points[:1] if is_local else points[farthest_points(points, LANDMARKS)]
        norms = (sample * factors).flatten(1).norm(dim=1)
        misses = model.states_of(code).sub_(sample).mul_(factors)
        return cls(
            factors=factors,
            lengths=lengths,
            landmarks=landmarks,
            radius=float(norms.max()),
            least_norm=float(norms.min()),
            widest_gap=float(torch.cdist(points, landmarks).amin(1).max()),
            worst_miss=float(misses.flatten(1).norm(dim=1).max()),
        )

    def far_off(self, model: ReducedModel, states: Tensor, code: Code) -> Tensor:
        """Whether each state is unlike the data: off the manifold, beyond it, or much too small."""
        misses, norms = (
            (values * self.factors).flatten(1).norm(dim=1)
            for values in (model.states_of(code) - states, states)
        )
        gaps = self._gaps(model, code)
        near = (gaps <= max(FAR * self.radius, MARGIN * self.widest_gap)) & (
            misses <= max(FAR * self.radius / 2, MARGIN * self.worst_miss)
        )
        shrunk = (MARGIN * norms < self.least_norm) & (
            self.least_norm - norms > FAR * self.radius / 2
        )
        return torch.as_tensor(~near | shrunk)

    def diverged(self, model: ReducedModel, code: Code) -> Tensor:
        """Whether each code is not finite, or has left the data far behind."""
        return ~(self._gaps(model, code) <= LOST * self.radius)

    def _gaps(self, model: ReducedModel, code: Code) -> Tensor:
        points = model.coordinates_of(code) * self.lengths
        return torch.cat([torch.cdist(rows, self.landmarks).amin(1) for rows in points.split(8192)])
