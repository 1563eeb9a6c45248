"""Linear reduction: projection on the leading POD modes of the charted patterns."""

import logging
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

import symred
from symred.data.basis import Action
from symred.data.charted import ChartedData
from symred.interfaces.reducer import Dimension
from symred.numerics.pod import modes_needed, past_ties, principal_axes, rank
from symred.symmetry.averaging import group_mean

logger = logging.getLogger("symred")

TOLERANCE = 0.01
"""Keeping 99% of the variance is the usual convention for POD."""


class Pod(symred.Reducer):
    """Proper orthogonal decomposition: z = (x - mean) Φ and x ≈ mean + z Φᵀ.

    The columns of Φ are the leading eigenvectors of the patterns' covariance.

    Example:
        >>> import torch
        >>> pod = Pod(dimension=1, mean=torch.ones(2), axes=torch.tensor([[0.0], [1.0]]))
        >>> pod.decode(pod.encode(torch.tensor([[5.0, 3.0]])))
        tensor([[1., 3.]])
    """

    class Settings(symred.Settings):
        """How many modes to keep. Give one of the two."""

        dimension: Dimension = None
        """The number of modes to keep. By default, it is the fewest that meet `tolerance`."""
        tolerance: float = Field(default=TOLERANCE, gt=0, lt=1)
        """The share of the variance that may be lost, if no `dimension` is given."""

        @model_validator(mode="after")
        def _one_rule(self) -> Self:
            if self.dimension and self.tolerance != TOLERANCE:
                raise symred.UserError(
                    "`dimension` fixes the number of modes, so `tolerance` would have no effect. "
                    'Leave it out, or set dimension = "auto".'
                )
            return self

    equivariant: ClassVar[bool] = True

    mean: Tensor
    """The mean of the patterns' coordinates, of shape (size,)."""
    axes: Tensor
    """Φ, of shape (size, dimension)."""

    @classmethod
    def defaults(cls, layout: symred.Layout) -> dict[str, Any]:
        """The basis is a POD too, and must not drop modes that are asked for here."""
        return {"basis": {"tolerance": 1e-10}}

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        """Find the principal axes of the training patterns."""
        points = data.points()
        mean, deviations, axes = (
            _symmetric_axes(points, data.commuting) if data.commuting else principal_axes(points)
        )
        wanted = settings.dimension or modes_needed(
            deviations.double().square(), settings.tolerance
        )
        dimension = min(wanted, max(1, rank(deviations)))
        if dimension < wanted:
            logger.warning("The basis has rank %d, so `pod` keeps that many modes.", dimension)
        if data.commuting and (whole := past_ties(deviations.square(), dimension)) > dimension:
            logger.warning("The symmetry ties some modes, so `pod` keeps %d.", dimension := whole)
        return cls(dimension=dimension, mean=mean, axes=axes[:, :dimension])

    @classmethod
    def migrated(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Format 1 allowed a `tolerance` beside a `dimension`, where it had no effect."""
        fixed = section.get("dimension") not in (None, "auto")
        return section | {"tolerance": TOLERANCE} if fixed else section

    def encode(self, coordinates: Tensor) -> Tensor:
        """The latents (batch, dimension) of basis coordinates (batch, size)."""
        return (coordinates - self.mean) @ self.axes

    def decode(self, latents: Tensor) -> Tensor:
        """The basis coordinates (batch, size) of latents (batch, dimension)."""
        return self.mean.addmm(latents, self.axes.T)

    def latent_action(self, commuting: Action) -> Action:
        order = commuting.matrices.shape[1] // len(self.mean)
        axes = torch.block_diag(*[self.axes.double()] * order)
        matrices = axes.T @ commuting.matrices @ axes
        return Action(matrices=matrices, offsets=torch.zeros_like(matrices[:, 0]))


def _symmetric_axes(points: Tensor, commuting: Action) -> tuple[Tensor, Tensor, Tensor]:
    """`principal_axes` of the points and all their images. The maps keep the mean, and each span
    of axes with equal deviations."""
    rows = torch.nn.functional.pad(points.double(), (1, 0), value=1)
    maps = commuting.homogeneous[:, : rows.shape[1], : rows.shape[1]]
    moments = group_mean(rows.T @ rows / len(rows), [(move, move) for move in maps])
    mean = moments[0, 1:]
    variances, axes = torch.linalg.eigh(moments[1:, 1:] - torch.outer(mean, mean))
    return mean.to(points), variances.flip(0).clamp(min=0).sqrt(), axes.flip(1).to(points)
