"""Snapshots in time order, read in chunks from wherever they are kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.data.controls import Between
from symred.data.layout import Layout
from symred.data.samples import Samples
from symred.machine import HEAP

Reader = Callable[[Tensor], Tensor]

CHUNK_VALUES = 1 << 20
"""A few megabytes, which stay in a processor's cache from one operation to the next."""


@dataclass(frozen=True)
class Runs:
    """The lengths of trajectories laid end to end. Snapshots are numbered straight through."""

    lengths: Sequence[int]

    def __len__(self) -> int:
        return sum(self.lengths)

    @cached_property
    def firsts(self) -> Tensor:
        """The number of each trajectory's first snapshot."""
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

    def between(self, start: int, stop: int) -> Runs:
        """What is left of the trajectories from snapshot `start` up to `stop`."""
        ends = (self.firsts + torch.tensor(self.lengths)).clamp(start, stop)
        return Runs([n for n in (ends - self.firsts.clamp(start, stop)).tolist() if n])


@dataclass(frozen=True)
class Trajectories:
    """`read(indices)` gives those snapshots as (count, *layout.shape); `derivatives` likewise.

    They keep the precision that they have, and are NaN at points that are always missing.

    Example:
        >>> from symred import Axis
        >>> layout = Layout(axes=[Axis(name="field", size=3)])
        >>> data = Trajectories.of(layout, [torch.zeros(40, 3), torch.ones(60, 3)], dt=0.1)
        >>> len(data), data.read(torch.tensor([39, 40]))[:, 0]
        (100, tensor([0., 1.]))
    """

    layout: Layout
    runs: Runs
    dt: float
    read: Reader
    derivatives: Reader | None = None
    weights: Tensor | None = None
    """Quadrature weights in the shape of a field, in place of those that the layout gives."""
    samples: Sequence[Samples] = ()
    """The measurements, if their times are uneven or values are missing. `read` then gives their
    interpolation."""
    controls: Tensor | None = None
    """The value (snapshot, control) of each of `layout.controls`, in double precision."""
    between: Mapping[str, Between] = field(default_factory=dict)
    """What an input does between two samples, for those of which that is known."""

    @classmethod
    def of(cls, layout: Layout, states: Sequence[Tensor] | Tensor, dt: float) -> Self:
        """Trajectories in memory, each of shape (time, *layout.shape)."""
        joined = torch.cat(list(states))
        return cls(layout, Runs([len(run) for run in states]), dt, joined.__getitem__)

    def __len__(self) -> int:
        return len(self.runs)

    def controls_at(self, indices: Tensor) -> Tensor:
        """The controls (count, control) of these snapshots; no columns if the data has none."""
        if self.controls is None:
            return torch.zeros(len(indices), 0, dtype=torch.float64)
        return self.controls[indices]

    def part(self, indices: Tensor, runs: Runs) -> Trajectories:
        """These snapshots as the given runs, without any derivatives."""
        controls = None if self.controls is None else self.controls[indices]
        return Trajectories(
            self.layout, runs, self.dt, lambda rows: self.read(indices[rows]), controls=controls
        )

    def halves(self) -> tuple[Trajectories, Trajectories]:
        """The earlier and the later half of the snapshots at each value of the parameters."""
        early, late = [], []
        for _, indices, runs in self.by_parameters():
            middle = len(runs) // 2
            early.append((indices[:middle], runs.between(0, middle)))
            late.append((indices[middle:], runs.between(middle, len(runs))))
        first, second = (
            self.part(
                torch.cat([indices for indices, _ in half]),
                Runs([length for _, runs in half for length in runs.lengths]),
            )
            for half in (early, late)
        )
        return first, second

    def by_parameters(self) -> list[tuple[list[float], Tensor, Runs]]:
        """Each distinct row of the parameters' values, in order, with its snapshots and runs."""
        rows = self.controls_at(self.runs.firsts)[:, : len(self.layout.parameters)].tolist()
        groups: dict[tuple[float, ...], list[Tensor]] = {}
        for row, run in zip(
            rows, torch.arange(len(self)).split(list(self.runs.lengths)), strict=True
        ):
            groups.setdefault(tuple(row), []).append(run)
        return [
            (list(row), torch.cat(runs), Runs([len(run) for run in runs]))
            for row, runs in sorted(groups.items())
        ]

    def chunks(self, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The `indices`, by default all, in pieces whose snapshots fit in a processor's cache."""
        indices = torch.arange(len(self)) if indices is None else indices
        for count, chunk in enumerate(indices.split(chunk_length(self.layout))):
            if count:
                HEAP.tidy()
            yield chunk

    def sample_indices(self, most: int) -> Tensor:
        """Snapshots spread evenly over the data: `most`, or as many as may be held at once."""
        return spread(len(self), min(most, sample_length(self.layout)))

    def survey_indices(self, most: int) -> Tensor:
        """The same for work that needs some hundreds, however large they are."""
        return spread(len(self), min(most, max(256, sample_length(self.layout))))

    def sample(self, most: int) -> Tensor:
        """The snapshots of `sample_indices`."""
        return torch.cat([self.read(chunk) for chunk in self.chunks(self.sample_indices(most))])


def chunk_length(layout: Layout) -> int:
    """How many states to work on at once."""
    return max(1, CHUNK_VALUES // layout.size)


def sample_length(layout: Layout) -> int:
    """How many states to hold at once. Even the fewest give a mean distance to about a tenth."""
    return max(24, 16 * chunk_length(layout))


def spread(count: int, most: int) -> Tensor:
    """At most `most` of the numbers below `count`, one from each of as many equal stretches.

    Their places within the stretches vary, so that they never keep time with a periodic signal.
    """
    taken = min(count, most)
    edges = torch.arange(taken + 1) * count // max(taken, 1)
    golden = torch.arange(taken, dtype=torch.float64) * (5**0.5 - 1) / 2 % 1
    return edges[:-1] + (golden * edges.diff()).long()
