"""The affine change of coordinates in which given equations have the fewest terms."""

import math

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.equations import Equations
from symred_plugins.sindy.regression import least_squares, sizes_of

STARTS = 96
STEPS = 500
SOFTEST, SHARPEST = (0.03, 1.0), 2e-3
"""The penalty log(1 + c²/ε²) counts terms ever more sharply as ε falls. Each start has its own
first ε, since a soft one leads them all into one valley."""
WIDTHS = (1.0, 4.0)
"""Each start probes the field on a wider cloud than the data, by its own factor in this range:
there, forms whose origin is far from the data no longer look costly."""
COSINE_COST = 1.3
"""A shift turns a sine into a cosine: of the two forms, prefer the sine."""


def sparsest_change(
    equations: Equations, states: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A and b for which the equations of z @ A + b are sparsest; z has mean 0.

    Any affine change keeps a polynomial library's span, and only a shift keeps one with sines.
    """
    library, size, order = equations.library, len(equations.names), equations.order

    def drawn(limits: tuple[float, float]) -> Tensor:
        return torch.from_numpy(
            np.exp(rng.uniform(math.log(limits[0]), math.log(limits[1]), (STARTS, 1, 1)))
        )

    clouds = drawn(WIDTHS) * states[spread(len(states), 3 * len(library) + 16)]
    targets = equations.field(clouds.flatten(0, 1))[:, -size:].unflatten(0, (STARTS, -1))
    matrices = torch.eye(size, dtype=torch.float64).repeat(STARTS, 1, 1)
    offsets = torch.from_numpy(rng.standard_normal((STARTS, 1, size)))
    offsets *= torch.linspace(0, 2, STARTS)[:, None, None]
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

    def shares() -> Tensor:
        """Each term's size over that of its equation."""
        value, *rate = (slot @ changes() for slot in clouds.chunk(order, 2))
        theta, goals = library(torch.cat([value + offsets, *rate], 2)), targets @ changes()
        return least_squares(theta, goals) * sizes_of(theta).mT / sizes_of(goals)

    softest = drawn(SOFTEST)
    with torch.enable_grad():
        parameters = [matrices.requires_grad_(), offsets.requires_grad_()]
        optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.9))
        for step, softness in enumerate(np.geomspace(1, SHARPEST, STEPS)):
            optimizer.param_groups[0]["lr"] = min(0.08, 0.3 * softness) * min(
                1, 10 * (1 - step / STEPS)
            )
            optimizer.zero_grad()
            (costs * (shares() / softest.clamp(max=softness)).square().log1p()).sum().backward()
            optimizer.step()
    with torch.no_grad():
        counts = (costs * (shares() / (3 * SHARPEST)).abs().clamp(max=1)).sum((1, 2))
        # Of equally sparse forms, prefer the least displaced.
        best = (counts + 0.03 * offsets.norm(dim=(1, 2))).nan_to_num(math.inf).argmin()
        return changes()[best].detach(), offsets[best, 0].detach()
