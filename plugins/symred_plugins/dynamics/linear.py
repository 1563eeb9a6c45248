"""An affine map from each latent to the next, and to the change in phase."""

from typing import Any, Self

import torch
from torch import Tensor

import symred
from symred.numerics.pod import affine_fit

CUTOFF = 1e-7
"""Directions with less of the variance than this are not told from rounding."""


class Linear(symred.Dynamics):
    weight: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        latents, phases = data.segments(1)
        changes = torch.cat([latents[:, 1] - latents[:, 0], phases[:, 1]], 1)
        weight, bias = affine_fit(latents[:, 0], changes, CUTOFF)
        return cls(weight=weight, bias=bias)

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        change, drift = self.bias.addmm(latents, self.weight).tensor_split([latents.shape[1]], 1)
        return latents + change, drift
