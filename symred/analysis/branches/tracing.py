"""Pseudo-arclength continuation of one branch, and the points on it where stability changes."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import torch
from scipy.optimize import brentq

from symred.analysis.branches.corrector import corrected
from symred.analysis.branches.point import Place, Point, on_cubic
from symred.errors import UserError

Kind = Literal["fold", "pitchfork", "transcritical", "hopf", "period-doubling", "torus"]

# Steps are in the lengths of `Place.vector`, in which the parameter's whole range is 1. These
# values decide how smooth a diagram looks and how near two bifurcations may lie and still both be
# seen, but not where one is located.
FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 0.01, 0.05, 2e-4
BLUR = 10
"""Where a flow jumps, solutions are uncertain by about so many jumps, and no step is shorter."""
STRAIGHT, BENT, ASTRAY = 0.99, 0.94, 0.5
"""Cosines between two tangents: above the first the step grows, below the second it shrinks, and
below the third it has left the branch."""
MOST_POINTS = 400
LOST = "Newton fails"
FARTHEST, LONGEST_PERIOD, MOST_UNSTABLE = 30, 5, 1e5
"""A branch is left once it is so many times larger than typical states, once its period has grown
so many times, or once a multiplier is so large that finite differences lose the others."""
LOCATED_WITHIN = 1e-5
"""The share of a step to which a bifurcation is located."""
NEAR_ONE = 0.3
"""Beside a junction, a multiplier is this near 1. A turn without one is rounding, on a branch whose
value has all but stopped."""
TOGETHER = 0.02
"""Multipliers cross together if they do so within this share of a step."""
REAL_WITHIN = 1e-4
"""Rounding can split a double real multiplier into a complex pair, by less than this."""


@dataclass(frozen=True)
class Crossing:
    """A point at which multipliers cross the unit circle."""

    kind: Kind
    """Every branch point is a "pitchfork" until the branch that crosses there has been seen."""
    point: Point
    rank: int = 0
    """The place of the first such multiplier among the point's."""
    count: int = 1
    """How many cross."""


@dataclass
class Trace:
    """A branch as far as it has been followed in one direction."""

    points: list[Point]
    crossings: list[Crossing] = field(default_factory=list)
    end: str = ""
    """Why it goes no further."""
    junction: Place | None = None
    """Where it ends on a branch of more symmetry or of a shorter period, if it does."""

    def follow(self, arrives: Callable[[Point, Point], str]) -> None:
        """Go on to the branch's end. `arrives` says why a step is the last, if it is."""
        first = self.points[0]
        blur = BLUR * first.family.roughness
        shortest = min(max(SHORTEST_STEP, blur), LONGEST_STEP / 2)
        step = max(FIRST_STEP, shortest)
        while not self.end:
            last = self.points[-1]
            point = stepped(last, step)
            bend = _bend(last, point)
            if step > shortest and not (point and bend > BENT and _plain(last, point, step)):
                step = max(step / 2, shortest)
                continue
            if bend < ASTRAY:  # A long step may get across a jump in the flow.
                point = stepped(last, max(FIRST_STEP, 2 * step))
            if not point or _bend(last, point) < ASTRAY:
                self.end = LOST
                break
            self._add(last, point)
            self.end = self.end or arrives(last, self.points[-1]) or self._limit()
            # Large states may change by more, but the value may not.
            size = 1 + float(point.guess.nodes.norm()) / point.unit
            room = size / max(1, size * abs(point.slope))
            step = min(room * LONGEST_STEP, step * (1.6 if bend > STRAIGHT else 1))

    def _limit(self) -> str:
        """Why the last point is as far as the branch can be followed, if it is."""
        first, before, last = self.points[0], *self.points[-2:]
        faint = math.tau * BLUR * last.family.roughness
        limits = {
            f"{MOST_POINTS} points": len(self.points) >= MOST_POINTS,
            "state diverges": last.guess.nodes.norm() > FARTHEST * last.unit,
            "period diverges": last.guess.period > LONGEST_PERIOD * first.guess.period,
            "too unstable": not last.steady and (last.multipliers.abs() > MOST_UNSTABLE).any(),
            "too faint": not last.steady and last.travel < min(faint, before.travel),
        }
        return next((reason for reason, reached in limits.items() if reached), "")

    def _add(self, last: Point, point: Point) -> None:
        """Add the point, and before it whatever lies between it and the last."""
        turned, flipped = last.slope * point.slope < 0, last.orientation != point.orientation
        if turned and not flipped and ((point.multipliers - 1).abs() < NEAR_ONE).any():
            place, tangent = on_cubic(last, point, last.slope / (last.slope - point.slope))
            self.points.append(replace(last, guess=place.guess, value=place.value, tangent=tangent))
            self.junction, self.end = place, "joins a branch"
            return
        if turned and flipped:
            fold = located(last, point, lambda point: point.slope)
            fold = _on_the_circle(fold, int((fold.multipliers - 1).abs().argmin()), 1)
            self._add_up_to(last, fold)
            if not self.end:
                self.crossings.append(Crossing("fold", fold))
                self._add_up_to(fold, point)
        else:
            self._add_up_to(last, point, watch=True)

    def _add_up_to(self, last: Point, point: Point, watch: bool = False) -> None:
        low, high = last.family.between
        if not low <= point.value <= high:
            self.end = "end of range"
            if not (edge := at_value(last, point, min(max(point.value, low), high))):
                return
            point = edge
        found = _crossings(last, point) if watch else []
        found.sort(key=lambda crossing: float(crossing.point.vector @ last.tangent))
        self.crossings += found
        self.points += [*(crossing.point for crossing in found), point]


def stepped(point: Point, length: float) -> Point | None:
    """The solution so far ahead along the tangent."""
    predicted = point.moved_to(point.vector + length * point.tangent)
    try:
        return corrected(predicted, point.tangent, point.bases, point.tangent)
    except UserError:  # Past the range, a system may refuse the value, such as a negative length.
        return None


def at_value(first: Point, second: Point, value: float) -> Point | None:
    """The solution at a value that lies between those of two neighbouring points."""

    def beyond(share: float) -> float:
        return on_cubic(first, second, share)[0].value - value

    nearer = float(abs(beyond(1)) < abs(beyond(0)))
    share = brentq(beyond, 0, 1) if beyond(0) * beyond(1) < 0 else nearer
    place, tangent = on_cubic(first, second, share)
    return corrected(place, along_parameter(place), first.bases, tangent)


def along_parameter(place: Place) -> torch.Tensor:
    """The unit vector that changes the value alone."""
    vector = torch.zeros_like(place.vector)
    vector[-1] = 1
    return vector


def located(first: Point, second: Point, test: Callable[[Point], float]) -> Point:
    """The point between two at which the test changes sign, as nearly as Newton's method can go."""
    seen = {0.0: first, 1.0: second}

    def tested(share: float) -> float:
        if share not in seen:
            place, tangent = on_cubic(first, second, share)
            bases = seen[min(seen, key=lambda other: abs(other - share))].bases
            if not (point := corrected(place, tangent, bases, tangent)):
                raise ArithmeticError
            seen[share] = point
        return test(seen[share])

    within = LOCATED_WITHIN + first.family.roughness / float((second.vector - first.vector).norm())
    if test(first) * test(second) < 0:
        with suppress(ArithmeticError):
            brentq(tested, 0, 1, xtol=within, maxiter=12, disp=False)
    share = min(seen, key=lambda share: abs(test(seen[share])))
    # Where two branches cross, the equations have two tangents, and the cubic's is this branch's.
    return replace(seen[share], tangent=on_cubic(first, second, share)[1])


def _bend(last: Point, point: Point | None) -> float:
    return float(point.tangent @ last.tangent) if point else -1.0


def _plain(last: Point, point: Point, step: float) -> bool:
    """Whether a step is free of doubt: where the branch turns, nothing else may happen."""
    turned, flipped = last.slope * point.slope < 0, last.orientation != point.orientation
    alone = abs(point.unstable - last.unstable) == flipped
    return not turned or alone or step < FIRST_STEP / 4


def _crossings(last: Point, point: Point) -> list[Crossing]:
    """Each set of multipliers that crosses the unit circle between two points, without a turn."""
    found: list[Crossing] = []
    rank, stop = sorted((last.unstable, point.unstable))
    while rank < stop:
        at = located(last, point, partial(_growth, rank))
        multiplier = complex(at.multipliers[rank])
        sizes = at.multipliers[rank:stop].abs()
        change = abs(_growth(rank, point) - _growth(rank, last))
        count = int((abs(multiplier) - sizes <= TOGETHER * change).sum())
        kind: Kind = "period-doubling" if multiplier.real < 0 else "pitchfork"
        if abs(multiplier.imag) > REAL_WITHIN:
            kind = "hopf" if at.steady else "torus"
        # In a model that closes only roughly, a fold's multiplier passes 1 a little beside it.
        if kind != "pitchfork" or stop - rank > 1 or found or last.orientation != point.orientation:
            found.append(Crossing(kind, _on_the_circle(at, rank, count), rank, count))
        rank += count
    return found


def _on_the_circle(point: Point, rank: int, count: int) -> Point:
    """With these multipliers at size 1, so that the bifurcation counts to its stable side."""
    multipliers = point.multipliers.clone()
    multipliers[rank : rank + count] /= multipliers[rank : rank + count].abs()
    return replace(point, multipliers=multipliers)


def _growth(rank: int, point: Point) -> float:
    return float(point.multipliers[rank].abs().log())
