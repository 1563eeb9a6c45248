"""One solution on a branch, and the coordinates in which lengths along a branch are measured."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symred.analysis.branches.family import Family
from symred.analysis.orbits.duplicates import ClosedOrbit, sampled
from symred.analysis.orbits.shooting import ShootingGuesses

PERIOD_WEIGHT, SHIFT_WEIGHT = 0.3, 0.1
"""What the logarithm of the period and a radian of shift count, beside the states' size and the
parameter's range, which count 1. They decide only where the points of a branch fall."""
NEUTRAL = 1e-6
"""A multiplier this near the unit circle is on it, as far as finite differences can tell."""


@dataclass(frozen=True, eq=False)
class Place:
    """The unknowns of the shooting equations: one guess of an orbit, and the parameter's value."""

    family: Family
    guess: ShootingGuesses
    value: float

    @property
    def steady(self) -> bool:
        """Whether it closes after any time, as an equilibrium or a travelling wave does."""
        return bool(self.guess.steady)

    @property
    def unit(self) -> float:
        """The norm of a change of all nodes that has length 1."""
        return self.family.size * math.sqrt(self.guess.segments)

    @property
    def vector(self) -> Tensor:
        """The nodes, the period, the shifts and the value in one vector, scaled to count alike."""
        guess, value = self.guess, self.guess.period.new_tensor([self.value / self.family.span])
        parts = PERIOD_WEIGHT * guess.period.log(), SHIFT_WEIGHT * guess.shift[0], value
        return torch.cat([guess.nodes.flatten() / self.unit, *parts])

    def moved_to(self, vector: Tensor) -> Place:
        """The place with this `vector`."""
        guess, count = self.guess, self.guess.nodes.numel()
        moved = replace(
            guess,
            nodes=self.unit * vector[:count].view_as(guess.nodes),
            period=guess.period if self.steady else (vector[count, None] / PERIOD_WEIGHT).exp(),
            shift=vector[None, count + 1 : -1] / SHIFT_WEIGHT,
        )
        return Place(self.family, moved, float(vector[-1]) * self.family.span)

    def arrivals(self, guesses: ShootingGuesses | None = None) -> Tensor:
        """Those (guess, node, size) of its own guess, or of others at its value."""
        guesses = self.guess if guesses is None else guesses
        return guesses.arrivals(self.family.flow_at(self.value), self.family.symmetry).flatten(2)

    @cached_property
    def summary(self) -> tuple[ClosedOrbit, dict[str, Tensor]]:
        """The orbit without its path; and each observable's least and greatest value (copy, 2) on
        each symmetric copy of it."""
        family, group = self.family, self.family.symmetry.finite
        flow = family.flow_at(self.value)
        if self.steady:
            flow = replace(flow, march=lambda states: iter(lambda: states.__getitem__, None))
        (orbit,) = sampled(self.guess, torch.zeros(1), flow, family.symmetry)
        path = self.guess.nodes[0] if self.steady else orbit.path
        # One period shows only a part of an orbit that closes on a copy of its start.
        copies = group.table[:, group.powers(int(self.guess.element))]
        observed = [family.observables(group.act(g, path), self.value) for g in range(len(group))]
        ranges = {
            name: torch.stack([own[name] for own in observed])[copies].flatten(1).aminmax(dim=1)
            for name in observed[0]
        }
        ends = {name: torch.stack(list(pair), 1) for name, pair in ranges.items()}
        return replace(orbit, path=path[:1].clone()), ends


@dataclass(frozen=True, eq=False)
class Point(Place):
    """A place that solves the equations, with what their linearisation says there."""

    tangent: Tensor
    """The unit vector along the branch."""
    bases: Tensor
    """The least damped directions (node, direction, size) at each node."""
    multipliers: Tensor
    """The Floquet multipliers, largest first, without the neutral ones of time and the shifts."""
    travel: float
    """About how far the state moves in a period but for any shift, over the states' size."""
    orientation: float
    """The sign of the equations' determinant at a fixed value. It flips where a real multiplier
    passes 1."""

    @property
    def unstable(self) -> int:
        """The number of directions in which disturbances grow."""
        return int((self.multipliers.abs() > 1 + NEUTRAL).sum())

    @property
    def slope(self) -> float:
        """The parameter's part of the tangent. It changes sign where the branch turns back."""
        return float(self.tangent[-1])


def on_cubic(first: Point, second: Point, share: float) -> tuple[Place, Tensor]:
    """The place and the unit tangent at this share of the cubic that joins two points."""
    start, chord = first.vector, second.vector - first.vector
    early, late = (chord.norm() * point.tangent - chord for point in (first, second))
    rest = 1 - share
    vector = start + share * chord + share * rest * (rest * early - share * late)
    tangent = chord + rest * (1 - 3 * share) * early - share * (2 - 3 * share) * late
    return first.moved_to(vector), tangent / tangent.norm()
