"""An encoder and a decoder, and the linear changes that reducers make around them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.network import Network, Units, plain
from symred.numerics.pod import principal_axes

WEAKEST_WHITENED = 1e-4
"""A mode that is weaker than this share of the leading one is amplified no further. So no input
gains more than a factor of 100, and rounding stays far below the signal."""
OUTPUT_GAIN = 0.1
"""The last layers start this small beside the POD modes, so that training starts near POD."""


@dataclass(frozen=True)
class Scaling:
    """The affine maps from points to what an autoencoder reads, and to what it must give back.

    The decoder's targets are (points - mean) @ axes / unit. The encoder's inputs are the first
    len(gains) of these, times the gains. Neither depends on the data's units.

    Example:
        >>> points = torch.tensor([[1.0], [3.0], [5.0]])
        >>> Scaling.standard(points).targets(points).flatten()
        tensor([-1.,  0.,  1.])
    """

    mean: Tensor
    axes: Tensor | None
    """Orthonormal columns (size, size), or None for the identity."""
    unit: float
    gains: Tensor

    @classmethod
    def preconditioned(cls, points: Tensor, modes: int) -> Self:
        """The principal axes of the points (row, size), of which the encoder reads `modes`.

        Each input is divided by the square root of its relative deviation, which is halfway to
        whitening. So the encoder can see weak modes, and their noise is not blown up.
        """
        mean, deviations, axes = principal_axes(points)
        relative = (deviations / deviations[0])[:modes]
        return cls(mean, axes, float(deviations[0]), relative.clamp(min=WEAKEST_WHITENED).rsqrt())

    @classmethod
    def standard(cls, points: Tensor) -> Self:
        """Take off the mean, and divide by one standard deviation for all the entries."""
        mean = points.mean(0)
        return cls(mean, None, float((points - mean).std()), torch.ones_like(mean))

    @classmethod
    def unscaled(cls, points: Tensor) -> Self:
        """Leave the points as they are."""
        return cls(torch.zeros_like(points[0]), None, 1.0, torch.ones_like(points[0]))

    def targets(self, points: Tensor) -> Tensor:
        """The decoder's targets (row, size) for the points (row, size)."""
        return self.directions(points - self.mean)

    def directions(self, rows: Tensor) -> Tensor:
        """The linear part of `targets`, for differences and time derivatives of points."""
        return (rows if self.axes is None else rows @ self.axes.to(rows)) / self.unit

    def inputs(self, targets: Tensor) -> Tensor:
        """The encoder's inputs (row, len(gains)) for the targets (row, size)."""
        return targets[..., : len(self.gains)] * self.gains.to(targets)


class Autoencoder(Fitted):
    """Two networks for which decoder(encoder(inputs)) ≈ targets, in the terms of a `Scaling`.

    Any parameters that bend the manifold are the last inputs of both.

    Example:
        >>> scaling, rng = Scaling.unscaled(torch.zeros(1, 6)), np.random.default_rng(0)
        >>> pair = Autoencoder.random(scaling, ([8], 2, [8]), "silu", rng, from_pod=False)
        >>> pair.encoder.outputs, pair.decoder.outputs
        (2, 6)
    """

    encoder: Network
    decoder: Network

    @classmethod
    def random(
        cls,
        scaling: Scaling,
        layers: tuple[list[int], int, list[int]],
        units: Units,
        rng: np.random.Generator,
        from_pod: bool,
        parameters: int = 0,
    ) -> Self:
        """An untrained pair. `layers` holds the encoder's, the latent's and the decoder's widths.

        With `from_pod`, the encoder starts as the leading modes plus a small network. Only the
        decoder is ever gated: the encoder takes any state, and products grow fast off the data.
        """
        inputs, (before, width, after) = len(scaling.gains) + parameters, layers
        gain = OUTPUT_GAIN if from_pod else 1.0
        encoder = Network.random([inputs, *before, width], plain(units), rng, gain)
        decoder = Network.random([width + parameters, *after, len(scaling.mean)], units, rng, gain)
        bypass = torch.eye(inputs, width) if from_pod else None
        return cls(encoder=encoder.replace(bypass=bypass), decoder=decoder)

    @property
    def parameters(self) -> int:
        """How many parameters both networks read."""
        return self.decoder.inputs - self.encoder.outputs

    def orthogonal(self, inputs: Tensor, dimension: int) -> Self:
        """The pair whose latents are the `dimension` leading principal components of these.

        They are uncorrelated over the `inputs` (row, input), and the first has unit variance.
        """
        mean, deviations, axes = principal_axes(self.encoder(inputs))
        # Weight decay leaves the latent at any scale; further training wants it near one.
        kept, unit = axes[:, :dimension], deviations[0].clamp(min=1e-12)
        encoder = self.encoder.then(kept / unit, -mean @ kept / unit)
        decoder = self.decoder.after(*self._past_parameters(kept.T * unit, mean))
        return self.replace(encoder=encoder, decoder=decoder)

    def unscaled(self, scaling: Scaling) -> Self:
        """The same maps, from and to the points themselves."""
        axes = torch.eye(len(scaling.mean)) if scaling.axes is None else scaling.axes
        into = axes[:, : len(scaling.gains)] * scaling.gains / scaling.unit
        return self.replace(
            encoder=self.encoder.after(*self._past_parameters(into, -scaling.mean @ into)),
            decoder=self.decoder.then(axes.T * scaling.unit, scaling.mean),
        )

    def _past_parameters(self, matrix: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The same affine map, of rows that end in the parameters, which it leaves alone."""
        if not self.parameters:
            return matrix, offset
        kept = torch.eye(self.parameters).to(matrix)
        return torch.block_diag(matrix, kept), torch.cat([offset, 0 * kept[0]])
