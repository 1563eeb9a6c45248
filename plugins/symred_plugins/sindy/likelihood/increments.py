"""The weak form at any times: over a window, the change of a variable is the integral of its rate.

It is linear in the coefficients and takes each equation alone, so it needs no start and cannot
diverge. Noise in the states biases it, so it only proposes laws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.laws.law import Law
from symred_plugins.sindy.laws.program import Design, Program
from symred_plugins.sindy.likelihood.fit import Fit, Likelihood, Linearised, Misfit, solved
from symred_plugins.sindy.measurements.noise import differences
from symred_plugins.sindy.measurements.record import Record

MOST_WINDOWS = 600
PATIENCE = 60
EXACT = 150
"""The integrals err by some ten times the precision of the samples, and this is the square."""
NODES = 8
"""Samples on which the integral over one step rests, if they are clean."""


@dataclass(frozen=True, eq=False)
class Increments(Likelihood):
    """targets ≈ integrals @ f(states), in the chosen `equations`."""

    record: Record
    states: Array
    """(variable, sample)"""
    integrals: Any
    """A sparse matrix (window, sample)."""
    targets: Array
    """(variable, window), as are the `weights`."""
    weights: Array
    misfit: Misfit
    equations: Sequence[int] = ()

    @classmethod
    def of(cls, record: Record, width: int, nodes: int = NODES) -> Self:
        """With windows of `width` steps under a smooth bump, which the ends of a run cut short."""
        from scipy.sparse import csr_array

        if not record.discrete:
            record = record.only(np.isfinite(record.values).sum(1) > 0, record.runs)
        values = record.filled
        steps = np.flatnonzero(np.diff(record.runs) == 0)
        if record.discrete:
            complete = np.isnan(record.values).sum(1) == 0
            steps = steps[complete[steps] & complete[steps + 1]]
            samples, shares, changes = steps[:, None], np.ones((len(steps), 1)), values[steps + 1]
        else:
            samples, shares = _quadrature(record, steps, nodes)
            changes = values[steps + 1] - values[steps]
        rows = np.repeat(np.arange(len(steps)), samples.shape[1])
        integrals = csr_array((shares.ravel(), (rows, samples.ravel())), (len(steps), len(record)))

        stride = max(1, width // 4, len(steps) // MOST_WINDOWS)
        middles, offsets = np.arange(0, len(steps), stride), np.arange(width) - width // 2
        members = middles[:, None] + offsets
        inside = np.clip(members, 0, len(steps) - 1)
        own = (members == inside) & (
            record.runs[steps[inside]] == record.runs[steps[middles], None]
        )
        bumps = np.hanning(width + 2)[1:-1] * own
        rows = np.repeat(np.arange(len(middles)), width)
        windows = csr_array((bumps.ravel(), (rows, inside.ravel())), (len(middles), len(steps)))

        # High differences show both the noise, and where a variable is too fast for its samples.
        rough = np.square(_filled(differences(record.times, record.values, record.runs)))[steps]
        typical = np.maximum(np.median(rough, 0), (record.precision * record.ranges / 30) ** 2)
        local = (windows @ rough) / bumps.sum(1)[:, None]
        edges = np.square(np.diff(bumps, prepend=0, append=0)).sum(1)[:, None]
        variances = edges * (4 * typical + local * (not record.discrete))
        misfit = Misfit(0.0, 1.0, min(PATIENCE, max(10, 2 * len(steps) / width)))
        targets = (windows @ changes).T
        return cls(
            record, record.guess.T.copy(), windows @ integrals, targets, variances.T**-0.5, misfit
        )

    @classmethod
    def of_rates(cls, record: Record, states: Array, shares: Array, rates: Array) -> Self:
        """For `rates` (window, equation), each the mean under `shares` over a window of `states`
        (window, time, variable)."""
        from scipy.sparse import eye_array, kron

        integrals = kron(eye_array(len(states)), shares[None], "csr")
        flat = (states - record.centre).reshape(-1, states.shape[2]).T.copy()
        sizes = np.sqrt(np.square(rates).mean(0)) + 1e-100
        weights = np.broadcast_to(1 / sizes[:, None], rates.T.shape)
        return cls(record, flat, integrals, rates.T, weights, Misfit(0.0, 1.0, PATIENCE))

    def only(self, equations: Sequence[int]) -> Self:
        """The same for some of the equations."""
        signal = np.square(self.targets * self.weights)[list(equations)].sum()
        unit = self.record.precision**2 * signal / self.misfit.patience + 1e-200
        gross = signal / len(equations) / (10 * self.misfit.patience) + 1e-200
        misfit = replace(self.misfit, unit=unit, gross=gross)
        return replace(self, equations=list(equations), misfit=misfit)

    def evaluate(self, law: Law, like: Fit | None = None) -> Fit:
        return self._solved(law, self.program(law), law.parameters)

    def moved(self, fit: Fit, change: Array, form: Linearised) -> Fit:
        return self._solved(fit.law, fit.program, fit.parameters + change)

    def refined(self, fit: Fit, bar: float = np.inf) -> Fit:
        if fit.law.factors:
            return super().refined(fit, bar)
        return replace(fit, law=fit.law.with_parameters(fit.parameters))

    def linearise(self, fit: Fit, candidates: Program | None = None) -> Linearised:
        parameters = None if candidates else fit.parameters
        design = (candidates or fit.program).design(parameters, self.states)
        rows = np.c_[self.columns(design), fit.residuals]
        return Linearised.of(rows.T @ rows, np.zeros(0))

    def calibrated(self, fit: Fit) -> tuple[Self, Fit]:
        return self, fit

    def is_noise(self, fit: Fit) -> bool:
        # Overlapping windows hide whether a residual is white, so only a tiny one counts.
        return fit.chi2 < EXACT * self.misfit.unit * self.misfit.patience

    def columns(self, design: Design) -> Array:
        """The weighted matrix (equation and window, column) of the regression."""
        integrated, blocks = self.integrals @ design.values.T, []
        for equation in self.equations:
            own = design.equations == equation
            block = np.zeros((design.width, len(integrated)))
            parts = integrated.T[design.rows[own]] * design.factors[own, None]
            if len(np.unique(design.columns[own])) == len(parts):
                block[design.columns[own]] = parts
            else:
                np.add.at(block, design.columns[own], parts)
            blocks.append((block * self.weights[equation]).T)
        return np.concatenate(blocks)

    @property
    def weighted_targets(self) -> Array:
        return np.asarray((self.targets * self.weights)[self.equations].ravel())

    def _solved(self, law: Law, program: Program, parameters: Array) -> Fit:
        """With the best weights for these constants (Golub and Pereyra 1973)."""
        values = program.values(parameters[program.count :], self.states)
        entries = program.terms, program.equations, program.atoms, program.factors
        matrix = self.columns(Design(values, *entries, program.count + 1))
        columns, targets = matrix[:, :-1], self.weighted_targets - matrix[:, -1]
        lengths = np.linalg.norm(columns, axis=0) + 1e-150
        columns = columns / lengths
        gram = columns.T @ columns
        weights = solved(gram, targets @ columns)
        weights += solved(gram, (targets - columns @ weights) @ columns)
        parameters = np.concatenate([weights / lengths, parameters[program.count :]])
        return Fit(law, program, parameters, self.states, targets - columns @ weights)


def _quadrature(record: Record, steps: Array, nodes: int) -> tuple[Array, Array]:
    """For each step, the nearest samples of its run and their weights in the integral over it."""
    run = np.searchsorted(record.bounds, steps, "right") - 1
    first, stop = record.bounds[run], record.bounds[run + 1]
    counts = np.minimum(nodes, stop - first)
    samples, shares = np.repeat(steps[:, None], nodes, 1), np.zeros((len(steps), nodes))
    for count in np.unique(counts):
        own = np.flatnonzero(counts == count)
        low = np.clip(steps[own] + 1 - count // 2, first[own], stop[own] - count)
        samples[own, :count] = low[:, None] + np.arange(count)
        start, length = record.times[steps[own], None], np.diff(record.times)[steps[own], None]
        places = (record.times[samples[own, :count]] - start) / length
        # Even times have only a few patterns, so each is solved for once.
        keys = places @ np.sqrt(np.arange(2, count + 2))
        _, examples, pattern = np.unique(keys.round(8), return_index=True, return_inverse=True)
        powers = places[examples, None] ** np.arange(count)[:, None]
        moments = 1 / np.arange(1, count + 1)[:, None]
        shares[own, :count] = np.linalg.solve(powers, moments)[pattern, :, 0] * length
    return samples, shares


def _filled(values: Array) -> Array:
    """With each NaN replaced from its neighbours, or by zero if there are none."""
    indices = np.arange(len(values))
    columns = [(column, np.isfinite(column)) for column in values.T]
    return np.stack(
        [np.interp(indices, indices[s], c[s]) if s.any() else 0 * indices for c, s in columns], 1
    )
