"""Linear dynamics: an affine map from each latent to the next, and to the change in phase."""

from typing import ClassVar, Self

import numpy as np
import torch
from scipy.linalg import fractional_matrix_power
from torch import Tensor

import symred
from symred.data.controls import ControlSpace
from symred.interfaces import Conditions
from symred.numerics.pod import affine_fit

VARIANCE_CUTOFF = 1e-7
"""Directions with less than this share of the largest variance are left out of the fit. They are
3,000 times smaller than the leading one, so a fit to them would amplify rounding and noise."""
SHIFT = 1e-12
"""Added to the eigenvalues of a step, since SciPy's fractional power fails where one is exactly 0.
It is far below the rounding of the weights, which are fitted in single precision."""


class Linear(symred.Dynamics):
    """The map (Δz, Δφ) = z W + b of the latent z and the phases φ, fitted by least squares.

    After the reducer `pod` this is dynamic mode decomposition (Schmid 2010), with an offset. Inputs
    join z as in its form with control (Proctor et al. 2016), and W and b are polynomials in any
    parameters.

    Example:
        A latent that falls to a quarter in each step is halved in half a step.

        >>> decay = Linear(weight=torch.tensor([[-0.75]]), bias=torch.zeros(1))
        >>> decay.advance(torch.tensor([[8.0]]), Conditions(dt=0.05, fraction=0.5))[0]
        tensor([[4.]])
    """

    continuous: ClassVar[bool] = True
    takes_controls: ClassVar[bool] = True

    weight: Tensor
    """W, of shape (size, size + shift); with further rows for any controls."""
    bias: Tensor
    """b, of shape (size + shift,)."""
    controlled: bool = False
    """Whether it has parameters or inputs."""

    @classmethod
    def fit(cls, settings: symred.Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Fit W and b to every pair of consecutive snapshots."""
        latents, phases = data.segments(1)
        changes = torch.cat([latents[:, 1] - latents[:, 0], phases[:, 1]], 1)
        if not (space := data.control_space):
            weight, bias = affine_fit(latents[:, 0], changes, VARIANCE_CUTOFF)
            return cls(weight=weight, bias=bias)
        features = _features(latents[:, 0], space, data.courses(1)[:, 0])
        weight, bias = affine_fit(features, changes, VARIANCE_CUTOFF)
        return cls(weight=weight, bias=bias, controlled=True)

    @property
    def takes_fractions(self) -> bool:
        return not self.controlled

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self._step(latents, latents)

    def advance(self, latents: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """`step` for any fraction of a time step, or for a whole one under any controls."""
        if conditions.course is not None:
            return self._step(latents, _features(latents, conditions.space, conditions.course))
        return (self if conditions.fraction == 1 else self.power(conditions.fraction)).step(latents)

    def power(self, fraction: float) -> Self:
        """The map over a `fraction` f of a step.

        A step multiplies the row (z, φ, 1) by a matrix M, and this map multiplies it by Mᶠ. A
        negative eigenvalue of M belongs to no real flow. Its power is complex, and the real part
        is taken, which still passes through the whole steps.
        """
        size, outputs = self.weight.shape
        change = np.zeros((outputs + 1, outputs + 1))
        change[:size, :-1], change[-1, :-1] = self.weight.cpu().numpy(), self.bias.cpu().numpy()
        identity = np.eye(outputs + 1)
        change = fractional_matrix_power((1 + SHIFT) * identity + change, fraction).real - identity
        rows = torch.from_numpy(change[:, :-1]).to(self.weight)
        return self.replace(weight=rows[:size], bias=rows[-1])

    def _step(self, latents: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        change, drift = self.bias.addmm(features, self.weight).tensor_split([latents.shape[1]], 1)
        return latents + change, drift


def _features(latents: Tensor, space: ControlSpace, course: Tensor) -> Tensor:
    """The products of (1, z, inputs) with the terms in the parameters, all but the constant one."""
    inputs = space.features(course)[:, space.varying_parameters :].to(latents)
    rows = torch.nn.functional.pad(torch.cat([latents, inputs], 1), (1, 0), value=1)
    terms = space.terms(course[:, 0], space.degree).to(latents)
    return (terms[:, :, None] * rows[:, None]).flatten(1)[:, 1:]
