"""An encoder and a decoder, and the linear changes that reducers make around them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.network import Activation, Network
from symred.numerics.pod import principal_axes


@dataclass(frozen=True)
class Scaling:
    """Unit-free data: targets = (points - mean) @ axes / unit; inputs = targets[:, :n] * gains."""

    mean: Tensor
    axes: Tensor | None
    """None stands for the identity."""
    unit: float
    gains: Tensor

    @classmethod
    def preconditioned(cls, points: Tensor, modes: int) -> Self:
        """Principal axes, of which the encoder reads the leading `modes`, half whitened: so weak
        modes are heard, and their noise is not blown up."""
        mean, deviations, axes = principal_axes(points)
        relative = (deviations / deviations[0])[:modes]
        return cls(mean, axes, float(deviations[0]), relative.clamp(min=1e-4).rsqrt())

    @classmethod
    def standard(cls, points: Tensor) -> Self:
        """Without the mean, over the standard deviation."""
        mean = points.mean(0)
        return cls(mean, None, float((points - mean).std()), torch.ones_like(mean))

    @classmethod
    def unscaled(cls, points: Tensor) -> Self:
        return cls(torch.zeros_like(points[0]), None, 1.0, torch.ones_like(points[0]))

    def targets(self, points: Tensor) -> Tensor:
        return self.directions(points - self.mean)

    def directions(self, rows: Tensor) -> Tensor:
        return (rows if self.axes is None else rows @ self.axes.to(rows)) / self.unit

    def inputs(self, targets: Tensor) -> Tensor:
        return targets[..., : len(self.gains)] * self.gains.to(targets)


class Autoencoder(Fitted):
    encoder: Network
    decoder: Network

    @classmethod
    def random(
        cls,
        scaling: Scaling,
        layers: tuple[list[int], int, list[int]],
        activation: Activation,
        rng: np.random.Generator,
        from_pod: bool,
    ) -> Self:
        """`layers` are the encoder's, the latent's and the decoder's widths.

        With `from_pod`, the encoder starts as the leading modes plus a small network.
        """
        inputs, (before, width, after) = len(scaling.gains), layers
        gain = 0.1 if from_pod else 1.0
        encoder = Network.random([inputs, *before, width], activation, rng, gain)
        decoder = Network.random([width, *after, len(scaling.mean)], activation, rng, gain)
        bypass = torch.eye(inputs, width) if from_pod else None
        return cls(encoder=encoder.replace(bypass=bypass), decoder=decoder)

    def orthogonal(self, inputs: Tensor, dimension: int) -> Self:
        """In the latent's `dimension` leading principal axes, which are uncorrelated."""
        mean, deviations, axes = principal_axes(self.encoder(inputs))
        # Weight decay leaves the latent at any scale; further training wants it near one.
        kept, unit = axes[:, :dimension], deviations[0].clamp(min=1e-12)
        encoder = self.encoder.then(kept / unit, -mean @ kept / unit)
        decoder = self.decoder.after(kept.T * unit, mean)
        return self.replace(encoder=encoder, decoder=decoder)

    def unscaled(self, scaling: Scaling) -> Self:
        """The same maps, from and to the points themselves."""
        axes = torch.eye(len(scaling.mean)) if scaling.axes is None else scaling.axes
        into = axes[:, : len(scaling.gains)] * scaling.gains / scaling.unit
        return self.replace(
            encoder=self.encoder.after(into, -scaling.mean @ into),
            decoder=self.decoder.then(axes.T * scaling.unit, scaling.mean),
        )
