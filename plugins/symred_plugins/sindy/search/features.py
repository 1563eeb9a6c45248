"""Fixed functions g(x) of the state, of which an encoder z = g(x) M is a linear combination."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from symred_plugins.sindy.libraries import control_sizes
from symred_plugins.sindy.weak_form import WeakForm

WEAKEST = 1e-13
"""Combinations of features with a smaller share of the variance are left out: they are of the size
of single precision's rounding, in which the encoder is stored."""


@dataclass(frozen=True)
class Features:
    """Whitened features on the windows of a weak form. The last feature is the constant 1."""

    whitening: Tensor
    """(raw feature, feature), where the last raw feature is 1 too."""
    values: Tensor
    """(window, time, order, feature): the features and, at order 2, their rates."""
    weights: Tensor
    """(time,): the smoothing over a window."""
    derivatives: Tensor
    """(window, feature): the smoothed highest derivative."""
    noise: tuple[Tensor, Tensor]
    """`weights` and `derivatives` with the sign of every other snapshot flipped. That removes a
    smooth signal, and leaves white noise as it was. Both are zero on clean data."""
    covariance: Tensor
    cloud: Tensor
    """(point, feature): the features of the points of the `Cloud`."""
    controls: Tensor
    """(window, time, control): the parameters and inputs, divided by their `control_sizes`."""
    control_sizes: Tensor

    @classmethod
    def of(cls, windows: WeakForm, cloud: Tensor, most: int, noisy: bool) -> Self:
        """At most `most` combinations of the raw features that `windows` and `cloud` hold."""
        count = cloud.shape[1]
        values = windows.values.unflatten(2, (-1, count))
        derivatives, weights = windows.derivatives[:, -count:], windows.weights.double()
        mean = cloud.mean(0)
        centred = cloud - mean
        # With values and derivatives whitened together, one damping suits all the features.
        variances, axes = torch.linalg.eigh(_shares(centred) + _shares(derivatives))
        kept = (variances > WEAKEST).nonzero()[-most:, 0]
        matrix = axes[:, kept] / (variances[kept] * centred.square().mean(0).sum()).sqrt()
        whitening = pad(torch.cat([matrix, -mean[None] @ matrix]), (0, 1))
        whitening[-1, -1] = 1

        signs = (-1.0) ** torch.arange(len(weights)) * (noisy and windows.stencil is not None)
        stencil = signs.double() if windows.stencil is None else signs * windows.stencil
        used = weights != 0
        whitened = values[:, used] @ whitening[:-1]
        whitened[:, :, 0] += whitening[-1]
        cloud = cloud @ whitening[:-1] + whitening[-1]
        sizes = control_sizes(windows.controls)
        return cls(
            whitening=whitening,
            values=whitened,
            weights=weights[used],
            derivatives=derivatives @ whitening[:-1],
            noise=((signs * weights)[used], stencil @ (values[:, :, -1] - mean) @ whitening[:-1]),
            covariance=cloud.T.cov(),
            cloud=cloud,
            controls=windows.controls[:, used] / sizes,
            control_sizes=sizes,
        )

    def __len__(self) -> int:
        return len(self.covariance)

    def encoder_like(self, latents: Tensor) -> Tensor:
        """The encoder M that comes nearest to these `latents` (point, latent) of the cloud."""
        gram = self.cloud.T @ self.cloud / len(latents)
        # The ridge keeps rough features from following the errors of a guess.
        ridge = 1e-6 * torch.eye(len(self), dtype=torch.float64)
        encoder: Tensor = torch.linalg.solve(gram + ridge, self.cloud.T @ latents / len(latents))
        return encoder

    def whitened(self, encoder: Tensor) -> Tensor:
        """The encoder whose latents span the same space, with mean 0 and covariance 1."""
        variances, axes = torch.linalg.eigh(encoder.T @ self.covariance @ encoder)
        roots = variances.clamp(min=WEAKEST * float(variances[-1]) + 1e-300).sqrt()
        return self.centred(encoder @ (axes / roots) @ axes.T)

    def centred(self, encoder: Tensor) -> Tensor:
        """The encoder without its constant, so that the latents have mean 0."""
        return pad(encoder[:-1], (0, 0, 0, 1))


def _shares(rows: Tensor) -> Tensor:
    return rows.T @ rows / (rows.square().sum() + 1e-300)
