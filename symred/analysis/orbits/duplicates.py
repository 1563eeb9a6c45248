"""Counting each orbit once, wherever it starts, whichever copy it is, and however it repeats."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from symred.analysis.orbits.recurrences import segments_for
from symred.analysis.orbits.shooting import ShootingGuesses, nearest_image, shift_directions
from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow

SAMPLES_A_SEGMENT = 16
"""Nearly one state for each step of the data, so that means over an orbit are accurate."""
PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
"""The numbers of repeats that are looked for. Their products are found in turn, so every number up
to 22 is covered; a guess is seldom longer than that many periods."""
INSTANT = 1e-6
"""The share of a period over which a velocity is taken by a finite difference."""
AT_REST = 10
"""A guess is steady if, but for a shift, it would travel less than this many tolerances in a
period. The factor is a margin for the error of that finite difference."""
SHARE_OF_MEAN, SHARE_OF_DATA = 0.1, 0.03
"""Norms are compared on the scale of their variation along the orbit, but on no less than these
shares of their mean and of the data's size. These are heuristics for steady states, whose norm does
not vary, and for states near the origin."""


@dataclass(frozen=True)
class ClosedOrbit:
    """One guess that has converged, with evenly timed states along it."""

    guess: ShootingGuesses
    residual: float
    path: Tensor
    """The states (time, *state) through one period."""
    invariants: tuple[float, ...]
    """The period, and the mean and the deviation of the norm, which all copies share."""
    multipliers: Tensor | None = None
    """The Floquet multipliers, once they are known."""

    def coincides_with(self, other: ClosedOrbit, within: float, size: float) -> bool:
        """Whether the invariants agree to the share `within`. `size` is that of the data."""
        period, mean, deviation = self.invariants
        scales = (period, *[max(deviation, SHARE_OF_MEAN * mean, SHARE_OF_DATA * size)] * 2)
        return all(
            math.isclose(own, theirs, abs_tol=within * scale + 1e-9)
            for own, theirs, scale in zip(self.invariants, other.invariants, scales, strict=True)
        )


@dataclass
class DuplicateFilter:
    """The distinct prime orbits among the converged guesses that it has been shown.

    An orbit is prime if it is not a shorter one run through several times.
    """

    flow: Flow
    symmetry: SymmetryGroup
    dt: float
    """The time step of the data."""
    size: float
    """How far states usually are from their mean."""
    within: float
    """Orbits that differ by less than this share count as one."""
    found: list[ClosedOrbit] = field(default_factory=list)

    def admit(self, guesses: ShootingGuesses, residuals: Tensor) -> list[ShootingGuesses]:
        """Keep the new prime orbits, and return guesses of the orbits that the others repeat."""
        shorter = prime_orbits(guesses, self.flow, self.symmetry, self.dt, self.within * self.size)
        prime = torch.tensor([guess is None for guess in shorter])
        if prime.any():
            for new in sampled(guesses[prime], residuals[prime], self.flow, self.symmetry):
                if not any(new.coincides_with(old, self.within, self.size) for old in self.found):
                    self.found.append(new)
        return [guess for guess in shorter if guess]


def sampled(
    guesses: ShootingGuesses, residuals: Tensor, flow: Flow, symmetry: SymmetryGroup
) -> list[ClosedOrbit]:
    """Each converged guess with its path and its invariants."""
    count = SAMPLES_A_SEGMENT * guesses.segments
    paths = guesses.at(flow, guesses.period[:, None] * torch.arange(count) / count)
    group, orbits = symmetry.finite, []
    for guess, residual, path in zip(guesses, residuals.tolist(), paths, strict=True):
        # An element need not keep the norm, but the mean over all of them is kept.
        norms = sum(group.act(g, path).flatten(1).norm(dim=1) for g in range(len(group)))
        deviation, mean = torch.std_mean(torch.as_tensor(norms) / len(group), correction=0)
        period = 0.0 if guess.steady else float(guess.period)
        orbits.append(ClosedOrbit(guess, residual, path, (period, float(mean), float(deviation))))
    return orbits


def prime_orbits(
    guesses: ShootingGuesses, flow: Flow, symmetry: SymmetryGroup, dt: float, within: float
) -> list[ShootingGuesses | None]:
    """For each converged guess, the steady state or the shorter orbit that it repeats, or None.

    States that are nearer than the distance `within` count as equal.
    """
    fractions = torch.tensor([0, INSTANT, *(1 / prime for prime in PRIMES)], dtype=torch.float64)
    first, soon, *later = guesses.at(flow, guesses.period[:, None] * fractions).unbind(1)
    along = shift_directions(symmetry, first, torch.eye(len(symmetry.shifts)).double()[None]).mT
    travel = (soon - first).flatten(1)[..., None] / INSTANT
    drift = along.pinverse() @ travel
    resting = (travel - along @ drift).norm(dim=(1, 2)) < AT_REST * within
    images = [nearest_image(symmetry, first, states) for states in later]

    def shorter(row: int, guess: ShootingGuesses) -> ShootingGuesses | None:
        if guess.steady:
            return None
        if resting[row]:
            period, shift = guess.period / guess.segments, drift[row].T / guess.segments
            identity = 0 * guess.element
            return ShootingGuesses.of(guess.nodes[:, :1], period, identity, shift, steady=True)
        for prime, (elements, shifts, distances) in zip(PRIMES, images, strict=True):
            if distances[row] < within:
                period, count = guess.period / prime, segments_for(float(guess.period) / prime / dt)
                nodes = guess.at(flow, period[:, None] * torch.arange(count) / count)
                return ShootingGuesses.of(nodes, period, elements[row, None], shifts[row, None])
        return None

    return [shorter(row, guess) for row, guess in enumerate(guesses)]
