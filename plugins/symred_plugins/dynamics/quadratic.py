"""Operator inference (Peherstorfer and Willcox 2016), regularised as by McQuarrie et al. (2021)."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

import symred
from symred.data.controls import SHARES, ControlSpace, along
from symred.numerics import ode
from symred.numerics.differences import BOOLE
from symred.numerics.quadratic_forms import QuadraticForms, monomials, on_monomials
from symred.symmetry.averaging import group_mean

RIDGES = (1e-16, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-2)
"""From what rounding asks for, to a penalty that leaves only the leading modes."""
MOST_LATENTS = 96
"""The fit solves for 4,753 coefficients of each latent at this size, which takes about a minute."""
MOST_TERMS = 2500
"""A law that would have more coefficients for each latent is only affine in the parameters."""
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
    Inputs join z, and c, A and H are polynomials in any parameters (McQuarrie et al. 2023).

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
    takes_controls: ClassVar[bool] = True
    equivariant: ClassVar[bool] = True
    suited_chart: ClassVar[str | None] = "equivariant"
    """In a slice, the law is no longer quadratic: it divides by the amplitude of a mode."""

    mean: Tensor
    scale: Tensor
    rates: QuadraticForms
    """From the standardised latent to its rate, and those of the phases, with time in steps. Inputs
    follow the latent, and the outputs are repeated for each term in the parameters."""
    degree: int = 1
    """Of those terms."""
    substeps: int
    """The Runge-Kutta steps in one time step. Zero stands for a map."""

    @property
    def takes_fractions(self) -> bool:
        return self.substeps > 0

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
        space, courses = data.control_space, data.courses(steps, TRIALS).unbind(1)
        trial = [symred.Conditions(data.dt, 1, space, c if space else None) for c in courses]
        pairs = list(cls._candidates(data, RIDGES if settings.ridge is None else [settings.ridge]))
        laws = [
            whole for _, whole in sorted(pairs, key=lambda pair: pair[0]._error(stretches, trial))
        ]
        return next((law for law in laws if law._is_bounded(stretches, trial)), laws[0])

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self.advance(latents, symred.Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: symred.Conditions) -> tuple[Tensor, Tensor]:
        """`step` for any fraction of a time step, unless the law is a map."""
        size, space, course = latents.shape[1], conditions.space, conditions.course
        terms = None if course is None else space.terms(course[:, 0], self.degree).to(self.mean)
        outputs = self.rates.weights.shape[1] // (1 if terms is None else terms.shape[1])
        state = (latents.to(self.mean) - self.mean) / self.scale
        state = torch.nn.functional.pad(state, (0, outputs - size))
        count = math.ceil(self.substeps * conditions.fraction)
        solver: ode.Solver = "rk4" if count else "euler"
        span = (state, conditions.fraction, solver, count or 1)

        def driven(rows: Tensor, share: Tensor) -> Tensor:
            assert course is not None and terms is not None
            inputs = _inputs(space, conditions.at(share) if count else _mean_of(course))
            return _summed(self.rates(torch.cat([rows[:, :size], inputs.to(rows)], 1)), terms)

        if course is None:
            state = ode.advance(lambda rows: self.rates(rows[:, :size]), *span)
        else:
            state = ode.advance_driven(driven, *span)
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
        space, controls = data.control_space, data.courses(1, FEWEST_ROWS)[:, 0, 0]
        points = torch.cat([(sample - mean) / scale, _inputs(space, controls)], 1)
        count = monomials(points[0]).numel()
        degree = space.degree if count * space.terms(controls[0], 2).numel() <= MOST_TERMS else 1
        terms = space.terms(controls, degree)
        if count * terms.shape[1] > math.comb(MOST_LATENTS + 2, 2):
            raise symred.UserError(
                f"With these parameters and inputs, `quadratic` has too many terms for {size} "
                "latents. Lower reducer.dimension."
            )
        for weights in [BOOLE] * is_long + [(1.0, 0.0)]:
            moments = list(_moments(data, weights, mean, scale, degree))
            for ridge in ridges:
                early, whole = (
                    QuadraticForms.of(solved.reshape(count, -1), points.shape[1])
                    for solved in (
                        torch.linalg.solve_ex(gram + ridge * penalty, cross)[0]
                        for gram, penalty, cross in moments
                    )
                )
                substeps = _substeps(whole, points, terms, size) if weights is BOOLE else 0
                if substeps <= MOST_SUBSTEPS:
                    law = cls(mean=mean, scale=scale, rates=whole, substeps=substeps, degree=degree)
                    yield [law.replace(rates=early), law]

    def _error(self, stretches: Tensor, trial: list[symred.Conditions]) -> float:
        latents, total = stretches[:, 0], 0.0
        for truth, conditions in zip(stretches[:, 1:].unbind(1), trial, strict=True):
            latents = self.advance(latents, conditions)[0]
            total += float((latents - truth).norm(dim=1).nan_to_num(math.inf, math.inf).mean())
        return total

    def _is_bounded(self, stretches: Tensor, trial: list[symred.Conditions]) -> bool:
        latents = stretches[:, 0]
        limit = BOUNDED * ((stretches - self.mean) / self.scale).abs().max()
        # Inputs are known only along the stretches. Under one that stays on, a state may escape.
        for conditions in trial if trial[0].space.inputs else trial[:1] * BOUNDED_STEPS:
            latents = self.advance(latents, conditions)[0]
            if not ((latents - self.mean) / self.scale).abs().max() <= limit:
                return False
        return True


def _moments(
    data: symred.LatentData, weights: Sequence[float], mean: Tensor, scale: Tensor, degree: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Of the mean change over a stretch, against the monomials averaged with these `weights`.

    They are the Gram matrix, the ridge's matrix, and the products of monomials and changes:
    first without the last of the data, and then of all of it.
    """
    steps, space = len(weights) - 1, data.control_space
    example = data.courses(1, 1)[0, 0, 0]
    count = monomials(torch.cat([mean, _inputs(space, example)])).numel()
    count *= space.terms(example, degree).numel()
    most = max(FEWEST_ROWS, ROWS_A_MONOMIAL * count)
    (latents, phases), courses = data.segments(steps, most), data.courses(steps, most)
    points = (latents.double() - mean) / scale
    changes = torch.cat([points[:, -1] - points[:, 0], phases[:, -1].double()], 1) / steps
    gram, cross = mean.new_zeros(count, count), mean.new_zeros(count, changes.shape[1])
    held = [len(points) - int(HELD_OUT * len(points))]
    for part in torch.arange(len(points)).tensor_split(held):
        for rows in part.split(ROWS_AT_ONCE):
            features = _mean_monomials(points[rows], _inputs(space, courses[rows]), weights)
            terms = space.terms(courses[rows, 0, 0], degree)
            features = (features[:, :, None] * terms[:, None]).flatten(1)
            gram, cross = gram + features.T @ features, cross + features.T @ changes[rows]
        moments = gram, gram[0, 0] * torch.eye(count, dtype=gram.dtype), cross
        yield _symmetrised(moments, data, mean, scale, degree)


def _mean_monomials(points: Tensor, inputs: Tensor, weights: Sequence[float]) -> Tensor:
    """Over stretches of points (row, time, size) with the inputs (row, step, node, input).

    An input may jump at a snapshot. So with inputs, each step is integrated by itself, along the
    polynomial through the points.
    """
    if not inputs.shape[3]:
        return points.new_tensor(weights) @ monomials(points)
    if weights is not BOOLE:
        return monomials(torch.cat([points[:, 0], _mean_of(inputs[:, 0])], 1))
    steps, means = inputs.shape[1], []
    for step, course in enumerate(inputs.unbind(1)):
        nodes = torch.stack([along(points, (step + share) / steps) for share in SHARES.tolist()], 1)
        means.append(_mean_of(monomials(torch.cat([nodes, course], 2))))
    return torch.stack(means).mean(0)


def _mean_of(course: Tensor) -> Tensor:
    return course.new_tensor(BOOLE) @ course


def _inputs(space: ControlSpace, controls: Tensor) -> Tensor:
    return space.standardised(controls)[..., space.varying_parameters :]


def _summed(values: Tensor, terms: Tensor) -> Tensor:
    """Σ termₖ · valueₖ, for values (row, term × output, ...) and terms (row, term)."""
    return torch.einsum("rk,rk...->r...", terms, values.unflatten(1, (terms.shape[1], -1)))


def _symmetrised(
    moments: tuple[Tensor, Tensor, Tensor],
    data: symred.LatentData,
    mean: Tensor,
    scale: Tensor,
    degree: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """The moments of all the data's images, whose least squares commute with the group."""
    if not data.charted.commuting:
        return moments
    gram, penalty, cross = moments
    restore = torch.block_diag(mean.new_ones(1), scale.diag())
    restore[0, 1:] = mean
    maps = restore @ data.reducer.latent_action(data.charted.commuting).homogeneous
    maps = maps @ restore.inverse()
    if (on_controls := data.charted.commuting_controls) is None:
        on_features = list(map(on_monomials, maps))
    else:
        space, on_features = data.control_space, []
        inputs = space.varying[space.varying_parameters :]
        for move, matrix in zip(maps, on_controls, strict=True):
            lifted = on_monomials(torch.block_diag(move, matrix[inputs][:, inputs]))
            on_features.append(
                torch.kron(lifted.contiguous(), space.on_terms(matrix, degree).contiguous())
            )
    both = [(lifted, lifted) for lifted in on_features]
    mixed = [(lifted, move[1:, 1:]) for (lifted, _), move in zip(both, maps, strict=True)]
    return group_mean(gram, both), group_mean(penalty, both), group_mean(cross, mixed)


def _substeps(rates: QuadraticForms, points: Tensor, terms: Tensor, size: int) -> int:
    """Enough to follow the fastest rate of the law's Jacobian, at a few of the `points`."""
    few = slice(None, None, 1 + len(points) // 8)
    ones = torch.nn.functional.pad(points[few], (1, 0), value=1)
    symmetric = rates.weights + rates.weights.transpose(0, 2)
    jacobians = _summed(torch.einsum("pi,ioj->poj", ones, symmetric), terms[few])[
        :, :size, 1 : 1 + size
    ]
    fastest = float(torch.linalg.eigvals(jacobians.nan_to_num(1e9).clamp(-1e9, 1e9)).abs().max())
    return math.ceil(fastest / STEP_TIMES_RATE) or 1
