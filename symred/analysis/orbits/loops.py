"""Candidate orbits, each held as a few states along it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any, Self

import torch
from torch import Tensor

from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow
from symred.numerics.fourier import wrap

VALUES_A_BATCH = 1 << 19
NUDGE = 1e-6


@dataclass(frozen=True)
class Loops:
    """A batch with as many nodes each, meant to obey Φ(x, period) = shift(element · x, shift).

    The flow leads from each node to the next, and from the last to the image of the first. So no
    error grows for longer than one leg.
    """

    nodes: Tensor
    """(loop, node, *state), in double precision."""
    period: Tensor
    element: Tensor
    shift: Tensor
    steady: Tensor
    """Equilibria and travelling waves close after any time, so their `period` stays as it is."""
    leg: Tensor
    """The duration of each leg but the last; zero makes all legs alike."""

    @classmethod
    def of(
        cls, nodes: Tensor, period: Tensor, element: Tensor, shift: Tensor, steady: bool = False
    ) -> Self:
        flags = torch.full_like(element, steady, dtype=torch.bool)
        return cls(
            nodes.double(), period.double(), element, shift.double(), flags, 0 * period.double()
        )

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(part[rows] for part in self.parts()))

    def __setitem__(self, rows: Tensor, other: Self) -> None:
        for whole, part in zip(self.parts(), other.parts(), strict=True):
            whole[rows] = part

    def __iter__(self) -> Iterator[Self]:
        return (self[row : row + 1] for row in range(len(self)))

    def parts(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def legs(self) -> int:
        return self.nodes.shape[1]

    @property
    def durations(self) -> Tensor:
        """(loop, leg)"""
        leg = torch.where(self.leg > 0, self.leg, self.period / self.legs)[:, None]
        last = self.period[:, None] - (self.legs - 1) * leg
        return torch.cat([leg.expand(-1, self.legs - 1), last], 1)

    def arrivals(self, flow: Flow, symmetry: SymmetryGroup) -> Tensor:
        """Where the flow delivers a state to each node: the node itself, on a true orbit."""
        ends = flow(self.nodes.flatten(0, 1), self.durations.flatten()).view_as(self.nodes)
        back = symmetry.finite.inverse[self.element]
        ends[:, -1] = symmetry.finite.act(back, symmetry.shift(ends[:, -1], -self.shift))
        return ends.roll(1, 1)

    def at(self, flow: Flow, times: Tensor) -> Tensor:
        """The states (loop, time, *state) at times within the period."""
        leg = self.durations[:, :1]
        before = (times / leg).floor().long().clamp(max=self.legs - 1)
        starts = self.nodes[torch.arange(len(self))[:, None], before]
        return flow(starts.flatten(0, 1), (times - before * leg).flatten()).view_as(starts)

    def centred(self, symmetry: SymmetryGroup) -> Self:
        """The copies with the least shift: where an element mirrors an axis, none is needed."""
        gains = (
            torch.eye(len(symmetry.shifts)) - symmetry.phase_action(symmetry.finite)[self.element]
        )
        moves = -gains.pinverse() @ self.shift[..., None]
        nodes = symmetry.shift(
            self.nodes.flatten(0, 1), moves[..., 0].repeat_interleave(self.legs, 0)
        )
        return replace(
            self, nodes=nodes.view_as(self.nodes), shift=self.shift + (gains @ moves)[..., 0]
        )

    def in_whole_steps(self, flow: Flow, step: float) -> Self:
        """With nodes that one unbroken integration at this step passes exactly."""
        leg = (self.period / self.legs / step).floor().clamp(min=1) * step
        return replace(self, nodes=self.at(flow, leg[:, None] * torch.arange(self.legs)), leg=leg)


def batches(every: Iterable[Loops]) -> Iterator[Loops]:
    """The same loops, joined where they have as many legs and cut to a size that memory holds."""
    ordered = sorted((loops for loops in every if len(loops)), key=lambda loops: loops.legs)
    for _, alike in groupby(ordered, lambda loops: loops.legs):
        joined = Loops(*map(torch.cat, zip(*(loops.parts() for loops in alike), strict=True)))
        size = max(1, VALUES_A_BATCH // joined.nodes[0].numel())
        yield from (joined[first : first + size] for first in range(0, len(joined), size))


def relation(symmetry: SymmetryGroup, first: Tensor, later: Tensor) -> tuple[Tensor, ...]:
    """The element and the shift that bring each state nearest to its `later` one; and how near."""
    shifts, distances = [], []
    for g in range(len(symmetry.finite)):
        image = symmetry.finite.act(g, first)
        shifts.append(wrap(symmetry.phase(later) - symmetry.phase(image)))
        distances.append((symmetry.shift(image, shifts[-1]) - later).flatten(1).norm(dim=1))
    distance, element = torch.stack(distances).min(0)
    return element, torch.stack(shifts)[element, torch.arange(len(first))], distance


def shift_directions(symmetry: SymmetryGroup, states: Tensor, turns: Tensor) -> Tensor:
    """(state, shift, size): how a state changes along each row of its matrix of `turns`."""
    changes = [
        (symmetry.shift(states, NUDGE * row) - symmetry.shift(states, -NUDGE * row)).flatten(1)
        for row in turns.unbind(1)
    ]
    return torch.stack(changes, 1) / (2 * NUDGE) if changes else states.flatten(1)[:, None][:, :0]
