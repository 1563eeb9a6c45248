"""Snapshots in time order, read in chunks from wherever they are kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.data.layout import Layout

Reader = Callable[[Tensor], Tensor]

CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Runs:
    """The lengths of trajectories laid end to end. Snapshots are numbered straight through."""

    lengths: Sequence[int]

    def __len__(self) -> int:
        return sum(self.lengths)

    @cached_property
    def firsts(self) -> Tensor:
        lengths = torch.tensor(self.lengths)
        return lengths.cumsum(0) - lengths

    @cached_property
    def remaining(self) -> Tensor:
        """For each snapshot, how many follow it in its own trajectory."""
        lengths = torch.tensor(self.lengths)
        return (self.firsts + lengths - 1).repeat_interleave(lengths) - torch.arange(len(self))

    def starts(self, steps: int) -> Tensor:
        """The snapshots that `steps` more follow, so that nothing is paired across two runs."""
        return (self.remaining >= steps).nonzero()[:, 0]

    def later_share(self, share: float) -> int:
        """Where the last `share` of the snapshots begins: between two runs, if one ends near."""
        wanted = len(self) - max(1, round(share * len(self)))
        nearest = int(self.firsts[(self.firsts - wanted).abs().argmin()])
        return nearest if abs(nearest - wanted) <= share * len(self) / 2 else wanted

    def between(self, start: int, stop: int) -> "Runs":
        ends = (self.firsts + torch.tensor(self.lengths)).clamp(start, stop)
        return Runs([n for n in (ends - self.firsts.clamp(start, stop)).tolist() if n])


@dataclass(frozen=True)
class Trajectories:
    """`read(indices)` gives those snapshots as (count, *layout.shape); `derivatives` likewise.

    They keep the precision that they have, and are NaN at points that are always missing.
    """

    layout: Layout
    runs: Runs
    dt: float
    read: Reader
    derivatives: Reader | None = None
    weights: Tensor | None = None
    """Quadrature weights in the shape of a field, in place of those that the layout gives."""

    @classmethod
    def of(cls, layout: Layout, states: Sequence[Tensor] | Tensor, dt: float) -> Self:
        """Trajectories in memory, each of shape (time, *layout.shape)."""
        joined = torch.cat(list(states))
        return cls(layout, Runs([len(run) for run in states]), dt, joined.__getitem__)

    def __len__(self) -> int:
        return len(self.runs)

    def chunks(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The `indices`, by default all, in pieces whose snapshots fit in a processor's cache."""
        indices = torch.arange(len(self)) if indices is None else indices
        yield from indices.split(chunk_length(self.layout))

    def sample_indices(self, most: int) -> Tensor:
        """Snapshots spread evenly over the data: `most`, or fewer if they are large."""
        return spread(len(self), min(most, max(256, 16 * chunk_length(self.layout))))

    def sample(self, most: int) -> Tensor:
        return torch.cat([self.read(chunk) for chunk in self.chunks(self.sample_indices(most))])


def chunk_length(layout: Layout) -> int:
    return max(1, CHUNK_VALUES // layout.size)


def spread(count: int, most: int) -> Tensor:
    """At most `most` of the numbers below `count`, one from each of as many equal stretches.

    Their places within the stretches vary, so that they never keep time with a periodic signal.
    """
    taken = min(count, most)
    edges = torch.arange(taken + 1) * count // max(taken, 1)
    golden = torch.arange(taken, dtype=torch.float64) * (5**0.5 - 1) / 2 % 1
    return edges[:-1] + (golden * edges.diff()).long()
