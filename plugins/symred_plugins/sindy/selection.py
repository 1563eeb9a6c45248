"""Choosing among equations by how they forecast, since a good fit to derivatives can mislead."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from symred.data.charted import VALIDATION_SHARE, ChartedData
from symred.data.trajectories import spread
from symred.numerics.equations import Equations
from symred.numerics.ode import advance
from symred_plugins.sindy.regression import sizes_of
from symred_plugins.sindy.weak_form import WeakForm

STARTS = 128
LONGEST = 100
SLACK, NEGLIGIBLE = 1.25, 3e-3
"""A sparser model wins if its error is within SLACK of the best, give or take NEGLIGIBLE."""
STEP_ANGLE, MOST_SUBSTEPS = 0.25, 16
MOST_CANDIDATES = 24


@dataclass(frozen=True)
class Rollouts:
    """Stretches (start, time, size) of validation data, each in one chart."""

    paths: Tensor
    dt: float

    @classmethod
    def of(cls, data: ChartedData, encode: Callable[[Tensor], Tensor]) -> Self:
        steps, starts = data.stretches(min(3 * data.time_scale, LONGEST))
        held = starts[starts >= data.runs.later_share(VALIDATION_SHARE)]
        starts = held if len(held) else starts
        indices = starts[spread(len(starts), STARTS), None] + torch.arange(steps + 1)
        return cls(
            encode(data.coordinates[indices.flatten()]).double().unflatten(0, indices.shape),
            data.dt,
        )

    def substeps(self, equations: Equations) -> int:
        """Enough Runge-Kutta steps that the fastest mode turns little in each."""
        size = equations.library.variables
        slopes = torch.func.vmap(torch.func.jacrev(lambda z: equations.field(z[None])[0, :size]))
        fastest = float(torch.linalg.eigvals(slopes(self.paths[:, 0]).nan_to_num()).abs().max())
        return max(1, math.ceil(min(fastest * self.dt / STEP_ANGLE, MOST_SUBSTEPS)))

    def error(self, equations: Equations, substeps: int) -> float:
        """The mean miss in units of each variable's spread; a lost forecast counts as two."""
        deviations = sizes_of((self.paths - self.paths.mean((0, 1))).flatten(0, 1))
        state, misses = self.paths[:, 0], []
        for target in self.paths.unbind(1)[1:]:
            state = advance(equations.field, state, self.dt, "rk4", substeps)
            misses.append(((state - target) / deviations).square().mean(1).sqrt())
        return float(torch.stack(misses).nan_to_num(2).clamp(max=2).mean())

    def choose(self, candidates: Sequence[Equations]) -> Equations:
        """The sparsest that forecasts about as well as the best. Earlier ones win ties."""
        front: list[Equations] = []
        for candidate in sorted(candidates, key=lambda c: c.terms):
            if not front or candidate.residual < 0.9 * front[-1].residual:
                front.append(candidate)
        # The sparse end is what matters, so thin out only the dense one.
        half = MOST_CANDIDATES // 2
        front = front[:half] + [front[half + i] for i in spread(max(0, len(front) - half), half)]
        substeps = self.substeps(front[-1])
        front.append(max(candidates, key=lambda c: c.terms))  # To show what more terms would buy.
        errors = [self.error(candidate, substeps) for candidate in front]
        enough = math.hypot(SLACK * min(errors), NEGLIGIBLE)
        good = [
            (c.terms, error, i)
            for i, (c, error) in enumerate(zip(front, errors, strict=True))
            if error <= enough
        ]
        path = [(candidate.terms, error) for candidate, error in zip(front, errors, strict=True)]
        return front[min(good)[2]].replace(path=path)


def scored(equations: Equations, rates: WeakForm) -> Equations:
    """With its residual on these latent windows: the mean over the latents of the share missed."""
    count = len(equations.names)
    targets = rates.derivatives[:, -count:]
    missed = (
        targets - rates.mean(equations.library(rates.values)) @ equations.coefficients[:, :count]
    )
    shares = missed.square().mean(0) / sizes_of(targets).square()
    return equations.replace(residual=float(shares.mean().nan_to_num(1)))
