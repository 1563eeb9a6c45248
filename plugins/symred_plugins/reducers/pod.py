"""Linear reduction: projection on the leading POD modes of the charted patterns."""

import logging
from typing import Any, Self

from pydantic import Field, model_validator
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.interfaces.reducer import Dimension
from symred.numerics.pod import modes_needed, principal_axes, rank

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

    mean: Tensor
    """The mean of the patterns' coordinates, of shape (size,)."""
    axes: Tensor
    """Φ, of shape (size, dimension)."""

    @classmethod
    def fit(cls, settings: Settings, data: ChartedData, job: symred.Job) -> Self:
        """Find the principal axes of the training patterns."""
        mean, deviations, axes = principal_axes(data.points())
        wanted = settings.dimension or modes_needed(
            deviations.double().square(), settings.tolerance
        )
        dimension = min(wanted, max(1, rank(deviations)))
        if dimension < wanted:
            logger.warning("The data has rank %d, so `pod` keeps that many modes.", dimension)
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
