"""From snapshots of fields to their equations, with the reasons to doubt those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from symred.data.controls import ControlSpace
from symred.data.grid import Aliasing, Grid
from symred.data.trajectories import Trajectories, spread
from symred.numerics.compiled import Array
from symred.numerics.field_equations import FieldEquations, Term
from symred_plugins.sindy.choice.subsets import Subset
from symred_plugins.sindy.fields.polishing import polished
from symred_plugins.sindy.fields.record import FAR_FROM_ZERO, Record
from symred_plugins.sindy.fields.regression import Regression, rivals_of
from symred_plugins.sindy.fields.stepping import MOST_SUBSTEPS, Integrator
from symred_plugins.sindy.fields.symmetry import Symmetries, commuting_projector
from symred_plugins.sindy.fields.terms import Atom, differential_atoms, lattice_atoms
from symred_plugins.sindy.fields.unseen import unseen_in_steps
from symred_plugins.sindy.fields.weak_form import WeakForm

RESOLVED, ROUGH = 1e-10, 1e-3
"""Shares of the variance beyond the 2/3 rule. Under the first, those modes are left out. Over the
second, the fields vary from point to point, and a lattice is tried first."""
BEYOND_NOISE = 1.6
"""A residual of up to this many times the noise's mean square is only noise."""
MOST_NOISE = 0.5
"""If noise is a larger share of the rates' mean square, any equation would fit."""
PINNED = 0.05
"""The largest relative standard error: two of these make a coefficient 10% off."""
STEP_ERROR = 3e-6
"""Of one step's change. Over a hundred steps of chaos, that stays near 1e-4 of the state."""
CHEAP_STEPS = 3e-8, 4
"""Clean data gets the error of its own rounding, as far as four steps reach."""
DEGREE, HIGHEST = 3, 6
NEARLY = 0.2
"""Equations that may miss this share of the rates still say something about a symmetry."""
CARRIED = {True: 0.85, False: 0.99}
"""A missing term is sought in the strongest modes, with this share of the rates, since the rest add
mostly noise. If the residual is more than noise, it is sought in nearly all."""
STARTS = 8
MOST_RIVALS = 3


@dataclass(frozen=True)
class Found:
    """Equations, with what it takes to integrate them."""

    equations: FieldEquations
    grid: Grid
    substeps: int
    starts: Tensor
    """A few states of the data, without the modes that hold only noise."""


def discover(
    data: Trajectories,
    rng: np.random.Generator,
    symmetries: Symmetries | None = None,
    degree: int = DEGREE,
    highest: int = HIGHEST,
    lattice: bool | None = None,
    exact_only: bool = False,
    space: ControlSpace | None = None,
) -> Found | None:
    """The sparse equations of the fields, which commute with the `symmetries`.

    They are differential, or those of a `lattice`; by default, whichever fit better. With
    `exact_only`, the result is None unless they are identified. The parameters of a `space` may
    scale each term.
    """
    record = Record.of(data, Grid.of(data.layout, "pde"), space=space)
    best = _best_attempt(record, rng, symmetries or Symmetries(), degree, highest, lattice)
    if exact_only and not best.leaves_only_noise:
        return None
    found = best.found()
    return found if found.equations.identified or not exact_only else None


def sketch(data: Trajectories, rng: np.random.Generator) -> Found | None:
    """Equations that miss little of the rates, even if more than noise, with their rivals. They
    are not fitted to be integrated. A law may be sparse only about the fields' means."""
    records = (Record.of(data, Grid(data.layout), far) for far in (FAR_FROM_ZERO, 0.5))
    for record in {tuple(record.centres): record for record in records}.values():
        is_rough = record.beyond_two_thirds > ROUGH
        best = _best_attempt(record, rng, Symmetries(), DEGREE, HIGHEST, is_rough)
        if best.unseen <= NEARLY**2:
            return best.sketch()
    return None


def _best_attempt(
    record: Record,
    rng: np.random.Generator,
    symmetries: Symmetries,
    degree: int,
    highest: int,
    lattice: bool | None,
) -> "_Attempt":
    beyond, attempts = record.beyond_two_thirds, []
    for on_lattice in [beyond > ROUGH, beyond <= ROUGH] if lattice is None else [lattice]:
        smooth: Aliasing = "truncated" if beyond < RESOLVED else "padded"
        grid = Grid(record.grid.layout, "lattice" if on_lattice else smooth)
        atoms = (
            lattice_atoms(grid, degree) if on_lattice else differential_atoms(grid, degree, highest)
        )
        attempts.append(_Attempt(record.on(grid), atoms, symmetries, rng))
        # A lattice can only imitate the derivatives of a smooth field.
        if attempts[-1].leaves_only_noise or beyond < RESOLVED:
            break
    return min(attempts, key=lambda attempt: (not attempt.leaves_only_noise, attempt.residual))


@dataclass(frozen=True)
class _Attempt:
    """One family of atoms on one record. For complex fields, i times an atom is one more."""

    record: Record
    atoms: list[Atom]
    symmetries: Symmetries
    rng: np.random.Generator

    def found(self) -> Found:
        record, equations = self.record, self._equations(self._best)
        modes = self._starts
        noise = max(share for _, share in self._shares) * (record.tolerated == 1)
        tolerance = max(STEP_ERROR, 1e-3 * math.sqrt(noise), 0.01 * math.sqrt(self.residual))
        doubts, rivals = self._doubts()
        ends = dict.fromkeys(tuple(end.tolist()) for end in record.parameters.aminmax(dim=0))
        integrators = [Integrator(equations.at(values), record.grid) for values in ends]
        substeps = max(own.substeps_for(modes, record.dt, tolerance) for own in integrators)
        if substeps > MOST_SUBSTEPS / 1.5:
            doubts.append("They cannot be integrated from the data's own states.")
            substeps = 1
        elif record.tolerated > 1 and self.residual < 0.01:
            cheap = (own.substeps_for(modes, record.dt, *CHEAP_STEPS) for own in integrators)
            substeps = max(substeps, *cheap)
            if not record.space:
                equations = polished(equations, self._directions(), record, substeps)
        equations = equations.replace(
            residual=self.residual, unseen=self.unseen, doubts=doubts, rivals=rivals
        )
        starts = integrators[0].semilinear.to_grid(modes)
        return Found(equations.without_unused(), record.grid, substeps, starts)

    def sketch(self) -> Found:
        doubts = ["They may leave more than noise."]
        equations = self._equations(self._best).without_unused()
        integrator = Integrator(equations, self.record.grid)
        unseen = min(self.unseen, unseen_in_steps(integrator, self.record, self.rng))
        equations = equations.replace(unseen=unseen, doubts=doubts, rivals=self._rivals())
        return Found(equations, self.record.grid, 1, integrator.semilinear.to_grid(self._starts))

    @property
    def unseen(self) -> float:
        fits = zip(self._regressions, self._best, strict=True)
        return max(r.unseen(best, CARRIED[self.leaves_only_noise]) for r, best in fits)

    @property
    def residual(self) -> float:
        return max(max(0.0, missed - noise) for missed, noise in self._shares)

    @property
    def leaves_only_noise(self) -> bool:
        return all(
            missed <= BEYOND_NOISE * noise and noise <= MOST_NOISE for missed, noise in self._shares
        )

    def _doubts(self) -> tuple[list[str], list[FieldEquations]]:
        if not self.leaves_only_noise:
            if max(noise for _, noise in self._shares) > MOST_NOISE:
                return ["The snapshots are too noisy, or too far apart in time, to show a law."], []
            return ["They leave more than noise, so they are not the law of these fields."], []
        fits = zip(self.record.grid.names, self._regressions, self._best, strict=True)
        doubts = [
            f"The data does not pin down every coefficient of {name}."
            for name, regression, best in fits
            if (regression.relative_errors(best) > PINNED).any()
        ]
        rivals = self._rivals()
        doubts += ["Other equations of like size fit the data as well."] * bool(rivals)
        return doubts, rivals

    def _rivals(self) -> list[FieldEquations]:
        rivals = []
        for field, (regression, best) in enumerate(zip(self._regressions, self._best, strict=True)):
            spans = [
                frozenset(np.flatnonzero(column).tolist()) for column in self._weights[field].T
            ]
            for rival in rivals_of(regression, best, spans)[:MOST_RIVALS]:
                subsets = [*self._best[:field], rival, *self._best[field + 1 :]]
                rivals.append(self._equations(subsets).without_unused())
        return rivals[:MOST_RIVALS]

    @property
    def _starts(self) -> Tensor:
        record = self.record
        return record.modes[spread(len(record.modes), STARTS), 0] * record.is_signal

    def _equations(self, subsets: Sequence[Subset]) -> FieldEquations:
        grid, rows, pairs = (
            self.record.grid,
            self._weak_form.rows,
            list(zip(self._regressions, subsets, strict=True)),
        )
        parts = [w @ r.solve(subset) for w, (r, subset) in zip(self._weights, pairs, strict=True)]
        scales = self.record.scales
        flat = np.stack([part.reshape(-1, self._parts) for part in parts], 1).reshape(
            len(scales), -1
        )
        forcing = torch.zeros(len(rows), len(pairs), dtype=torch.complex128)
        for field, (regression, subset) in enumerate(pairs):
            forcing[self._weak_form.clear[field], field] = regression.forcing(subset)
        forcing, waves = self._symmetric(forcing), grid.wavenumbers[rows]
        if not grid.layout.complex:  # A mode of a real field stands for its conjugate too.
            forcing = forcing * (
                1 + (2 * grid.numbers[rows] % torch.tensor(grid.sizes)).any(1, True)
            )
        amplitudes = torch.view_as_real(forcing * torch.exp(-1j * (waves @ grid.origin))[:, None])
        return FieldEquations(
            names=grid.names,
            axes=[axis.name for axis in grid.axes],
            complex=grid.layout.complex,
            centres=self.record.centres,
            terms=self._terms * len(scales),
            coefficients=torch.cat([*map(self._shaped, flat)]),
            parameters=self.record.space.names,
            scales=[scale for scale in scales for _ in self._terms if self.record.space],
            waves=waves,
            amplitudes=amplitudes * (amplitudes.abs() > 1e-6 * amplitudes.abs().amax(2, True)),
        )

    def _symmetric(self, forcing: Tensor) -> Tensor:
        """The part of a forcing (row, field) that the symmetry keeps."""
        grid, rows = self.record.grid, self._weak_form.rows
        modes = torch.zeros_like(self.record.modes[0, :1]).index_copy_(2, rows, forcing.T[None])
        # In this plane the transform takes the real part, where elsewhere it adds the conjugate.
        modes = modes * (1 + ((grid.numbers[:, -1] == 0) & (not grid.layout.complex)))
        kept = self.symmetries.invariant_part(grid.states(grid.values(modes)))
        found = grid.modes(grid.fields(kept))[0][:, rows].T
        return found * (found.abs() > 1e-6 * forcing.abs().max())

    def _shaped(self, flat: Array) -> Tensor:
        """Coefficients (term, field, 2) that commute with the symmetry, from flat ones."""
        flat = flat if self._projector is None else self._projector @ flat
        parts = torch.from_numpy(flat).view(len(self._terms), len(self.record.centres), -1)
        return torch.nn.functional.pad(parts, (0, 2 - parts.shape[2]))

    def _directions(self) -> list[Tensor]:
        """What each chosen atom adds to the coefficients."""
        found = []
        for field, (regression, best) in enumerate(zip(self._regressions, self._best, strict=True)):
            for atom in best:
                flat = np.zeros((len(self._terms), len(self._best), self._parts))
                own = self._weights[field][:, atom] * regression.solve(best)[atom]
                flat[:, field] = own.reshape(len(self._terms), -1)
                found.append(self._shaped(flat.ravel()))
        return found

    @cached_property
    def _shares(self) -> list[tuple[float, float]]:
        return [r.unexplained(best) for r, best in zip(self._regressions, self._best, strict=True)]

    @cached_property
    def _best(self) -> list[Subset]:
        return [regression.search()[0] for regression in self._regressions]

    @cached_property
    def _regressions(self) -> list[Regression]:
        form, count = self._weak_form, len(self._terms)
        may_be_forced = self.record.grid.numbers[form.rows].any(1)
        regressions = []
        for field, weights in enumerate(self._weights):
            parts = torch.from_numpy(weights).view(-1, self._parts, weights.shape[1])
            matrix = parts[:, 0] + 1j * parts[:, 1:].sum(1)
            clear, tolerated = form.clear[field], self.record.tolerated
            columns, noise = (
                torch.cat(
                    [self.record.scaled(own[..., :count]) @ matrix, own[..., count + field, None]],
                    2,
                )[:, clear]
                for own in (form.columns, form.noise)
            )
            regressions.append(Regression.of(columns, noise, tolerated, may_be_forced[clear]))
        return regressions

    @cached_property
    def _weights(self) -> list[Array]:
        """For each field, (scale, term and part; atom): each of its atoms under each scale."""
        return [np.kron(np.eye(len(self.record.scales)), weights) for weights in self._allowed]

    @cached_property
    def _allowed(self) -> list[Array]:
        """For each field, (term and part, atom): the atoms that its equation may hold."""
        places = {term: index for index, term in enumerate(self._terms)}
        weights: Array = np.zeros((len(places), len(self.atoms)))
        for column, atom in enumerate(self.atoms):
            weights[[places[term] for term in atom], column] = list(atom.values())
        weights, fields = np.kron(weights, np.eye(self._parts)), len(self.record.centres)
        if self._projector is None:
            return [weights] * fields
        blocks = self._projector.reshape(-1, len(places), fields, self._parts)
        found = []
        for field in range(fields):
            images = blocks[:, :, field].reshape(len(blocks), -1) @ weights
            own = images.reshape(len(places), fields, self._parts, -1)[:, field].reshape(
                weights.shape
            )
            largest = np.take_along_axis(own, abs(own).argmax(0)[None], 0)
            own = (own / np.where(largest, largest, 1))[:, abs(largest[0]) > 1e-6]
            own = np.where(abs(own) > 1e-9, own, 0)
            found.append(own[:, np.sort(np.unique(own.round(9), return_index=True, axis=1)[1])])
        return found

    @cached_property
    def _projector(self) -> Array | None:
        maps = self.symmetries.maps
        return commuting_projector(self.record, self._terms, maps) if maps else None

    @cached_property
    def _weak_form(self) -> WeakForm:
        return WeakForm.of(self.record, self._terms, self.rng)

    @cached_property
    def _terms(self) -> list[Term]:
        return list(dict.fromkeys(term for atom in self.atoms for term in atom))

    @property
    def _parts(self) -> int:
        return 1 + self.record.grid.layout.complex
