"""Operator inference (Peherstorfer and Willcox 2016), regularised as by McQuarrie et al. (2021)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

import symred
from symred.numerics import ode
from symred.numerics.quadratic_forms import QuadraticForms, monomials, on_monomials
from symred.symmetry.averaging import group_mean

BOOLE = (7 / 90, 32 / 90, 12 / 90, 32 / 90, 7 / 90)
"""The mean of a smooth function from five even samples, to sixth order in their spacing."""
RIDGES = (1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
"""From what rounding asks for, to a penalty that leaves only the leading modes."""
MOST_LATENTS = 96
"""The fit solves for 4,753 coefficients of each latent at this size, which takes about a minute."""
ROWS_A_MONOMIAL, FEWEST_ROWS, ROWS_AT_ONCE = 50, 16_384, 2048
"""The stretches that are fitted to. Neighbours in time add little to so many."""
HELD_OUT = 0.25
"""The share of the data on which a law that has too weak a ridge shows that it overfits."""
TRIALS, TRIAL_STEPS, BOUNDED_STEPS = 48, 12, 200
"""Each candidate forecasts some short stretches. The best must also stay bounded for longer."""
BOUNDED = 3.0
"""A forecast is bounded within this many times the largest standardised latent of the data."""
STEP_TIMES_RATE, MOST_SUBSTEPS = 2.0, 24
"""Runge-Kutta steps are stable up to 2.8 over the fastest rate. A stiffer law is not tried."""


class Quadratic(symred.Dynamics):
    """The ODE (z', φ') = c + Az + H(z ⊗ z), fitted by least squares with a ridge.

    The Navier-Stokes and Kuramoto-Sivashinsky equations have this form in any linear basis. Where
    snapshots lie too far apart for an ODE, the same polynomial gives the change over a whole step.

    Example:
        >>> import numpy as np
        >>> t = 0.05 * np.arange(200)[:, None]
        >>> growth = 1 / (1 + 50 * np.exp(-t))
        >>> model = symred.fit(growth, 0.05, ["time", "field"], dynamics="quadratic")
        >>> model.forecast(np.array([0.5]), 20)[-1].round(3)
        array([0.731])
    """

    class Settings(symred.Settings):
        ridge: NonNegativeFloat | None = None
        """The penalty on the coefficients, with the latents scaled to unit size. By default it
        is the one whose forecasts are best, among those that stay bounded."""

    continuous: ClassVar[bool] = True
    equivariant: ClassVar[bool] = True
    suited_chart: ClassVar[str | None] = "equivariant"
    """In a slice, the law is no longer quadratic: it divides by the amplitude of a mode."""

    mean: Tensor
    scale: Tensor
    rates: QuadraticForms
    """From the standardised latent to its rate, and those of the phases, with time in steps."""
    substeps: int
    """The Runge-Kutta steps in one time step. Zero stands for a map."""

    @property
    def takes_fractions(self) -> bool:
        return self.substeps > 0

    @classmethod
    def defaults(cls, layout: symred.Layout) -> dict[str, Any]:
        """The law is exact enough to gain from modes that a network could not use."""
        return {"basis": {"tolerance": 1e-10}}

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Fit an ODE and a map with each ridge, and keep the one that forecasts best."""
        steps = min(TRIAL_STEPS, max(data.charted.lengths) - 1)
        stretches = data.segments(steps, TRIALS)[0].double()
        if stretches.shape[2] > MOST_LATENTS:
            raise symred.UserError(
                f"`quadratic` takes at most {MOST_LATENTS} latents, and here there are "
                f"{stretches.shape[2]}. Lower reducer.dimension."
            )
        pairs = list(cls._candidates(data, RIDGES if settings.ridge is None else [settings.ridge]))
        laws = [whole for _, whole in sorted(pairs, key=lambda pair: pair[0]._error(stretches))]
        return next((law for law in laws if law._is_bounded(stretches)), laws[0])

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self.advance(latents, symred.Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        """`step` for any fraction of a time step, unless the law is a map."""
        size, outputs = latents.shape[1], self.rates.weights.shape[1]
        state = (latents.to(self.mean) - self.mean) / self.scale
        state = torch.nn.functional.pad(state, (0, outputs - size))
        count = math.ceil(self.substeps * conditions.fraction)
        solver: ode.Solver = "rk4" if count else "euler"
        state = ode.advance(
            lambda rows: self.rates(rows[:, :size]), state, conditions.fraction, solver, count or 1
        )
        later = self.mean + self.scale * state[:, :size]
        return later.to(latents), state[:, size:].to(latents)

    @classmethod
    def _candidates(cls, data: symred.LatentData, ridges: Sequence[float]) -> Iterator[list[Self]]:
        """Each law twice: fitted without the last of the data, to be judged, and to all of it."""
        sample = data.segments(1, FEWEST_ROWS)[0][:, 0].double()
        mean, size = sample.mean(0), sample.shape[1]
        scale = sample.std(0, correction=0).clamp(min=torch.finfo(torch.float32).tiny)
        if data.charted.basis.modes is not None:
            # Modes share one unit. Scaled each by itself, the faintest would weigh as the first.
            scale = scale.view(data.order, -1).amax(1).repeat_interleave(size // data.order)
        is_long = max(data.charted.lengths) >= len(BOOLE)
        for weights in [BOOLE] * is_long + [(1.0, 0.0)]:
            moments = list(_moments(data, weights, mean, scale))
            for ridge in ridges:
                early, whole = (
                    QuadraticForms.of(torch.linalg.solve_ex(gram + ridge * penalty, cross)[0], size)
                    for gram, penalty, cross in moments
                )
                substeps = _substeps(whole, (sample - mean) / scale) if weights is BOOLE else 0
                if substeps <= MOST_SUBSTEPS:
                    law = cls(mean=mean, scale=scale, rates=whole, substeps=substeps)
                    yield [law.replace(rates=early), law]

    def _error(self, stretches: Tensor) -> float:
        latents, total = stretches[:, 0], 0.0
        for truth in stretches[:, 1:].unbind(1):
            latents = self.step(latents)[0]
            total += float((latents - truth).norm(dim=1).nan_to_num(math.inf, math.inf).mean())
        return total

    def _is_bounded(self, stretches: Tensor) -> bool:
        latents = stretches[:, 0]
        limit = BOUNDED * ((stretches - self.mean) / self.scale).abs().max()
        for _ in range(BOUNDED_STEPS):
            latents = self.step(latents)[0]
            if not ((latents - self.mean) / self.scale).abs().max() <= limit:
                return False
        return True


def _moments(
    data: symred.LatentData, weights: Sequence[float], mean: Tensor, scale: Tensor
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Of the mean change over a stretch, against the monomials averaged with these `weights`.

    They are the Gram matrix, the ridge's matrix, and the products of monomials and changes:
    first without the last of the data, and then of all of it.
    """
    steps, count = len(weights) - 1, monomials(mean).numel()
    latents, phases = data.segments(steps, max(FEWEST_ROWS, ROWS_A_MONOMIAL * count))
    points = (latents.double() - mean) / scale
    changes = torch.cat([points[:, -1] - points[:, 0], phases[:, -1].double()], 1) / steps
    gram, cross = mean.new_zeros(count, count), mean.new_zeros(count, changes.shape[1])
    held = [len(points) - int(HELD_OUT * len(points))]
    for part in torch.arange(len(points)).tensor_split(held):
        for rows in part.split(ROWS_AT_ONCE):
            features = mean.new_tensor(weights) @ monomials(points[rows])
            gram, cross = gram + features.T @ features, cross + features.T @ changes[rows]
        moments = gram, gram[0, 0] * torch.eye(count, dtype=gram.dtype), cross
        yield _symmetrised(moments, data, mean, scale)


def _symmetrised(
    moments: tuple[Tensor, Tensor, Tensor], data: symred.LatentData, mean: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The moments of all the data's images, whose least squares commute with the group."""
    if not data.charted.commuting:
        return moments
    gram, penalty, cross = moments
    restore = torch.block_diag(mean.new_ones(1), scale.diag())
    restore[0, 1:] = mean
    maps = restore @ data.reducer.latent_action(data.charted.commuting).homogeneous
    maps = maps @ restore.inverse()
    both = [(lifted, lifted) for lifted in map(on_monomials, maps)]
    mixed = [(lifted, move[1:, 1:]) for (lifted, _), move in zip(both, maps, strict=True)]
    return group_mean(gram, both), group_mean(penalty, both), group_mean(cross, mixed)


def _substeps(rates: QuadraticForms, points: Tensor) -> int:
    """Enough to follow the fastest rate of the law's Jacobian, at a few of the `points`."""
    size = points.shape[1]
    ones = torch.nn.functional.pad(points[:: 1 + len(points) // 8], (1, 0), value=1)
    symmetric = rates.weights + rates.weights.transpose(0, 2)
    jacobians = torch.einsum("pi,ioj->poj", ones, symmetric)[:, :size, 1:]
    fastest = float(torch.linalg.eigvals(jacobians.nan_to_num(1e9).clamp(-1e9, 1e9)).abs().max())
    return math.ceil(fastest / STEP_TIMES_RATE) or 1
