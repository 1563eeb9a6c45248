"""The last fit of a field's equations: through the integrator, from one snapshot to the next."""

from collections.abc import Sequence

import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.field_equations import FieldEquations
from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.stepping import Integrator

MOST_VALUES, FEWEST_STARTS = 1 << 15, 4
"""Each coefficient costs one integration of all the starts, and clean data needs few."""
NUDGE = 1e-6
ROUNDS = 2
"""The weak form starts Gauss-Newton within a percent, from where it converges quadratically."""


def polished(
    equations: FieldEquations, directions: Sequence[Tensor], record: Record, substeps: int
) -> FieldEquations:
    """Move the coefficients along the `directions`, and scale the forcing, to fit single steps.

    This mends the error of the weak form's sums where snapshots are far apart in time. It is for
    data without noise: noisy starts would bias it towards more damping.
    """
    pairs = record.modes[:, record.modes.shape[1] // 2 :][:, :2]
    pairs = pairs[spread(len(pairs), max(FEWEST_STARTS, MOST_VALUES // record.grid.layout.size))]
    changes = (pairs[:, 1] - pairs[:, 0]).abs().square().mean((0, 2), keepdim=True).sqrt()

    def moved(steps: Tensor) -> FieldEquations:
        change = sum(
            step * direction for step, direction in zip(steps[1:], directions, strict=True)
        )
        coefficients, amplitudes = (
            equations.coefficients + change,
            equations.amplitudes * (1 + steps[0]),
        )
        return equations.replace(coefficients=coefficients, amplitudes=amplitudes)

    def misses(steps: Tensor) -> Tensor:
        integrator = Integrator(moved(steps).without_unused(), record.grid)
        later = integrator.advance(pairs[:, 0], record.dt, substeps)
        return torch.view_as_real((later - pairs[:, 1]) / changes.clamp(min=1e-300)).flatten()

    nudges = NUDGE * torch.eye(1 + len(directions), dtype=torch.float64)
    steps = torch.zeros(len(nudges), dtype=torch.float64)
    missed = misses(steps)
    slopes = torch.stack([misses(nudge) - missed for nudge in nudges], 1) / NUDGE
    for _ in range(ROUNDS if slopes.isfinite().all() else 0):
        trial = steps - torch.linalg.pinv(slopes, rtol=1e-6) @ missed
        # A small gain is the fit of an error that is not the coefficients', such as aliasing.
        if not (later := misses(trial)).norm() < 0.7 * missed.norm():
            break
        steps, missed = trial, later
    return moved(steps)
