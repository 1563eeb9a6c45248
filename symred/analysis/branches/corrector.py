"""Newton's method on the shooting equations, with the parameter as one more unknown.

One more equation holds the step in a plane across the branch, so that folds are ordinary points
(Keller 1977). The equations are solved exactly in the least damped directions, and by the flow's
own contraction in the others (Lust et al. 1998). Those directions change slowly along a branch, so
each point inherits them and improves them by subspace iteration. Unlike a Krylov space, they hold
the disturbances that break a solution's symmetry, and both of a double multiplier.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.analysis.branches.point import PERIOD_WEIGHT, SHIFT_WEIGHT, Place, Point
from symred.analysis.orbits.linearisation import Linearisation
from symred.analysis.orbits.newton import NUDGE, parameter_columns
from symred.analysis.orbits.search import EXACT

CLOSED = 1e-11
"""The relative residual that is aimed at. Where corrections stall, a looser one is accepted."""
LINEARISATIONS, CORRECTIONS, USEFUL = 3, 10, 0.5
"""A linearisation serves as long as each correction leaves at most half of the residual. If a few
do not suffice, a shorter step along the branch is cheaper."""
LONGEST_CORRECTION = 0.3
"""A longer one leads to another branch, if anywhere."""
WELL_DAMPED, MORE_DIRECTIONS, MOST_DIRECTIONS = 0.05, 8, 64
"""Directions are added until the last shrinks to this share over a segment. That share is about
what a correction leaves of the error in all the others."""
WARM_UP = 3
"""Subspace iterations after new directions are drawn."""
AT_REST = 1e-4
"""Time or a shift that moves a solution by less than this share leaves it alone."""
SINGULAR = 1e-9
"""Singular values under this share of the largest are the rounding of finite differences."""


@dataclass(frozen=True)
class LinearisedPlace:
    """The shooting equations at one place, linearised in the coordinates of `Place.vector`."""

    place: Place
    linear: Linearisation
    residuals: Tensor

    @classmethod
    def of(cls, place: Place, bases: Tensor) -> Self:
        """In these `bases` (node, direction, size), by forward differences in one batch."""
        family, guess, count = place.family, place.guess, bases.shape[1]
        nudges = pad(NUDGE * family.size * bases, (0, 0, 1, 0)).transpose(0, 1)
        batch = guess[torch.zeros(count + 1, dtype=torch.long)]
        ends = place.arrivals(replace(batch, nodes=batch.nodes + nudges.reshape_as(batch.nodes)))
        base = ends[:1]
        images = (ends[1:] - base).transpose(0, 1) / (NUDGE * family.size)
        flow = family.flow_at(place.value)
        columns = parameter_columns(guess, base, flow, family.symmetry, family.phase_action)
        columns[:, :, 0] *= guess.period / PERIOD_WEIGHT
        columns[:, :, 1:] /= SHIFT_WEIGHT
        further = Place(family, guess, place.value + NUDGE * family.span)
        columns = torch.cat([columns, (further.arrivals() - base)[:, :, None] / NUDGE], 2)
        parts = bases[None], images[None], columns / place.unit
        linear = Linearisation(*(part.nan_to_num(0, 0, 0) for part in parts))
        return cls(place, linear, (base - guess.nodes.flatten(2)) / place.unit)

    @classmethod
    def afresh(cls, place: Place, bases: Tensor | None = None) -> Self:
        """With as many directions as it takes, beyond those of any `bases`."""
        segments, size = place.guess.segments, place.guess.nodes[0, 0].numel()
        if place.family.few_variables:
            return cls.of(place, torch.eye(size, dtype=torch.float64).expand(segments, -1, -1))
        bases = torch.zeros(segments, 0, size, dtype=torch.float64) if bases is None else bases
        seeded = torch.Generator().manual_seed(bases.shape[1])
        drawn = torch.randn(segments, MORE_DIRECTIONS, size, generator=seeded, dtype=torch.float64)
        linearised = cls.of(place, _orthonormal(torch.cat([bases, drawn], 1)[:, :size]))
        for _ in range(WARM_UP):
            linearised = cls.of(place, linearised.better_bases)
        return linearised.enlarged()

    def enlarged(self) -> Self:
        """Itself, or with more directions if the last is not well damped."""
        _, segments, count, size = self.linear.bases.shape
        if count >= min(size, MOST_DIRECTIONS):
            return self
        shrinking = torch.linalg.qr(self.linear.images[0].mT, "r")[1][:, -1, -1].abs()
        if shrinking.prod() <= WELL_DAMPED**segments:
            return self
        return self.afresh(self.place, self.better_bases)

    @property
    def better_bases(self) -> Tensor:
        """The bases after one subspace iteration."""
        if self.place.family.few_variables:
            return self.linear.bases[0]
        return _orthonormal(self.linear.images[0])

    def bordered(self, normal: Tensor) -> Tensor:
        """The square matrix of the equations, the phase conditions and the plane of this normal.

        The phase conditions forbid a step along the orbit or its shifts. Where one of those does
        not move the solution, as time does not an equilibrium, its period or shift is held instead.
        """
        moves, moving, parameters = self._neutral
        phases = torch.cat([moves.T * moving[:, None], parameters * ~moving[:, None]], 1)
        nodes, rest = normal.tensor_split([self.residuals.numel()])
        plane = torch.cat([self.linear.projected(nodes.view_as(self.residuals))[0], rest])
        return torch.cat([self.linear.matrix[0], pad(phases, (0, 1)), plane[None]])

    def lifted(self, step: Tensor, residuals: Tensor | None = None) -> Tensor:
        """The change of `Place.vector` for a step in the unknowns of `bordered`."""
        residuals = torch.zeros_like(self.residuals) if residuals is None else residuals
        return torch.cat([part.flatten() for part in self.linear.completed(step[None], residuals)])

    def point(self, heading: Tensor) -> Point:
        """The place as a solution, whose tangent points the way of `heading`."""
        place, matrix = self.place, self.linear.matrix[0]
        tangent = self.lifted(torch.linalg.pinv(self.bordered(heading), rtol=SINGULAR)[:, -1])
        moves, moving, _ = self._neutral
        moves, rows = moves[:, moving], len(matrix)
        phases = pad(-moves.T, (0, moves.shape[1]))
        fixed = torch.cat([torch.cat([-matrix[:, :rows], moves], 1), phases])
        time, shifts = self.linear.parameter_columns[0, 0, :-1].tensor_split([1])
        across = time - time @ torch.linalg.pinv(shifts, atol=AT_REST) @ shifts
        return Point(
            place.family,
            place.guess,
            place.value,
            tangent=tangent / tangent.norm(),
            bases=self.better_bases,
            multipliers=self._multipliers(),
            travel=float(across.norm()) * PERIOD_WEIGHT * place.guess.segments**1.5,
            orientation=float(torch.linalg.slogdet(fixed)[0]),
        )

    def _multipliers(self) -> Tensor:
        """Those of disturbances across the orbit and its shifts, largest first."""
        neutral = self.linear.bases[0, 0] @ self.linear.parameter_columns[0, 0, :-1].T
        across = torch.linalg.svd(neutral)[0][:, int(self._neutral[1].sum()) :]
        values: Tensor = torch.linalg.eigvals(across.T @ self.linear.monodromy[0] @ across)
        return values[values.abs().argsort(descending=True)]

    @cached_property
    def _neutral(self) -> tuple[Tensor, Tensor, Tensor]:
        """The singular vectors of the columns of period and shifts, and which of them count."""
        matrix = self.linear.matrix[0]
        columns = matrix[:, len(matrix) : -1]
        moves, sizes, parameters = torch.linalg.svd(columns, full_matrices=False)
        return moves, sizes > AT_REST, parameters


def corrected(predicted: Place, normal: Tensor, bases: Tensor, heading: Tensor) -> Point | None:
    """The solution in the plane through `predicted` with this unit `normal`, if one is near."""
    best, start, least = predicted, predicted.vector, torch.inf
    accepted = max(EXACT, predicted.family.roughness)
    for _ in range(LINEARISATIONS):
        linearised = LinearisedPlace.of(place := best, bases)
        bases, residuals = linearised.better_bases, linearised.residuals
        if not (miss := float(residuals.norm())) > CLOSED:
            least = miss
            break
        inverse = torch.linalg.pinv(linearised.bordered(normal), rtol=SINGULAR)
        for correction in range(CORRECTIONS):
            known = linearised.linear.projected(residuals)[0]
            known = pad(known, (0, len(inverse) - len(known)))
            known[-1] = normal @ (place.vector - start)
            vector = place.vector + linearised.lifted(-inverse @ known, residuals)
            if not (vector - start).norm() < LONGEST_CORRECTION:
                break
            place = place.moved_to(vector)
            residuals = (place.arrivals() - place.guess.nodes.flatten(2)) / place.unit
            before, miss = miss, float(residuals.norm())
            best, least = (place, miss) if miss < least else (best, least)
            # The first correction of the damped directions disturbs the others once more.
            if not miss > CLOSED or (correction and miss > USEFUL * before):
                break
        if best is predicted or least <= max(EXACT, accepted / 10):
            break
    return LinearisedPlace.of(best, bases).enlarged().point(heading) if least <= accepted else None


def _orthonormal(vectors: Tensor) -> Tensor:
    return torch.as_tensor(torch.linalg.qr(vectors.mT)[0].mT)
