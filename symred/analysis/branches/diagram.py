"""What the search gives, in the user's own numbers and units."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from symred.analysis.branches.corrector import AT_REST
from symred.analysis.branches.point import NEUTRAL, Point
from symred.analysis.branches.search import BranchSearch, Curve
from symred.analysis.branches.tracing import Kind
from symred.analysis.orbits.orbit import MULTIPLIERS
from symred.data.layout import Layout
from symred.numerics.fourier import wrap

DEGENERATE = (
    "A multiplier stays at 1 along a branch, so its solutions are not isolated and its "
    "bifurcations cannot be trusted. A continuous symmetry may be undeclared, or a quantity "
    "conserved."
)


@dataclass(frozen=True)
class Bifurcation:
    """A value of the parameter at which a solution changes its stability.

    Example:
        >>> Bifurcation("fold", 0.0, branch=0, period=0.0, state=np.zeros(1), index=7)
        Bifurcation(kind='fold', value=0.0, branch=0, period=0.0)
    """

    kind: Kind
    value: float
    branch: int
    """The number of the branch that it lies on."""
    period: float
    """That of the solution; 0 for an equilibrium or a travelling wave."""
    state: NDArray[Any] = field(repr=False)
    index: int = field(repr=False)
    """Its place among the points of its branch."""


@dataclass(frozen=True, eq=False)
class Branch:
    """A curve of solutions. Each array has one row for each point, in their order along it.

    The arrays mean what the fields of an `Orbit` do.
    """

    kind: str
    """One of "equilibrium", "travelling wave" and "periodic orbit"."""
    element: str
    """The name of the symmetry up to which the orbits close."""
    ends: tuple[str, str]
    """Why it goes no further, before its first point and after its last."""
    values: NDArray[Any] = field(repr=False)
    """Of the parameter."""
    states: NDArray[Any] = field(repr=False)
    periods: NDArray[Any] = field(repr=False)
    shifts: NDArray[Any] = field(repr=False)
    speeds: NDArray[Any] = field(repr=False)
    multipliers: NDArray[Any] = field(repr=False)
    """The leading ones, without the neutral ones of time and the shifts, and padded with NaN."""
    unstable: NDArray[Any] = field(repr=False)
    """The number of directions in which disturbances grow."""
    ranges: dict[str, NDArray[Any]] = field(repr=False)
    """Each observable's least and greatest value (point, copy, 2) on each symmetric copy."""

    @property
    def stable(self) -> NDArray[Any]:
        """Whether each solution is stable."""
        return np.asarray(self.unstable == 0)

    @classmethod
    def of(cls, curve: Curve) -> Self:
        """The branch through these points."""
        points, family = curve.points, curve.points[0].family
        steady, symmetry = points[0].steady, family.symmetry
        times = torch.cat([point.guess.period for point in points])
        phases = torch.cat([point.guess.shift for point in points])
        units = torch.tensor([_units(point) for point in points], dtype=torch.float64)
        kind = "travelling wave" if (phases.abs().median(0)[0] > AT_REST).any() else "equilibrium"
        periodic = not steady or points[0].guess.segments > 1
        shifts = (phases if steady else wrap(phases)) * units
        multipliers = np.full((len(points), MULTIPLIERS), complex(np.nan, np.nan))
        for row, point, time in zip(multipliers, points, times, strict=True):
            leading = point.multipliers[:MULTIPLIERS]
            row[: len(leading)] = leading if periodic else leading ** (1 / time)
        states = family.normalisation.undo(torch.cat([point.guess.nodes[:, 0] for point in points]))
        return cls(
            kind="periodic orbit" if periodic else kind,
            element=symmetry.finite.names[int(points[0].guess.element)],
            ends=curve.ends,
            values=np.array([point.value for point in points]),
            states=symmetry.layout.write(states, (len(points),)),
            periods=(times * periodic).numpy(),
            shifts=(shifts * periodic).numpy(),
            speeds=(shifts / times[:, None]).numpy(),
            multipliers=multipliers,
            unstable=np.array([point.unstable for point in points]),
            ranges={
                name: torch.stack([point.summary[1][name] for point in points]).numpy()
                for name in points[0].summary[1]
            },
        )


@dataclass(frozen=True, eq=False)
class Diagram(Sequence[Branch]):
    """A sequence of branches along the parameter `along`, with their bifurcations."""

    along: str
    between: tuple[float, float]
    branches: list[Branch]
    bifurcations: list[Bifurcation]
    """In the order of their values. Symmetric copies count once."""
    exact: bool
    """Whether the solutions are those of a system's own solver, and not of a model."""
    notes: list[str]
    """Sentences on how far the result can be trusted."""
    layout: Layout
    sizes: dict[str, float]
    """How large each observable is in typical states."""

    @classmethod
    def of(cls, search: BranchSearch, notes: Sequence[str] = ()) -> Self:
        """The result of a search that has run."""
        family, branches = search.family, [Branch.of(curve) for curve in search.curves]
        bifurcations = []
        for crossing, number in search.crossings:
            branch, guesses = branches[number], (p.guess for p in search.curves[number].points)
            index = next(i for i, guess in enumerate(guesses) if guess is crossing.point.guess)
            period, state = float(branch.periods[index]), branch.states[index]
            value = crossing.point.value
            bifurcations.append(Bifurcation(crossing.kind, value, number, period, state, index))
        bifurcations.sort(key=lambda bifurcation: bifurcation.value)
        if any(map(_is_degenerate, search.curves)):
            notes = [*notes, DEGENERATE]
        if not search.complete:
            notes = [*notes, f"More branches exist: the search stopped at {search.most}."]
        exact, layout = family.model is None, family.symmetry.layout
        typical = family.observables(family.sample, family.between[0])
        sizes = {name: float(values.nan_to_num().abs().mean()) for name, values in typical.items()}
        along = family.name, family.between
        return cls(*along, branches, bifurcations, exact, [*notes], layout, sizes)

    def __getitem__(self, index: Any) -> Any:
        return self.branches[index]

    def __len__(self) -> int:
        return len(self.branches)


def _is_degenerate(curve: Curve) -> bool:
    """Whether most of a branch has a multiplier that finite differences cannot tell from 1."""
    neutral = [bool(((point.multipliers - 1).abs() < 10 * NEUTRAL).any()) for point in curve.points]
    return sum(neutral) > len(neutral) / 2


def _units(point: Point) -> list[float]:
    """What a radian of each shift is, on the grid that goes with the point's value."""
    layout = point.family.shown_at(point.value)[1]
    return [replace(action, layout=layout).unit for action in point.family.symmetry.actions]
