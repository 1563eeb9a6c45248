"""Multiple shooting: a guess of an orbit is held as a few states along it, called nodes.

The piece of trajectory from one node to the next is a segment.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, Self

import torch
from torch import Tensor

from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow
from symred.numerics.fourier import wrap

VALUES_A_BATCH = 1 << 19
"""This bounds the memory of a batch, whose Krylov spaces hold some forty times as many values."""
NUDGE = 1e-6
"""The phase step of a central difference, near the cube root of double precision's resolution."""


@dataclass(frozen=True)
class ShootingGuesses:
    """A batch of guesses of relative periodic orbits, all with the same number of nodes.

    Such an orbit obeys Φ(x, period) = shift(element · x, shift), where Φ is the flow. On it, the
    flow leads from each node to the next, and from the last to that image of the first. So no error
    grows for longer than one segment.

    Example:
        >>> nodes, element = torch.zeros(1, 4, 3), torch.tensor([0])
        >>> ShootingGuesses.of(nodes, torch.tensor([6.0]), element, torch.zeros(1, 0)).durations
        tensor([[1.5000, 1.5000, 1.5000, 1.5000]], dtype=torch.float64)
    """

    nodes: Tensor
    """The states (guess, node, *state), in double precision."""
    period: Tensor
    """Of shape (guess,), as are `element`, `steady` and `segment_time`."""
    element: Tensor
    """An index into the finite group."""
    shift: Tensor
    """The phases (guess, shift), in radians."""
    steady: Tensor
    """Equilibria and travelling waves close after any time, so their `period` stays as it is."""
    segment_time: Tensor
    """The duration of each segment but the last. Zero makes all segments equally long."""

    @classmethod
    def of(
        cls, nodes: Tensor, period: Tensor, element: Tensor, shift: Tensor, steady: bool = False
    ) -> Self:
        """Guesses whose nodes are evenly spaced in time."""
        flags = torch.full_like(element, steady, dtype=torch.bool)
        return cls(
            nodes.double(), period.double(), element, shift.double(), flags, 0 * period.double()
        )

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(part[rows] for part in self.tensors()))

    def __setitem__(self, rows: Tensor, other: Self) -> None:
        for whole, part in zip(self.tensors(), other.tensors(), strict=True):
            whole[rows] = part

    def __iter__(self) -> Iterator[Self]:
        return (self[row : row + 1] for row in range(len(self)))

    def tensors(self) -> list[Tensor]:
        """The fields in their order."""
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def segments(self) -> int:
        """The number of segments of each guess, which is its number of nodes."""
        return self.nodes.shape[1]

    @property
    def durations(self) -> Tensor:
        """The duration of each segment, of shape (guess, segment)."""
        even = self.period / self.segments
        duration = torch.where(self.segment_time > 0, self.segment_time, even)[:, None]
        last = self.period[:, None] - (self.segments - 1) * duration
        return torch.cat([duration.expand(-1, self.segments - 1), last], 1)

    def arrivals(self, flow: Flow, symmetry: SymmetryGroup) -> Tensor:
        """For each node, the end of the segment that leads to it: (guess, node, *state).

        On a true orbit, these are the nodes themselves.
        """
        ends = flow(self.nodes.flatten(0, 1), self.durations.flatten()).view_as(self.nodes)
        back = symmetry.finite.inverse[self.element]
        ends[:, -1] = symmetry.finite.act(back, symmetry.shift(ends[:, -1], -self.shift))
        return ends.roll(1, 1)

    def at(self, flow: Flow, times: Tensor) -> Tensor:
        """The states (guess, time, *state) at the times (guess, time) within the period."""
        duration = self.durations[:, :1]
        before = (times / duration).floor().long().clamp(max=self.segments - 1)
        starts, left = (
            self.segments * torch.arange(len(self))[:, None] + before,
            times - before * duration,
        )
        states = flow.sampled(self.nodes.flatten(0, 1), starts.flatten(), left.flatten())
        return states.view(*times.shape, *self.nodes.shape[2:])

    def centred(self, symmetry: SymmetryGroup) -> Self:
        """The copies with the least shift. An element that mirrors an axis needs none."""
        action = symmetry.phase_action(symmetry.finite)[self.element]
        gains = torch.eye(len(symmetry.shifts)) - action
        moves = -gains.pinverse() @ self.shift[..., None]
        nodes = symmetry.shift(
            self.nodes.flatten(0, 1), moves[..., 0].repeat_interleave(self.segments, 0)
        )
        return replace(
            self, nodes=nodes.view_as(self.nodes), shift=self.shift + (gains @ moves)[..., 0]
        )

    def in_whole_steps(self, flow: Flow, step: float) -> Self:
        """The guesses with nodes at whole steps, which an unbroken integration passes exactly."""
        duration = (self.period / self.segments / step).floor().clamp(min=1) * step
        nodes = self.at(flow, duration[:, None] * torch.arange(self.segments))
        return replace(self, nodes=nodes, segment_time=duration)


def batches(every: Iterable[ShootingGuesses]) -> Iterator[ShootingGuesses]:
    """The same guesses, joined by their number of segments and cut into batches that fit memory."""
    segments = attrgetter("segments")
    for _, alike in groupby(sorted(filter(len, every), key=segments), segments):
        columns = zip(*(guesses.tensors() for guesses in alike), strict=True)
        joined = ShootingGuesses(*map(torch.cat, columns))
        size = max(1, VALUES_A_BATCH // joined.nodes[0].numel())
        yield from (joined[first : first + size] for first in range(0, len(joined), size))


def nearest_image(symmetry: SymmetryGroup, first: Tensor, later: Tensor) -> tuple[Tensor, ...]:
    """The element and the shift that bring each state (batch, *state) nearest to its `later` one.

    Returns the elements (batch,), the shifts (batch, shift), and the remaining distances.
    """
    shifts, distances = [], []
    for g in range(len(symmetry.finite)):
        image = symmetry.finite.act(g, first)
        shifts.append(wrap(symmetry.phase(later) - symmetry.phase(image)))
        distances.append((symmetry.shift(image, shifts[-1]) - later).flatten(1).norm(dim=1))
    distance, element = torch.stack(distances).min(0)
    return element, torch.stack(shifts)[element, torch.arange(len(first))], distance


def shift_directions(symmetry: SymmetryGroup, states: Tensor, directions: Tensor) -> Tensor:
    """The tangents (state, shift, size) to the group orbit of each state.

    Each is the derivative along one row of that state's matrix `directions` (state, shift, shift).
    """
    changes = [
        (symmetry.shift(states, NUDGE * row) - symmetry.shift(states, -NUDGE * row)).flatten(1)
        for row in directions.unbind(1)
    ]
    return torch.stack(changes, 1) / (2 * NUDGE) if changes else states.flatten(1)[:, None][:, :0]
