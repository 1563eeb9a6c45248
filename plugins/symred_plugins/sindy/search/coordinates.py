"""Coordinates, linear in fixed features of the state, in which a library's equations hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.numerics.library import Library
from symred_plugins.sindy.regression import least_squares
from symred_plugins.sindy.weak_form import WeakForm

ITERATIONS, ROUNDS = 25, 12
STALLED = 0.1
"""A round that removes less than this share of the residual is the last."""
WEAKEST_FEATURE = 1e-10
FREQUENCIES = np.geomspace(0.3, 5, 25)


@dataclass(frozen=True)
class Coordinates:
    """z = features @ matrix + offset."""

    matrix: Tensor
    offset: Tensor

    def then(self, matrix: Tensor, offset: Tensor) -> Self:
        return replace(self, matrix=self.matrix @ matrix, offset=self.offset @ matrix + offset)

    def of_states(self, features: Tensor) -> Tensor:
        """From features, followed at order 2 by their rates, to latents and their rates."""
        value, *rate = (slot @ self.matrix for slot in features.split(len(self.matrix), -1))
        return torch.cat([value + self.offset, *rate], -1)

    def of_rates(self, rates: WeakForm) -> WeakForm:
        linear = replace(self, offset=0 * self.offset)
        return replace(
            rates,
            values=self.of_states(rates.values),
            derivatives=linear.of_states(rates.derivatives),
        )

    def whitened(self, rates: WeakForm) -> tuple[Self, Tensor, Tensor]:
        """Uncorrelated coordinates u of unit variance, and the A and b with z = u @ A + b."""
        z = rates.values[..., : len(self.matrix)].flatten(0, 1) @ self.matrix + self.offset
        mean = z.mean(0)
        variances, axes = torch.linalg.eigh((z - mean).T @ (z - mean) / len(z))
        roots = variances.clamp(min=WEAKEST_FEATURE * float(variances[-1])).sqrt()
        whiten, colour = (axes / roots) @ axes.T, (axes * roots) @ axes.T
        return self.then(whiten, -mean @ whiten), colour, mean


def refine(
    start: Coordinates,
    rates: WeakForm,
    library: Library,
    usable: Tensor,
    mask: Tensor | None = None,
) -> Coordinates:
    """Lower the equations' residual, with Ξ solved by least squares throughout.

    z = (u + bends @ W) @ A + b, where u is the whitened start and the bends are the `usable`
    features less whatever u explains of them. The residual is measured on u. So the coordinates
    can neither shrink nor drop what the start holds, and need no decoder to keep them honest.
    """
    white, matrix, offset = start.whitened(rates)
    size = len(offset)
    bends = _bends(white, rates, usable)
    joint = Coordinates(
        torch.cat([white.matrix, bends.matrix], 1), torch.cat([white.offset, bends.offset])
    )
    small = joint.of_rates(rates)
    weights = torch.zeros(len(bends.offset), size, dtype=torch.float64)

    def bent() -> Coordinates:
        return Coordinates(torch.cat([torch.eye(size), weights]), 0 * offset.detach()).then(
            matrix, offset
        )

    def loss() -> Tensor:
        latent = bent().of_rates(small)
        theta, targets = small.mean(library(latent.values)), latent.derivatives[:, -size:]
        missed = targets - theta @ least_squares(theta, targets, mask)
        return (torch.linalg.solve_ex(matrix, missed, left=False)[0].square().mean() + 1e-30).log()  # type: ignore[no-any-return]

    if library.periodic and mask is None:
        # A sine fixes its variable's scale, and the residual has many valleys in that.
        scans = []
        for frequency in FREQUENCIES:
            matrix = frequency * torch.eye(size, dtype=torch.float64)
            scans.append((float(loss().nan_to_num(np.inf)), frequency))
        matrix, offset = min(scans)[1] * torch.eye(size, dtype=torch.float64), 0 * offset
    gauge = [matrix, offset] if library.periodic or mask is not None else []
    _minimise(loss, [tensor for tensor in (weights, *gauge) if tensor.numel()])
    return joint.then(bent().matrix, bent().offset)


def _bends(white: Coordinates, rates: WeakForm, usable: Tensor) -> Coordinates:
    count = len(white.matrix)
    features, changes = rates.values[..., :count].flatten(0, 1), rates.derivatives[:, -count:]
    mean, u = features.mean(0), features @ white.matrix + white.offset
    matrix = (torch.eye(count) - white.matrix @ (u.T @ (features - mean) / len(u)))[:, usable]
    # Whitening values and derivatives together conditions the fit well.
    speed = (changes @ white.matrix).square().mean().sqrt()
    parts = ((features - mean) @ matrix, changes @ matrix / speed)
    variances, axes = torch.linalg.eigh(sum(part.T @ part / len(part) for part in parts))
    kept = variances > WEAKEST_FEATURE * features.var(0).sum()
    matrix = matrix @ (axes[:, kept] / variances[kept].sqrt())
    return Coordinates(matrix, -mean @ matrix)


def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    if not parameters:
        return
    optimizer = torch.optim.LBFGS(
        [p.requires_grad_() for p in parameters],
        max_iter=ITERATIONS,
        history_size=30,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    best, kept = float(loss().detach()), [p.detach().clone() for p in parameters]
    for _ in range(ROUNDS):
        optimizer.step(closure)
        gain = best - float(loss().detach())
        if gain > 0:
            best, kept = best - gain, [p.detach().clone() for p in parameters]
        if not gain > STALLED:
            break
    for parameter, value in zip(parameters, kept, strict=True):
        parameter.requires_grad_(False).copy_(value)
