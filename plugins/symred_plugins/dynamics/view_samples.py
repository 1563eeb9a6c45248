"""What the local network is trained on: noisy views of the fields, and their changes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

import symred
from symred.data.controls import moved
from symred.data.trajectories import chunk_length, spread
from symred.numerics.pod import principal_axes, rank
from symred.numerics.quadratic_forms import QuadraticForms, monomials
from symred.symmetry.actions.action import for_each
from symred_plugins.dynamics.stencils import Stencils

MOST_VIEWS, MOST_SNAPSHOTS = 1 << 18, 4096
"""Every point of every snapshot is a sample, so these are plenty for a small network."""
POLYNOMIAL_INPUTS, POLYNOMIAL_VIEWS, RIDGE = 48, 1 << 16, 1e-9
"""The quadratic part reads the leading principal components of a view, which keeps its fit to a few
seconds. The ridge only guards against rounding."""
JITTER, ABOVE_JITTER = 0.01, 100.0
"""The noise in training, as a share of a field's deviation. It fades in modes that hold a hundred
times its power. Both were chosen on Kuramoto-Sivashinsky at L = 22."""
MOSTLY_QUIET = 4
"""A snapshot gets the roughness times this power of a uniform number. Most stay nearly clean, so
the network learns to damp rough fields, and still follows smooth ones."""
VIEWS_AT_ONCE = 8192


@dataclass(frozen=True)
class ViewSamples:
    """Views from random points as inputs, and what the best polynomial leaves of their change."""

    centre: Tensor
    whitening: Tensor
    polynomial: QuadraticForms
    unit: Tensor
    inputs: Tensor
    targets: Tensor

    @classmethod
    def of(
        cls,
        stencils: Stencils,
        before: Tensor,
        after: Tensor,
        controls: Tensor,
        rng: np.random.Generator,
    ) -> Self:
        size, views, changes = before[0, 0].numel(), [], []
        count = min(size, max(1, MOST_VIEWS // len(before)))
        for now, later in zip(before.split(16), after.split(16), strict=True):
            points = torch.from_numpy(rng.choice(size, count, replace=False))
            views.append(stencils(now, points).flatten(0, 1))
            changes.append((later - now).flatten(2).mT[:, points].flatten(0, 1))
        centre, deviations, axes = principal_axes(inputs := torch.cat(views))
        # Half whitened, weak components can be seen, and their errors are not blown up.
        whitening = (axes / (deviations * deviations[0]).sqrt())[:, : rank(deviations)]
        inputs, targets = (
            after_controls(controls, (inputs - centre) @ whitening),
            torch.cat(changes),
        )
        polynomial = _polynomial(leading := inputs[:, :POLYNOMIAL_INPUTS], targets)
        targets = targets - torch.cat([polynomial(rows) for rows in leading.split(VIEWS_AT_ONCE)])
        unit = targets.square().mean(0).sqrt().clamp(min=torch.finfo().tiny)
        return cls(centre, whitening, polynomial, unit, inputs, targets / unit)


def after_controls(controls: Tensor, views: Tensor) -> Tensor:
    """The views (snapshot × point, input), each after the controls of its snapshot."""
    if not controls.shape[1]:
        return views
    return torch.cat([controls.repeat_interleave(len(views) // len(controls), 0), views], 1)


def noisy(stencils: Stencils, fields: Tensor, roughness: float, rng: np.random.Generator) -> Tensor:
    """The fields with noise in their faint modes, and white noise of up to that `roughness`.

    A fit to clean data leans on those modes, which a forecast gets wrong, and so it blows up.
    """
    white = torch.from_numpy(rng.standard_normal(fields.shape, dtype=np.float32))
    noise = stencils.modes(JITTER * white)
    signal, level = (modes.abs().square().mean(0) for modes in (stencils.modes(fields), noise))
    fading = 1 + (signal / (ABOVE_JITTER * level)).nan_to_num().square()
    fields = fields + stencils.values(noise / fading)
    if not roughness:
        return fields
    levels = roughness * rng.uniform(size=len(fields)) ** MOSTLY_QUIET
    white = torch.from_numpy(rng.standard_normal(fields.shape, dtype=np.float32))
    return fields + for_each(torch.from_numpy(levels).float(), white) * white


def pairs(
    data: symred.LatentData, symmetry: symred.SymmetryGroup | None, job: symred.Job
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalised states one step apart and their controls, all moved by random symmetries."""
    charted, rng = data.charted, job.rng("images")
    starts, most = (
        charted.runs.starts(1),
        min(MOST_SNAPSHOTS, 16 * chunk_length(charted.basis.layout)),
    )
    # Few snapshots are used again, in other images.
    copies = min(8, max(1, most // len(starts))) if symmetry else 1
    starts = starts[spread(len(starts), most)].repeat_interleave(copies)
    before, after = (charted.basis.expand(charted.coordinates[starts + n]) for n in (0, 1))
    courses = charted.courses_from(charted.elements[starts], starts)
    if not symmetry:
        return before, after, data.control_space.features(courses).float()
    elements = torch.from_numpy(rng.integers(len(symmetry.finite), size=len(starts)))
    phases = torch.from_numpy(rng.uniform(0, 2 * torch.pi, (len(starts), len(symmetry.shifts))))
    before, after = (
        symmetry.shift(symmetry.finite.act(elements, states), phases.float())
        for states in (before, after)
    )
    courses = moved(symmetry.control_action(symmetry.finite), elements, courses)
    return before, after, data.control_space.features(courses).float()


def _polynomial(inputs: Tensor, targets: Tensor) -> QuadraticForms:
    count = monomials(inputs[0]).numel()
    gram = torch.zeros(count, count + targets.shape[1], dtype=torch.float64)
    for rows in spread(len(inputs), POLYNOMIAL_VIEWS).split(VIEWS_AT_ONCE):
        features = monomials(inputs[rows].double())
        gram += features.T @ torch.cat([features, targets[rows].double()], 1)
    ridge = RIDGE * gram[0, 0] * torch.eye(count)
    coefficients = torch.linalg.solve(gram[:, :count] + ridge, gram[:, count:])
    return QuadraticForms.of(coefficients.float(), inputs.shape[1])
