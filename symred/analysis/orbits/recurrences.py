"""First guesses: stretches of the data that nearly close, and moments at which it nearly rests."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from symred.analysis.orbits.loops import Loops, relation
from symred.data.trajectories import Trajectories
from symred.interfaces import SymmetryGroup
from symred.model import ReducedModel

STEPS_A_LEG = 20
MOST_SNAPSHOTS = 200_000
WINDOW = 1000
FEWEST_STEPS = 4
STEADY_GUESSES = 12
WIDEST_GAP = 0.35
"""Between the ends of a stretch, over how far it strays in between."""
ALIKE = 0.03
"""Stretches count as one if their lengths, and their mean patterns, differ by less than this."""


def legs_for(steps: float) -> int:
    """A power of two, so that many loops share a batch."""
    return 1 << max(0, math.ceil(math.log2(steps / STEPS_A_LEG)))


@dataclass(frozen=True)
class Recurrences:
    data: Trajectories
    symmetry: SymmetryGroup
    patterns: Tensor
    """Each snapshot with as much of the symmetry taken out as the model's chart knows how to."""
    strides: Tensor
    """How far each snapshot is from the next, but for the symmetry."""

    @classmethod
    def of(cls, data: Trajectories, symmetry: SymmetryGroup, model: ReducedModel) -> "Recurrences":
        patterns, strides = [], []
        for chunk in data.chunks(torch.arange(min(len(data), MOST_SNAPSHOTS))):
            states = data.read(torch.cat([chunk, chunk[-1:].add(1).clamp(max=len(data) - 1)]))
            aligned = states if model.chart.modes else symmetry.aligned(states)
            charted = model.basis.project(model.chart.split(aligned)[0])
            # A pattern leaps at a domain's edge and at the slice's border, where a state does not.
            moves = [rows.diff(dim=0).flatten(1).norm(dim=1) for rows in (states, charted)]
            patterns.append(charted[:-1])
            strides.append(torch.minimum(*moves))
        joined = torch.cat(patterns)
        return cls(data, symmetry, joined - joined.mean(0), torch.cat(strides))

    def periodic(self, most: int, longest: int) -> list[Loops]:
        """The `most` promising near-returns within `longest` steps that differ from each other."""
        returns = torch.cat(
            [self._returns(first, longest) for first in range(0, len(self.patterns), WINDOW)]
        )
        # A short loop is cheaper to try, and likelier to close.
        starts, lags = returns[(returns[:, 2] * returns[:, 1]).argsort(), :2].long().T
        sums = self.patterns[:, :16].double().cumsum(0)
        means = (sums[starts + lags] - sums[starts]) / lags[:, None]
        marks = torch.cat([means / self._spread, lags.log()[:, None]], 1)
        return [self._loop(int(starts[i]), int(lags[i])) for i in _apart(marks, ALIKE, most)]

    def steady(self) -> list[Loops]:
        starts = self.data.runs.starts(1)
        starts = starts[starts < len(self.patterns) - 1]
        starts = starts[self.strides[starts].argsort()[: len(starts) // 20 + 1]]
        starts = starts[_apart(self.patterns[starts] / self._spread, 0.3, STEADY_GUESSES)]
        states, shifts = self.data.read(starts), torch.zeros(len(starts), len(self.symmetry.shifts))
        periods = torch.full((len(starts),), STEPS_A_LEG / 4 * self.data.dt)
        return list(Loops.of(states[:, None], periods, 0 * starts, shifts, steady=True))

    @property
    def _spread(self) -> Tensor:
        return self.patterns[: WINDOW * 10].square().sum(1).mean().sqrt()

    def _returns(self, first: int, longest: int) -> Tensor:
        """Rows (start, lag, gap): nearer than any earlier return, and than its neighbours."""
        here, ahead = (self.patterns[first : first + WINDOW + more] for more in (0, longest + 1))
        lags, starts = torch.arange(longest + 2), torch.arange(len(here))[:, None]
        beyond = (lags > self.data.runs.remaining[first + starts]) | (starts + lags >= len(ahead))
        distances = torch.cdist(here, ahead).gather(1, (starts + lags).clamp(max=len(ahead) - 1))
        distances[beyond] = torch.nan
        dips = (distances < distances.roll(1, 1)) & (distances < distances.roll(-1, 1))
        dips &= (lags >= FEWEST_STEPS) & (lags <= longest)
        way = self.strides[first : first + len(ahead)].double().cumsum(0).float()
        travelled = way[(starts + lags).clamp(max=len(ahead) - 1)] - way[starts]
        gaps = distances / distances.nan_to_num().cummax(1).values.minimum(travelled / 3)
        distances = torch.where(dips & (gaps < WIDEST_GAP), gaps, torch.inf)
        distances[distances > distances.cummin(1).values] = torch.inf
        nearest = -max_pool1d(-distances.T, 2 * STEPS_A_LEG + 1, 1, STEPS_A_LEG).T
        nearest = -max_pool1d(-nearest, 5, 1, 2)
        found = ((distances == nearest) & distances.isfinite()).nonzero()
        rows = [first + found[:, 0], found[:, 1], distances[found[:, 0], found[:, 1]]]
        return torch.stack([row.double() for row in rows], 1)

    def _loop(self, start: int, lag: int) -> Loops:
        legs = legs_for(lag)
        times = torch.arange(legs) * lag / legs
        before, after = (self.data.read(start + times.long() + step) for step in (0, 1))
        nodes = before.lerp(after, times.frac().view(-1, *[1] * (before.ndim - 1)))
        end = self.data.read(torch.tensor([start + lag]))
        element, shift, _ = relation(self.symmetry, nodes[:1], end)
        return Loops.of(nodes[None], torch.tensor([lag * self.data.dt]), element, shift)


def _apart(marks: Tensor, gap: float, most: int) -> list[int]:
    """The first `most` rows that are each more than `gap` from those taken before."""
    taken: list[int] = []
    free = torch.ones(len(marks), dtype=torch.bool)
    while len(taken) < most and free.any():
        taken.append(int(free.byte().argmax()))
        free &= (marks - marks[taken[-1]]).norm(dim=1) > gap
    return taken
