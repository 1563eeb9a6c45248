"""The affine change of coordinates in which given equations have the fewest terms."""

import math

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.equations import Equations
from symred_plugins.sparse.regression import least_squares, sizes_of

STARTS = 48
STEPS = 500
WIDER = 3.0
COSINE_COST = 1.3
"""A shift turns a sine into a cosine: of the two forms, prefer the sine."""
SHARPEST = 2e-3
"""The penalty log(c² + ε²) counts terms ever more sharply as ε falls from 1 to this."""


def sparsest_change(
    equations: Equations, states: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A and b for which the equations of z @ A + b are sparsest; z has mean 0.

    Any affine change keeps a polynomial library's span, and only a shift keeps one with sines.
    """
    library, size, order = equations.library, len(equations.names), equations.order
    # Probing wider than the data keeps forms whose origin is far from it from looking costly.
    states = WIDER * states[spread(len(states), 4 * len(library) + 24)]
    targets = equations.field(states)[:, -size:]
    identity = torch.eye(size, dtype=torch.float64)
    matrices = identity.repeat(STARTS, 1, 1)
    offsets = (
        torch.from_numpy(rng.standard_normal((STARTS, 1, size)))
        * torch.linspace(0, 1.5, STARTS)[:, None, None]
    )
    if not library.periodic:
        matrices[1:] = torch.linalg.qr(
            torch.from_numpy(rng.standard_normal((STARTS - 1, size, size)))
        )[0]

    costs = torch.where(
        (library.factors > 2 * library.variables).any(1, keepdim=True), COSINE_COST, 1
    )

    def changes() -> Tensor:
        return (
            matrices.detach() if library.periodic else matrices / matrices.norm(dim=1, keepdim=True)
        )

    def penalty(softness: float) -> Tensor:
        value, *rate = (slot @ changes() for slot in states.chunk(order, 1))
        theta, goals = library(torch.cat([value + offsets, *rate], 2)), targets @ changes()
        shares = least_squares(theta, goals) * sizes_of(theta).mT / sizes_of(goals)
        return (shares / softness).square().log1p().mul(costs).sum((1, 2)).nan_to_num(math.inf)

    with torch.enable_grad():
        optimizer = torch.optim.Adam(
            [matrices.requires_grad_(), offsets.requires_grad_()], betas=(0.9, 0.9)
        )
        for softness in np.geomspace(1, SHARPEST, STEPS):
            optimizer.param_groups[0]["lr"] = min(0.05, 0.2 * softness)
            optimizer.zero_grad()
            penalty(softness).sum().backward()
            optimizer.step()
    with torch.no_grad():
        # Of equally sparse forms, prefer the least displaced.
        best = (penalty(3 * SHARPEST) + 0.5 * offsets.norm(dim=(1, 2))).argmin()
        return changes()[best].detach(), offsets[best, 0].detach()
