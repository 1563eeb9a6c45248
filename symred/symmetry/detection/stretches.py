"""Short stretches of the data, each as three frames: a past, a present and a future."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.trajectories import Reader, Trajectories, spread
from symred.symmetry.group import Symmetry

MOST_STRETCHES, MOST_VALUES = 20_000, {True: 1 << 25, False: 1 << 23}
"""The size of the library of analogues, whose futures are kept whole: thorough, and quick."""
SURVEYED = 32
"""So many states give a typical distance to about a tenth."""


@dataclass(frozen=True)
class Stretches:
    """Those of the data, with the continuous part of `modulo` factored out."""

    data: Trajectories
    modulo: Symmetry | None = None
    thorough: bool = True
    """If not, fewer are taken."""

    @cached_property
    def motion(self) -> float:
        """How far a stretch typically moves."""
        frames = self.flat(self.frames(self.starts[spread(len(self.starts), SURVEYED)]))
        return float((frames[:, 2] - frames[:, 1]).square().sum(1).mean().sqrt())

    @cached_property
    def starts(self) -> Tensor:
        """The first snapshot of each stretch: as many as fit into a library."""
        starts = self.data.runs.starts(self.span)
        starts = starts[self.half(starts) == self.half(starts + self.span)]
        entries = math.prod(self.data.layout.field_shape)
        most = min(MOST_STRETCHES, MOST_VALUES[self.thorough] // entries)
        return starts[spread(len(starts), most)]

    def half(self, starts: Tensor) -> Tensor:
        """The halves alternate in blocks, so that both see all of a long transient."""
        return starts // min(16 * self.span, max(1, len(self.data) // 2)) % 2

    @property
    def span(self) -> int:
        """The snapshots in a stretch."""
        return sum(self.timing)

    @cached_property
    def timing(self) -> tuple[int, int, int]:
        """The steps from past to present; those from there to the future, in which the state moves
        by about its spread; and the snapshots that are averaged in a frame, against noise."""
        data, steps = self.data, 1
        while 16 * steps < max(data.runs.lengths):
            starts = data.runs.starts(steps)
            starts = starts[spread(len(starts), 2 * SURVEYED)]
            now, later = (self._scaled(self._read(starts + ahead)) for ahead in (0, steps))
            if (later - now).square().mean(0).sum() > 0.4 * now.var(0).sum():
                break
            steps += math.ceil(steps / 2)
        values = 3 * data.layout.size * min(len(data), MOST_STRETCHES)
        affordable = MOST_VALUES[self.thorough] // values
        return math.ceil(steps / 2), steps, max(1, min(steps // 2, affordable))

    def frames(self, starts: Tensor) -> Tensor:
        """(stretch, 3, *state): the past, present and future, in the user's own numbers."""
        back, ahead, width = self.timing
        places = starts[:, None] + torch.tensor([0, back, back + ahead])
        total = sum((self._read(places.flatten() + step) for step in range(width)), torch.zeros(()))
        return (total / width).reshape(*places.shape, *self.data.layout.shape)

    def controls(self, starts: Tensor, moved: Tensor | None = None) -> Tensor:
        """(stretch, 2, ·): the controls at three times from the past on, and from the present on.
        Over their own spread, they count as much as the state does."""
        data, (back, ahead, _) = self.data, self.timing
        steps = torch.tensor([[0, back // 2, back], [back, back + ahead // 2, back + ahead]])
        values = data.controls_at((starts[:, None, None] + steps).flatten())
        every = data.controls_at(torch.arange(len(data)))
        spreads = (every - every.mean(0)).square().mean(0).sqrt()
        values = ((values if moved is None else values @ moved) - every.mean(0)) * self.motion
        return (values / spreads.where(spreads > 0, torch.inf)).view(len(starts), 2, -1).float()

    def _read(self, indices: Tensor) -> Tensor:
        states = self._reader(indices)
        return states.where(states.isfinite(), self._units[0].to(states))

    @cached_property
    def _reader(self) -> Reader:
        """Small states are read over and over, which takes long unless they are in memory."""
        data = self.data
        if len(data) * data.layout.size > MOST_VALUES[False]:
            return data.read
        return torch.cat([data.read(chunk) for chunk in data.chunks()]).__getitem__

    def flat(self, frames: Tensor) -> Tensor:
        """(stretch, frame, entry), shifted so that the present has no phase."""
        if self.modulo and self.modulo.shifts:
            back = -self.modulo.phase(frames[:, 1])
            frames = torch.stack([self.modulo.shift(f, back) for f in frames.unbind(1)], 1)
        return self._scaled(frames.flatten(0, 1)).reshape(*frames.shape[:2], -1)

    def _scaled(self, states: Tensor) -> Tensor:
        """Flat, and without the rates of order 2, which are noisier than the past."""
        mean, scale = self._units
        scaled = (states - mean.to(states)).mul_(scale.to(states))
        return self.data.layout.values(scaled).flatten(1).float()

    @cached_property
    def _units(self) -> tuple[Tensor, Tensor]:
        """The mean of each field, and a factor that makes all count alike."""
        data, layout = self.data, self.data.layout
        sample = data.sample(8 * SURVEYED).double()
        present = layout.by_field(sample[0].isfinite().double())
        mean = layout.by_field(sample.mean(0).nan_to_num()) / present
        variances = layout.by_field(sample.var(0).nan_to_num())
        weights = layout.weights if data.weights is None else data.weights
        scale = (weights / weights.mean() / variances.where(variances > 0, 1)).sqrt()
        return mean, scale
