"""A quadratic manifold: encode by POD, and decode by the best quadratic in the latents."""

from typing import Any, Self

from torch import Tensor

import symred
from symred.data.charted import ChartedData
from symred.numerics.library import Candidates, Library
from symred.numerics.pod import affine_fit, principal_axes


class Quadratic(symred.Reducer):
    class Settings(symred.Settings):
        dimension: int = 2
        """POD modes to keep."""

    # These fields are all that is fitted, and symred saves and loads them.
    mean: Tensor
    axes: Tensor
    terms: Library
    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, settings: Any, data: ChartedData, job: symred.Job) -> Self:
        points = data.points()
        mean, _, axes = principal_axes(points)
        axes = axes[:, : settings.dimension]
        terms = Library.of(Candidates(degree=2), axes.shape[1])
        # Fit only what POD misses, and skip terms that are nearly dependent on this data: so the
        # decoder stays true to the encoder away from the data too.
        latents = (points - mean) @ axes
        weight, bias = affine_fit(terms(latents), points - latents @ axes.T, cutoff=1e-3)
        return cls(
            dimension=axes.shape[1], mean=mean, axes=axes, terms=terms, weight=weight, bias=bias
        )

    def encode(self, coordinates: Tensor) -> Tensor:
        return (coordinates - self.mean) @ self.axes

    def decode(self, latents: Tensor) -> Tensor:
        return latents @ self.axes.T + self.terms(latents) @ self.weight + self.bias
