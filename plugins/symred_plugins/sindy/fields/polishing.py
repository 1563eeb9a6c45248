"""The last fit of a field's equations: through the integrator, from one snapshot to the next."""

from collections.abc import Sequence

import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.field_equations import PLAIN, FieldEquations
from symred_plugins.sindy.fields.driving import Driven
from symred_plugins.sindy.fields.record import Record

MOST_VALUES, FEWEST_STARTS = 1 << 15, 4
"""Each coefficient costs one integration of all the starts, and clean data needs few."""
MOST_RUNS = 6
"""Each value of the parameters needs an integrator of its own, and so many tell their powers."""
NUDGE = 1e-6
ROUNDS = 2
"""The weak form starts Gauss-Newton within a percent, from where it converges quadratically."""


def polished(
    equations: FieldEquations, directions: Sequence[Tensor], record: Record, substeps: int
) -> FieldEquations:
    """Move the coefficients along the `directions`, and scale each forcing, to fit single steps.

    This mends the error of the weak form's sums where snapshots are far apart in time. It is for
    data without noise: noisy starts would bias it towards more damping.
    """
    controls, middle = record.controls, record.modes.shape[1] // 2
    windows, count = torch.arange(len(record.modes)), len(controls.space.parameters)
    if count:
        values, groups = controls.felt[:, 0, :count].unique(dim=0, return_inverse=True)
        windows = windows[torch.isin(groups, spread(len(values), MOST_RUNS))]
    most = max(FEWEST_STARTS, MOST_VALUES // record.grid.layout.size)
    windows = windows[spread(len(windows), most)]
    pairs, course = record.modes[windows, middle : middle + 2], controls.courses[windows, middle]
    patterns = sorted(set(equations.without_unused().wave_scales)) or [PLAIN]
    scales = equations.wave_scales or [PLAIN] * len(equations.waves)
    members = torch.tensor([[own == pattern for pattern in patterns] for own in scales]).double()
    changes = (pairs[:, 1] - pairs[:, 0]).abs().square().mean((0, 2), keepdim=True).sqrt()

    def moved(steps: Tensor) -> FieldEquations:
        gains, amounts = steps.tensor_split([len(patterns)])
        change = sum(step * direction for step, direction in zip(amounts, directions, strict=True))
        return equations.replace(
            coefficients=equations.coefficients + change,
            amplitudes=equations.amplitudes * (1 + members @ gains).view(-1, 1, 1),
        )

    def misses(steps: Tensor) -> Tensor:
        driven = Driven(moved(steps).without_unused(), record.grid, controls.space)
        later = driven.advance(pairs[:, 0], course, record.dt, substeps)
        return torch.view_as_real((later - pairs[:, 1]) / changes.clamp(min=1e-300)).flatten()

    nudges = NUDGE * torch.eye(len(patterns) + len(directions), dtype=torch.float64)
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
