"""The best equations from one family of terms, with the reasons to doubt them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.data.controls import ControlSpace, steady
from symred.data.grid import Grid
from symred.data.trajectories import spread
from symred.numerics.compiled import Array
from symred.numerics.field_equations import FieldEquations, Term
from symred_plugins.sindy.choice.subsets import Subset
from symred_plugins.sindy.fields.driving import Driven
from symred_plugins.sindy.fields.forcing import Forcing, symmetric_waves
from symred_plugins.sindy.fields.polishing import polished
from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.regression import OVERLAP, Regression, rivals_of
from symred_plugins.sindy.fields.stepping import MOST_SUBSTEPS, Integrator, substeps_for
from symred_plugins.sindy.fields.symmetry import Symmetries, commuting_projector
from symred_plugins.sindy.fields.terms import Atom
from symred_plugins.sindy.fields.unseen import unseen_in_steps
from symred_plugins.sindy.fields.weak_form import WeakForm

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
CARRIED = {True: 0.85, False: 0.99}
"""A missing term is sought in the strongest modes, with this share of the rates, since the rest add
mostly noise. If the residual is more than noise, it is sought in nearly all."""
CORRECTIONS, CORRECTION_ERROR = 2, 1e-4
"""The first equations are within a few percent, so a second correction leaves less than the error
of a solver. Each integrates the equations to this share of a step's change."""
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
    space: ControlSpace
    """That of the controls, with what each input does between samples."""


@dataclass(frozen=True)
class Attempt:
    """One family of atoms on one record. For complex fields, i times an atom is one more."""

    record: Record
    atoms: list[Atom]
    symmetries: Symmetries
    rng: np.random.Generator
    form: WeakForm | None = None
    """The weak form of these atoms, if it is known."""

    def corrected(self) -> Self:
        """Without the errors that inputs cause in the weak form, where those exceed the noise."""
        best, form = self, self._weak_form
        for _ in range(CORRECTIONS):
            if best.record.tolerated == 1 and best.leaves_only_noise:
                break
            driven = best._driven(best._equations(best._best))
            substeps = best._substeps(driven, CORRECTION_ERROR)
            if substeps > MOST_SUBSTEPS / 1.5:
                break
            other = replace(self, form=form.corrected(self.record, driven, substeps))
            vars(other)["_projector"] = self._projector
            if other.misfit >= best.misfit:
                break
            best, is_done = other, other._best == best._best
            if is_done:
                break
        return best

    def found(self) -> Found:
        record, equations = self.record, self._equations(self._best)
        driven, space = self._driven(equations), record.controls.space
        noise = max(share for _, share in self._shares) * (record.tolerated == 1)
        tolerance = max(STEP_ERROR, 1e-3 * math.sqrt(noise), 0.01 * math.sqrt(self.residual))
        doubts, rivals = self._doubts()
        substeps = self._substeps(driven, tolerance)
        if substeps > MOST_SUBSTEPS / 1.5:
            doubts.append("They cannot be integrated from the data's own states.")
            substeps = 1
        elif record.tolerated > 1 and self.residual < 0.01:
            substeps = max(substeps, self._substeps(driven, *CHEAP_STEPS))
            equations = polished(equations, self._directions(), record, substeps)
        equations = equations.replace(
            residual=self.residual, unseen=self.unseen, doubts=doubts, rivals=rivals
        )
        starts = Integrator(driven.equations, record.grid).semilinear.to_grid(self._starts)
        return Found(equations.without_unused(), record.grid, substeps, starts, space)

    def sketch(self) -> Found:
        doubts = ["They may leave more than noise."]
        equations = self._equations(self._best).without_unused()
        integrator = Integrator(equations, self.record.grid)
        unseen = min(self.unseen, unseen_in_steps(integrator, self.record, self.rng))
        equations = equations.replace(unseen=unseen, doubts=doubts, rivals=self._rivals())
        starts = integrator.semilinear.to_grid(self._starts)
        return Found(equations, self.record.grid, 1, starts, self.record.controls.space)

    @property
    def atoms_in_use(self) -> list[Atom]:
        """Those with a term that some equation holds, and the constant."""
        used = {(), *self._equations(self._best).without_unused().terms}
        return [atom for atom in self.atoms if used & set(atom)]

    @property
    def misfit(self) -> float:
        """-2 log likelihood, up to a constant, for a residual whose size is not known."""
        fits = zip(self._regressions, self._shares, strict=True)
        return sum(
            r.rows / OVERLAP * math.log(1e-12 + missed / noise) for r, (missed, noise) in fits
        )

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

    def _driven(self, equations: FieldEquations) -> Driven:
        return Driven(equations.without_unused(), self.record.grid, self.record.controls.space)

    def _substeps(self, driven: Driven, tolerance: float, most: int = MOST_SUBSTEPS) -> int:
        """For the controls that the starts had, and for the least and the largest of all."""
        record, modes = self.record, self._starts
        courses = [record.controls.courses[spread(len(record.modes), STARTS), 0]]
        for end in record.controls.values.aminmax(dim=0) if record.controls.space else ():
            courses.append(steady(end.expand(len(modes), -1)))
        return max(
            substeps_for(partial(driven.advance, modes, course, record.dt), modes, tolerance, most)
            for course in courses
        )

    def _equations(self, subsets: Sequence[Subset]) -> FieldEquations:
        record, form = self.record, self._weak_form
        grid, space, scales = record.grid, record.controls.space, record.controls.scales
        pairs = list(zip(self._regressions, subsets, strict=True))
        parts = [w @ r.solve(subset) for w, (r, subset) in zip(self._weights, pairs, strict=True)]
        forcing = torch.zeros(len(scales), len(pairs), len(form.rows), dtype=torch.complex128)
        for field, (regression, subset) in enumerate(pairs):
            forcing[:, field, form.clear[field]] = regression.amplitudes(subset).T
        amplitudes = symmetric_waves(forcing, form.rows, form.gains, record, self.symmetries)
        return FieldEquations(
            # The usual name of a field is also the usual one of an input.
            names=[name.swapcase() if name in space.names else name for name in grid.names],
            axes=[axis.name for axis in grid.axes],
            complex=grid.layout.complex,
            centres=record.centres,
            terms=self._terms * len(scales),
            coefficients=self._shaped(np.stack([p.reshape(-1, self._parts) for p in parts], 1)),
            parameters=list(space.parameters),
            inputs=list(space.inputs),
            scales=[scale for scale in scales for _ in self._terms if space],
            waves=grid.wavenumbers[form.rows].repeat(len(scales), 1),
            wave_scales=[scale for scale in scales for _ in form.rows if space],
            amplitudes=amplitudes.flatten(0, 1),
        )

    def _shaped(self, values: Array) -> Tensor:
        """Coefficients (scale and term, field, 2) that commute with the symmetry."""
        flat = values.ravel()
        if self._projector is not None:
            flat, summed = self._projector @ flat, abs(self._projector) @ abs(flat)
            flat[abs(flat) < 1e-9 * summed] = 0  # What cancels leaves only rounding.
        return pad(torch.from_numpy(flat).view(values.shape), (0, 2 - self._parts))

    def _directions(self) -> list[Tensor]:
        """What each chosen atom adds to the coefficients."""
        found = []
        for field, (regression, best) in enumerate(zip(self._regressions, self._best, strict=True)):
            for atom in best:
                own = self._weights[field][:, atom] * regression.solve(best)[atom]
                values = np.zeros((len(own) // self._parts, len(self._best), self._parts))
                values[:, field] = own.reshape(-1, self._parts)
                found.append(self._shaped(values))
        return found

    @cached_property
    def _shares(self) -> list[tuple[float, float]]:
        return [r.unexplained(best) for r, best in zip(self._regressions, self._best, strict=True)]

    @cached_property
    def _best(self) -> list[Subset]:
        return [regression.search()[0] for regression in self._regressions]

    @cached_property
    def _regressions(self) -> list[Regression]:
        form, fields = self._weak_form, len(self.record.centres)
        may_be_forced = self.record.grid.numbers[form.rows].any(1)
        regressions = []
        for field, weights in enumerate(self._weights):
            parts = torch.from_numpy(weights).view(-1, self._parts, weights.shape[1])
            matrix, clear = parts[:, 0] + 1j * parts[:, 1:].sum(1), form.clear[field]
            columns, noise = (
                torch.cat(
                    [form.scaled(own, len(self._terms)) @ matrix, own[..., [field - fields]]], 2
                )
                for own in (form.columns[:, clear], form.noise[:, clear])
            )
            forcing = Forcing.open(form.gains, may_be_forced[clear])
            regressions.append(Regression.of(columns, noise, self.record.tolerated, forcing))
        return regressions

    @cached_property
    def _weights(self) -> list[Array]:
        """For each field, (scale, term and part; atom): the atoms that its equation may hold."""
        places = {term: index for index, term in enumerate(self._terms)}
        weights: Array = np.zeros((len(places), len(self.atoms)))
        for column, atom in enumerate(self.atoms):
            weights[[places[term] for term in atom], column] = list(atom.values())
        weights = np.kron(np.eye(len(self.record.controls.scales)), weights)
        count, fields = len(weights), len(self.record.centres)
        weights = np.kron(weights, np.eye(self._parts))
        if self._projector is None:
            return [weights] * fields
        blocks = self._projector.reshape(-1, count, fields, self._parts)
        found = []
        for field in range(fields):
            images = blocks[:, :, field].reshape(len(blocks), -1) @ weights
            own = images.reshape(count, fields, self._parts, -1)[:, field].reshape(weights.shape)
            largest = np.take_along_axis(own, abs(own).argmax(0)[None], 0)
            own = (own / np.where(largest, largest, 1))[:, abs(largest[0]) > 1e-6]
            own = np.where(abs(own) > 1e-9, own, 0)
            found.append(own[:, np.sort(np.unique(own.round(9), return_index=True, axis=1)[1])])
        return found

    @cached_property
    def _projector(self) -> Array | None:
        generators = self.symmetries.generators
        return commuting_projector(self.record, self._terms, generators) if generators else None

    @cached_property
    def _weak_form(self) -> WeakForm:
        return self.form or WeakForm.of(self.record, self._terms, self.rng)

    @cached_property
    def _terms(self) -> list[Term]:
        return list(dict.fromkeys(term for atom in self.atoms for term in atom))

    @property
    def _parts(self) -> int:
        return 1 + self.record.grid.layout.complex
