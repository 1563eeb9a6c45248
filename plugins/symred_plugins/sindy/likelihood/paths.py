"""The likelihood of whole paths, by multiple shooting (Bock 1983).

The record is cut into stretches, each with an unknown start. χ² = Σ (sample - path)² / variance,
where the path solves the law from that start. Noise thus stays out of the terms, which a regression
on noisy states cannot achieve.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.compiled import kernels
from symred_plugins.sindy.laws.law import Law
from symred_plugins.sindy.laws.program import NUDGE, Program
from symred_plugins.sindy.likelihood.calibration import PATIENCE, beforehand, from_misses
from symred_plugins.sindy.likelihood.fit import Fit, Likelihood, Linearised, Misfit
from symred_plugins.sindy.measurements.record import Record

SHORTEST, LONGER = 4, 3
"""The fewest samples that outnumber a start well, and the factor by which stretches grow."""
LAGGED = 12
"""A start of past outputs is free to fit as many samples, so its stretches are this much longer."""
MOST_GROWTH = 100.0
"""Over a stretch on which errors grow more, χ² is too far from quadratic."""
STABLE_ANGLE = 1.5
"""Runge-Kutta steps are unstable if the fastest mode turns by nearly twice this in one."""
STEP_ANGLE = 0.25
"""A forecast's fastest mode turns by at most this in a step, which then errs by about 1e-5."""
MOST_SUBSTEPS = 32
VALUES_A_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Paths(Likelihood):
    """Stretches of at most `length` samples, with arrays of the shape (stretch, sample, ...).

    Their variables are the state's alone, without the record's controls.
    """

    record: Record
    length: int
    cuts: Array
    """The first sample of each stretch, and then the count of samples."""
    variances: Array
    """(sample, variable), along the record."""
    misfit: Misfit
    substeps: int = 1
    approximating: bool = False
    """Whether no exact law is hoped for any more, so that terms are worth what they do for
    forecasts."""

    @classmethod
    def of(cls, record: Record) -> Self:
        """In stretches of one time scale, with the noise that the record shows by itself."""
        length = max(SHORTEST, record.time_scale)
        length = max(length, record.size) * LAGGED if record.lagged else length
        return cls(record, length, record.pieces(length), *beforehand(record))

    def evaluate(self, law: Law, like: Fit | None = None) -> Fit:
        program, first = self.program(law), self._samples[:, 0]
        if like is not None:
            return self._from(law, program, law.parameters, like.states[:, :, 0])
        # Smoothing removes noise, but also what is fast, so each stretch takes the better start.
        smooth, raw = (
            self._from(law, program, law.parameters, states[first].T)
            for states in (self.record.guess, self.record.filled)
        )
        return _better_of(smooth, raw)

    def moved(self, fit: Fit, change: Array, form: Linearised) -> Fit:
        parameters, starts = fit.parameters + change, fit.states[:, :, 0]
        shifts = (form.responses @ np.append(-change, 1)).T
        trial = self._from(fit.law, fit.program, parameters, starts + shifts)
        before, after = (np.square(f.residuals).sum((1, 2)) for f in (fit, trial))
        # One stretch that overshoots must not hold back all the others.
        if len(after) > 1 and (after > 2 * before + 10 * self.misfit.unit).any():
            careful = self._from(fit.law, fit.program, parameters, starts + shifts / 4)
            return _better_of(trial, careful)
        return trial

    def linearise(self, fit: Fit, candidates: Program | None = None) -> Linearised:
        program = candidates or fit.program
        size, count, nodes = fit.states.shape
        block = max(1, VALUES_A_BLOCK // (nodes * size * (program.count + size)))
        products, responses = [], []
        # A start that no sample pins down moves by about the variable's spread at most.
        prior = np.diag(self._spreads**-2.0)
        for first in range(0, count, block):
            rows = self._sensitivities(fit, candidates, slice(first, first + block))
            starts, others = rows[..., :size], rows[..., size:]
            stiffness = starts.mT @ starts + prior
            stiffness += 1e-13 * stiffness * np.eye(size)
            response = np.linalg.solve(stiffness, starts.mT @ others)
            rest = (others - starts @ response).reshape(-1, others.shape[2])
            held = (np.sqrt(prior) @ response).reshape(-1, others.shape[2])
            products.append(rest.T @ rest + held.T @ held)
            responses.append(response)
            products = [sum(products)]
        return Linearised.of(products[0], np.concatenate(responses))

    def calibrated(self, fit: Fit) -> tuple[Self, Fit]:
        stretches, fitted = (
            np.nonzero(self._within)[0],
            fit.states[:, :, 0].size + len(fit.parameters),
        )
        patience = self.misfit.patience if self.approximating else None
        variances, misfit = from_misses(self.record, self.path(fit), stretches, fitted, patience)
        paths = replace(self, variances=variances, misfit=misfit)
        return paths.resolving(fit.law, fit)

    def resolving(self, law: Law, like: Fit | None = None) -> tuple[Self, Fit]:
        """With steps so short that shorter ones would not change the law's cost."""
        states = self.record.guess if like is None else self.path(like)
        fastest = self._fastest(self.program(law), law.parameters, states)
        stable = np.clip(np.ceil(fastest * self.record.step / STABLE_ANGLE), 1, MOST_SUBSTEPS)
        paths = replace(self, substeps=1 if self.record.discrete else int(stable))
        fit = paths.evaluate(law, like)
        while paths.substeps < MOST_SUBSTEPS and not self.record.discrete:
            finer = replace(paths, substeps=2 * paths.substeps)
            closer = finer._from(law, fit.program, fit.parameters, fit.states[:, :, 0])
            errors = np.square(closer.residuals - fit.residuals).sum((1, 2))
            # A path that is lost says nothing about the steps.
            lost = (closer.states[..., -1].T[:, None] == self._box).any((1, 2))
            if errors[~lost].sum() < 2 * self.misfit.inflation(closer.chi2):
                break
            paths, fit = finer, closer
        return paths, fit

    def lengthened(self, fit: Fit) -> tuple[Paths, Fit] | None:
        """The fit on stretches three times as long; None if the runs or chaos allow none.

        Stretches stay short where errors grow much, and where a few alone fail to fit.
        """
        record, path = self.record, self.path(fit)
        if self.length >= record.longest:
            return None

        def cut_at(cuts: Array, parameters: Array, states: Array) -> tuple[Paths, Fit]:
            paths = replace(self, length=length, cuts=cuts)
            return paths, paths._from(fit.law, fit.program, parameters, states[cuts[:-1]].T)

        def parted(cuts: Array, bad: Array) -> Array:
            old = self.cuts[:-1][bad[np.searchsorted(cuts, self.cuts[:-1], "right") - 1]]
            kept = np.union1d(np.append(cuts[:-1][~bad], [*record.bounds, *old]), cuts[1:][~bad])
            return kept.astype(int)

        length = LONGER * self.length
        length = record.longest if 1.5 * length > record.longest else length
        paths, longer = cut_at(record.pieces(length), fit.parameters, path)
        if (wild := paths._growth(longer) > MOST_GROWTH).mean() > 0.5:
            return None
        paths, longer = cut_at(parted(paths.cuts, wild), fit.parameters, path)
        longer = paths.refined(longer)
        before = np.square(fit.residuals).sum(2)[self._within]
        counts = np.add.reduceat(record.measured.sum(1), paths.cuts[:-1])
        gained = np.square(longer.residuals).sum((1, 2)) - np.add.reduceat(before, paths.cuts[:-1])
        stuck = (
            gained > 20 * self.misfit.unit + 10 * np.median(gained / np.maximum(counts, 1)) * counts
        )
        if stuck.any() and stuck.mean() < 0.5:
            paths, longer = cut_at(parted(paths.cuts, stuck), fit.parameters, path)
            longer = paths.refined(longer)
        return paths, longer

    def substeps_in(self, dt: float, fit: Fit) -> int:
        """The Runge-Kutta steps that a forecast needs over `dt`."""
        fastest = self._fastest(fit.program, fit.parameters, self.path(fit))
        as_fitted = round(self.substeps * dt / self.record.step)
        return int(min(MOST_SUBSTEPS, max(1, np.ceil(fastest * dt / STEP_ANGLE), as_fitted)))

    def _fastest(self, program: Program, parameters: Array, states: Array) -> float:
        """The largest eigenvalue of the law's Jacobian, at a sample of the states."""
        states, nudges = states[:: 1 + len(states) // 128].T.copy(), NUDGE * self.record.spreads
        rates = [program.field(parameters, states + nudge[:, None]) for nudge in np.diag(nudges)]
        slopes = (rates - program.field(parameters, states)) / nudges[:, None, None]
        own = slopes[: self.record.size, : self.record.size].T
        return float(abs(np.linalg.eigvals(np.nan_to_num(own, posinf=0, neginf=0))).max())

    def path(self, fit: Fit) -> Array:
        """The fitted state (sample, variable) at each sample, followed by any controls."""
        states = fit.states[:, :, :: self.substeps].transpose(1, 2, 0)[self._within]
        return np.concatenate([states, self.record.guess[:, self.record.size :]], 1)

    def _growth(self, fit: Fit) -> Array:
        """The factor by which a small change of the start grows over each stretch."""
        starts, nudges = fit.states[:, :, 0], NUDGE * self._spreads
        ends = [
            self._march(
                fit.program, fit.parameters, starts + nudge[:, None], self._steps, self._drive
            )
            for nudge in np.diag(nudges)
        ]
        changes = (np.array(ends) - fit.states)[..., -1] / nudges[:, None]
        return np.asarray(abs(changes).max((0, 1)))

    def miss(self, fit: Fit) -> float:
        """The rms distance of the paths from the samples, as a share of the spread."""
        misses = (self.record.values - self.path(fit)) / self.record.spreads
        return float(np.sqrt(np.square(misses[self.record.measured]).mean()))

    def is_noise(self, fit: Fit) -> bool:
        """Whether the residual is only noise, or too small to mean anything."""
        return fit.chi2 <= self.misfit.noise + (self.misfit.unit - 1) * PATIENCE / 2

    def _from(self, law: Law, program: Program, parameters: Array, starts: Array) -> Fit:
        starts = np.clip(np.nan_to_num(starts[: self.record.size]), *self._box[:, :, None])
        states = self._march(program, parameters, starts, self._steps, self._drive)
        seen = states[:, :, :: self.substeps].transpose(1, 2, 0)
        return Fit(law, program, parameters, states, (self._values - seen) * self._weights)

    def _march(
        self, program: Program, parameters: Array, starts: Array, steps: Array, drive: Array
    ) -> Array:
        return program.march(parameters, starts, steps, drive, self._box, self.record.discrete)

    def _sensitivities(self, fit: Fit, candidates: Program | None, block: slice) -> Array:
        """(stretch, sample and variable, column): the starts, the parameters and the residual."""
        states, steps, weights = fit.states[:, block], self._steps[block], self._weights[block]
        size, nudges, drive = len(states), NUDGE * self._spreads, self._drive[:, block]
        single = steps.reshape(-1, 1), drive.reshape(len(drive), steps.size, 1, 3)
        before, after = states[:, :, :-1].reshape(size, -1), states[:, :, 1:].reshape(size, -1)
        jacobians = np.empty((size, size, steps.size))
        for j, nudge in enumerate(np.diag(nudges)):
            nudged = before + nudge[:, None]
            later = self._march(fit.program, fit.parameters, nudged, *single)
            jacobians[:, j] = (later[:, :, 1] - after) / nudges[j]
        points = np.concatenate([states, self._at_nodes(drive)])
        flat = points.reshape(len(points), -1)
        design = (
            candidates.design(None, flat)
            if candidates
            else fit.program.design(fit.parameters, flat)
        )
        found = np.empty((*weights.shape, size + design.width + 1))
        kernels.sensitivities(
            jacobians.reshape(size, size, *steps.shape),
            design.values.reshape(len(design.values), *states.shape[1:]),
            *design[1:5],
            steps,
            weights,
            self.record.discrete,
            found,
        )
        found[..., -1] = fit.residuals[block]
        rows = found.reshape(len(found), -1, found.shape[-1])
        # The derivatives of a path that is lost mean nothing, and may not even be finite.
        ends = found[:, -1, :, :size].reshape(len(found), -1)
        rows[~(abs(ends * np.tile(nudges, size)) < 1e12).all(1), :, :-1] = 0
        return rows

    def _at_nodes(self, drive: Array) -> Array:
        """The controls (control, stretch, node). The trapezoidal rule needs the mean of a jump."""
        after = np.concatenate([drive[..., 0], drive[:, :, -1:, 2]], 2)
        before = np.concatenate([drive[:, :, :1, 0], drive[..., 2]], 2)
        return after if self.record.discrete else np.asarray((before + after) / 2)

    @property
    def _spreads(self) -> Array:
        return self.record.spreads[: self.record.size]

    @property
    def _box(self) -> Array:
        return self.record.box[:, : self.record.size]

    @cached_property
    def _drive(self) -> Array:
        if not (controls := self.record.controls):
            return np.zeros((0, *self._steps.shape, 3))
        return controls.stages(self._samples[:, :-1], self.substeps)

    @cached_property
    def _within(self) -> Array:
        sizes = np.diff(self.cuts)
        return np.asarray(np.arange(max(2, sizes.max())) < sizes[:, None])

    @cached_property
    def _samples(self) -> Array:
        """The indices in the record. A short stretch repeats its last sample, without weight."""
        return np.asarray(np.cumsum(self._within).reshape(self._within.shape) - 1)

    @cached_property
    def _steps(self) -> Array:
        return np.repeat(
            np.diff(self.record.times[self._samples]) / self.substeps, self.substeps, 1
        )

    @cached_property
    def _values(self) -> Array:
        return np.asarray(np.nan_to_num(self.record.values)[self._samples, : self.record.size])

    @cached_property
    def _weights(self) -> Array:
        weights = self.record.measured / np.sqrt(self.variances)
        return np.asarray(weights[self._samples, : self.record.size] * self._within[..., None])


def _better_of(first: Fit, second: Fit) -> Fit:
    """Each stretch from the fit in which it misses less."""
    better = np.square(second.residuals).sum((1, 2)) < np.square(first.residuals).sum((1, 2))
    states = np.where(better[:, None], second.states, first.states)
    residuals = np.where(better[:, None, None], second.residuals, first.residuals)
    return replace(first, states=states, residuals=residuals)
