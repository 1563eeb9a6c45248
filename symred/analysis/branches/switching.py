"""From a bifurcation onto the branches that begin there."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.analysis.branches.corrector import AT_REST, LinearisedPlace
from symred.analysis.branches.family import Family
from symred.analysis.branches.point import Place, Point
from symred.analysis.branches.tracing import BLUR, FIRST_STEP, Crossing, Kind, stepped
from symred.analysis.orbits.recurrences import segments_for
from symred.analysis.orbits.shooting import ShootingGuesses, shift_directions

MOST_SEGMENTS = 16
"""This bounds the size of the linearised equations, whose solution costs its cube."""
FAINT = 0.01
"""A part of a disturbance that is under this share of it is only the error of the linearisation."""
SHORTER_SEGMENTS = 4
"""For a few variables a batch costs no more than one state, so segments are this much shorter."""


def offshoots(crossing: Crossing) -> tuple[Kind, list[list[Point]]]:
    """The bifurcation's kind, and the first two points of each branch that leaves it."""
    kind, point = crossing.kind, crossing.point
    if kind == "pitchfork":
        starts = [way for start in _branch_point(point, crossing.count) for way in _both(start)]
    elif kind == "period-doubling":
        doubled = _doubled(point)
        starts = _branch_point(doubled, 1)
        # The orbit of an element of even order has closed after an even number of periods anyway.
        if len(point.family.symmetry.finite.powers(int(point.guess.element))) % 2 == 0:
            kind = "pitchfork"
    elif kind == "hopf" and not point.family.discrete:
        starts = list(_cycles(crossing))
    else:
        return kind, []
    length = max(FIRST_STEP, BLUR * point.family.roughness)
    pairs = [
        [replace(start, multipliers=first.multipliers), first]
        for start in starts
        if (first := stepped(start, length) or stepped(start, length / 4))
    ]
    sides = {first.value > point.value for _, first in pairs[:2]}
    return "transcritical" if crossing.kind == "pitchfork" and len(sides) == 2 else kind, pairs


def segments_of(family: Family, period: float) -> int:
    """The number of segments for an orbit of this period."""
    steps = period / family.dt * (SHORTER_SEGMENTS if family.few_variables else 1)
    return min(MOST_SEGMENTS, segments_for(steps))


def remeshed(place: Place) -> Place:
    """The same periodic orbit, with as many segments as suit its period."""
    family, guess = place.family, place.guess
    count = segments_of(family, float(guess.period))
    times = guess.period[:, None] * torch.arange(count) / count
    nodes = guess.at(family.flow_at(place.value), times)
    return Place(family, replace(guess, nodes=nodes), place.value)


def _both(start: Point) -> list[Point]:
    return [start, replace(start, tangent=-start.tangent)]


def _branch_point(point: Point, count: int) -> list[Point]:
    """The point, heading along each direction in which the equations have a second solution."""
    linearised = LinearisedPlace.of(point, point.bases)
    direction = linearised.lifted(torch.linalg.svd(linearised.bordered(point.tangent))[2][-1])
    directions = [direction]
    if count > 1 and point.steady:
        size = point.guess.nodes.numel()
        symmetric = _symmetric_parts(point, direction[:size].view_as(point.guess.nodes[0]))
        directions = [pad(v.flatten(), (0, len(direction) - size)) for v in symmetric] or directions
    return [replace(point, tangent=v / v.norm(), bases=linearised.better_bases) for v in directions]


def _doubled(point: Point) -> Point:
    """The orbit run through twice, on which its period-doubling is a branch point."""
    family, guess, symmetry = point.family, point.guess, point.family.symmetry
    element = int(guess.element)

    def twice(place: Place) -> Place:
        own = place.guess
        later = symmetry.finite.act(element, own.nodes[0])
        later = symmetry.shift(later, own.shift.expand(len(later), -1))
        doubled = replace(
            own,
            nodes=torch.cat([own.nodes, later[None]], 1),
            period=2 * own.period,
            element=symmetry.finite.table[guess.element, guess.element],
            shift=own.shift + own.shift @ family.phase_action[element].T,
        )
        whole = Place(family, doubled, place.value)
        return whole if place.steady else remeshed(whole)

    place, ahead = twice(point), twice(point.moved_to(point.vector + AT_REST * point.tangent))
    tangent, bases = ahead.vector - place.vector, LinearisedPlace.afresh(place).better_bases
    return replace(point, guess=place.guess, tangent=tangent / tangent.norm(), bases=bases)


def _cycles(crossing: Crossing) -> Iterator[Point]:
    """Cycles or waves of no amplitude at a Hopf point, heading along x + ε Re(v exp(iωt))."""
    point = crossing.point
    family, guess, shape = point.family, point.guess, point.guess.nodes.shape[1:]
    # Over a long time, the multiplier would give the frequency only up to whole turns.
    share = family.dt / float(guess.period)
    one_step = replace(guess, period=share * guess.period, shift=share * guess.shift)
    jacobian = LinearisedPlace.of(Place(family, one_step, point.value), point.bases).linear
    values, vectors = torch.linalg.eig(jacobian.monodromy[0])
    nearest = (values ** round(1 / share) - point.multipliers[crossing.rank]).abs().argmin()
    turn = cmath.phase(complex(values[nearest]))
    vector = (vectors[:, nearest] @ point.bases[0].to(vectors)).view(shape)
    vector, period = vector if turn > 0 else vector.conj(), family.dt * math.tau / abs(turn)

    yield from (waves := list(_travelling_waves(point, vector, period)))
    standing = _symmetric_parts(point, vector) if crossing.count > 2 else []

    count = segments_of(family, period)
    shares = torch.arange(count, dtype=torch.float64) / count
    shift = guess.shift * period / guess.period
    phases = shares[:, None] * shift
    nodes = family.symmetry.shift(guess.nodes[0].expand(count, *shape[1:]), phases)
    cycle = ShootingGuesses.of(nodes[None], guess.period.new_tensor([period]), guess.element, shift)
    bases = LinearisedPlace.afresh(Place(family, cycle, point.value)).better_bases
    for wave in standing or ([] if waves else [vector]):
        turned = wave * torch.exp(math.tau * 1j * shares).view(-1, *[1] * (wave.ndim - 1))
        heading = pad(family.symmetry.shift(turned.real, phases).flatten(), (0, 2 + shift.shape[1]))
        yield replace(point, guess=cycle, tangent=heading / heading.norm(), bases=bases)


def _symmetric_parts(point: Point, vector: Tensor) -> list[Tensor]:
    """The parts of a disturbance (1, *state) that keep one of the solution's symmetries each.

    Where several multipliers cross together, branches leave in such directions only (the
    equivariant branching lemma).
    """
    group, state = point.family.symmetry.finite, point.guess.nodes[0]
    parts: list[Tensor] = []
    for g in range(1, len(group)):
        if (group.act(g, state) - state).norm() < AT_REST * point.family.size:
            images = [
                torch.complex(group.act(h, vector.real), group.act(h, vector.imag))
                if vector.is_complex()
                else group.act(h, vector)
                for h in group.powers(g)
            ]
            part = torch.stack(images).mean(0)
            if part.norm() > FAINT * vector.norm() and not any(map(part.allclose, parts)):
                parts.append(part)
    return parts


def _travelling_waves(point: Point, vector: Tensor, period: float) -> Iterator[Point]:
    """For each shift that fixes the solution, the part of a complex disturbance that it turns.

    If the shift turns v into exp(iκφ) v, the oscillation is a shift at the speed ω/κ.
    """
    guess, symmetry = point.guess, point.family.symmetry
    states = torch.cat([guess.nodes[0], vector.real, vector.imag])
    axes = torch.eye(len(symmetry.shifts), dtype=torch.float64)
    slopes = shift_directions(symmetry, states, axes.expand(3, -1, -1)).unbind(1)
    for axis, (own, real, imaginary) in zip(axes, slopes, strict=True):
        slope = torch.complex(real, imaginary).view_as(vector)
        number = float(slope.norm() / vector.norm())
        if own.norm() < AT_REST * point.family.size and number > FAINT:
            parts = {k: vector + slope / (1j * k) for k in (number, -number)}
            number = max(parts, key=lambda k: float(parts[k].norm()))
            shift = guess.shift + axis * math.tau / period / number * guess.period
            heading = pad(parts[number].real.flatten(), (0, 2 + len(axis)))
            yield replace(
                point, guess=replace(guess, shift=shift), tangent=heading / heading.norm()
            )
