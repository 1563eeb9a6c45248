"""First solutions at one value of the parameter, for branches to start from."""

from dataclasses import replace

import torch

from symred.analysis.branches.corrector import LinearisedPlace, corrected
from symred.analysis.branches.family import Family, bounded_runs
from symred.analysis.branches.point import Place, Point
from symred.analysis.branches.switching import remeshed
from symred.analysis.branches.tracing import along_parameter
from symred.analysis.orbits.closing import OrbitCloser
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.recurrences import STEPS_A_SEGMENT, Recurrences
from symred.analysis.orbits.search import IN_MODEL, SAME_IN_MODEL
from symred.analysis.orbits.shooting import ShootingGuesses
from symred.data.trajectories import Trajectories

TRANSIENT, STEPS, LONGEST = 200, 1000, 400
"""In steps of the data: what is dropped of each run, its whole length, and the longest period."""
PERIODIC_GUESSES = 3
"""At each value. A stable orbit is the first, and chaos holds more than a diagram can show."""


def guesses_at(family: Family, value: float) -> tuple[list[ShootingGuesses], list[ShootingGuesses]]:
    """Guesses of steady states and of periodic orbits, from runs at this value."""
    # Unstable states that no run comes near are often reached from the mean, or from anywhere.
    states = torch.cat(
        [0 * family.starts[:1], family.starts[: None if family.few_variables else 0]]
    )
    zeros = torch.zeros(len(states), len(family.symmetry.shifts))
    times, identity = torch.ones(len(states)), torch.zeros(len(states), dtype=torch.long)
    steady = list(ShootingGuesses.of(states[:, None], times, identity, zeros, steady=True))
    periodic = []
    if len(runs := bounded_runs(family.rough_at(value), family.starts, family.dt, STEPS)):
        data = Trajectories.of(family.symmetry.layout, runs[:, TRANSIENT:].float(), family.dt)
        recurrences = Recurrences.of(data, family.symmetry, family.model)
        steady += recurrences.steady()
        moving = runs[:, -LONGEST:].std(1).flatten(1).norm(dim=1).max() > IN_MODEL * family.size
        if moving and not family.discrete:
            periodic = recurrences.periodic(PERIODIC_GUESSES, LONGEST)
    short = family.dt * (1 if family.few_variables else STEPS_A_SEGMENT // 4)
    return [_over(guess, short) for guess in steady], periodic


def closed_at(family: Family, value: float, guesses: list[ShootingGuesses]) -> list[Point]:
    """The distinct solutions that the guesses lead to, heading towards greater values."""
    flow, size = family.rough_at(value), family.symmetry.layout.size
    newton = Newton(flow, flow, family.symmetry, min(size, family.directions), family.size)
    tolerance, within = max(IN_MODEL, family.roughness), max(SAME_IN_MODEL, 3 * family.roughness)
    closer = OrbitCloser(newton, family.dt, tolerance=tolerance, within=within)
    # Over a long time, the flow itself damps most of a large state's directions.
    time = family.dt * (1 if family.few_variables else STEPS_A_SEGMENT)
    seeds = []
    for guess in (orbit.guess for orbit in closer.close(guesses, None)[0]):
        place = Place(family, _over(guess, time) if guess.steady else guess, value)
        place = place if place.steady else remeshed(place)
        forward = along_parameter(place)
        seeds.append(corrected(place, forward, LinearisedPlace.afresh(place).better_bases, forward))
    return [seed for seed in seeds if seed]


def _over(guess: ShootingGuesses, time: float) -> ShootingGuesses:
    """A steady guess that is to close after this time."""
    period = torch.full_like(guess.period, time)
    return replace(guess, period=period, shift=guess.shift * period / guess.period)
