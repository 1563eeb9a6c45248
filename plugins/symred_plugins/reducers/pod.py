"""Linear reduction: projection on the leading POD modes of the charted patterns."""

import logging
from typing import Any, Self

from pydantic import Field
from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.interfaces.reducer import Dimension
from symred.numerics.pod import modes_needed, principal_axes, rank

logger = logging.getLogger("symred")


class Pod(symred.Reducer):
    class Settings(symred.Settings):
        dimension: Dimension = None
        """Modes to keep; by default, the fewest that meet `tolerance`."""
        tolerance: float = Field(default=0.01, gt=0, lt=1)
        """The share of the variance that may be lost."""

    mean: Tensor
    axes: Tensor

    @classmethod
    def fit(cls, settings: Any, data: ChartedData, job: symred.Job) -> Self:
        mean, deviations, axes = principal_axes(data.points())
        wanted = settings.dimension or modes_needed(
            deviations.double().square(), settings.tolerance
        )
        dimension = min(wanted, max(1, rank(deviations)))
        if dimension < wanted:
            logger.warning("The data has rank %d, so `pod` keeps that many modes.", dimension)
        return cls(dimension=dimension, mean=mean, axes=axes[:, :dimension])

    def encode(self, coordinates: Tensor) -> Tensor:
        return (coordinates - self.mean) @ self.axes

    def decode(self, latents: Tensor) -> Tensor:
        return self.mean.addmm(latents, self.axes.T)
