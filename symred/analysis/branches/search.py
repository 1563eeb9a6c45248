"""Every branch that can be reached: from simulations, and from the bifurcations of the others."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from symred.analysis.branches.family import Family
from symred.analysis.branches.point import Place, Point
from symred.analysis.branches.seeds import closed_at, guesses_at
from symred.analysis.branches.switching import offshoots
from symred.analysis.branches.tracing import BLUR, FIRST_STEP, LOST, Crossing, Trace, at_value
from symred.analysis.orbits.search import SAME_IN_SOLVER
from symred.job import progress

SHARES = (0.03, 0.29, 0.53, 0.76, 0.98)
"""Where in the range first solutions are sought. Bifurcations tend to lie at rounder shares."""
SAME_VALUE = 1e-4
"""Two branches that meet locate their bifurcation alike to this share of the range."""
NEARBY = 0.05
"""Solutions whose invariants differ by more than this share are not compared any closer."""


@dataclass(frozen=True)
class Curve:
    """A whole branch: its points, and why it ends before the first and after the last."""

    points: list[Point]
    ends: tuple[str, str]


@dataclass
class BranchSearch:
    """Follows up to `most` branches: steady ones first, and offshoots before further seeds."""

    family: Family
    most: int
    curves: list[Curve] = field(default_factory=list)
    crossings: list[tuple[Crossing, int]] = field(default_factory=list)
    """Each bifurcation, with the number of the branch that it lies on."""
    complete: bool = True
    """Whether every branch that was met has been followed."""
    _offshoots: deque[tuple[list[Point], str]] = field(default_factory=deque)
    _junctions: deque[Place] = field(default_factory=deque)

    def run(self) -> None:
        """Fill `curves` and `crossings`."""
        with progress("following branches", self.most) as bar:
            for start, origin in self._starts():
                if any(self._passes(a, b, start[-1]) for a, b in self._steps()):
                    continue
                if len(self.curves) == self.most:
                    self.complete = False
                    return
                self._follow(start, origin)
                bar.update()

    def _starts(self) -> Iterator[tuple[list[Point], str]]:
        """A seed alone, or the first two points of an offshoot with the name of its origin."""
        family = self.family
        values = [family.between[0] + share * family.span for share in SHARES]
        guesses = [guesses_at(family, value) for value in values]
        for kind in zip(*guesses, strict=True):
            for value, own in zip(values, kind, strict=True):
                yield from (([seed], "") for seed in closed_at(family, value, own))
                yield from self._met()

    def _met(self) -> Iterator[tuple[list[Point], str]]:
        while self._junctions or self._offshoots:
            if not self._junctions:
                yield self._offshoots.popleft()
                continue
            # Just beyond a junction, only the branch that is joined exists.
            junction = self._junctions.popleft()
            found = closed_at(self.family, junction.value, [junction.guess])
            yield from (([seed], "") for seed in found)

    def _follow(self, start: list[Point], origin: str) -> None:
        back = Trace([replace(start[0], tangent=-start[0].tangent)])
        traces = back, (forth := Trace(start))
        first, closed = start[-1], "closes on itself"
        loose = [c.points[i] for c in self.curves for i in (0, -1) if c.ends[i] == LOST]

        def arrives(before: Point, last: Point) -> str:
            if len(forth.points) > 3 and not forth.end and self._passes(before, last, first):
                return closed
            return "joins a branch" * any(self._passes(before, last, end) for end in loose)

        forth.follow(arrives)
        back.end = closed if forth.end == closed else origin
        back.follow(arrives)
        before = [replace(point, tangent=-point.tangent) for point in back.points[:0:-1]]
        self.curves.append(Curve(before + forth.points, (back.end, forth.end)))
        for trace in traces:
            if trace.junction:
                beyond = FIRST_STEP * self.family.span * (1 if trace.points[-2].slope > 0 else -1)
                low, high = self.family.between
                value = min(max(trace.junction.value + beyond, low), high)
                self._junctions.append(replace(trace.junction, value=value))
            for crossing in trace.crossings:
                self._note(crossing)

    def _note(self, crossing: Crossing) -> None:
        point = crossing.point
        for other in (known.point for known, _ in self.crossings):
            apart = abs(other.value - point.value) / self.family.span
            near = apart < SAME_VALUE + BLUR * self.family.roughness
            if near and self._alike(other, point, NEARBY / 5):
                return
        kind, starts = offshoots(crossing)
        self.crossings.append((replace(crossing, kind=kind), len(self.curves) - 1))
        low, high = self.family.between
        inside = (start for start in starts if low <= start[-1].value <= high)
        self._offshoots += ((start, f"from {kind}") for start in inside)

    def _steps(self) -> Iterator[tuple[Point, Point]]:
        return (pair for curve in self.curves for pair in pairwise(curve.points))

    def _passes(self, first: Point, second: Point, place: Place) -> bool:
        """Whether the branch holds this solution, or a copy, between two neighbouring points."""
        if (first.value - place.value) * (second.value - place.value) > 0:
            return False
        ends = zip(*(p.summary[0].invariants for p in (first, second, place)), strict=True)
        scales = (float(place.guess.period), self.family.size, self.family.size)
        for (a, b, own), scale in zip(ends, scales, strict=True):
            if abs(own - (a + b) / 2) > abs(a - b) + NEARBY * scale:
                return False
        point = at_value(first, second, place.value)
        return bool(point and self._alike(point, place, SAME_IN_SOLVER))

    def _alike(self, first: Place, second: Place, within: float) -> bool:
        within += 3 * BLUR * self.family.roughness  # Each is uncertain, and so is the comparison.
        return first.summary[0].coincides_with(second.summary[0], within, self.family.size)
