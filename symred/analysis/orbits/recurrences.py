"""First guesses: stretches of the data that nearly close, and moments at which it nearly rests."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from symred.analysis.orbits.shooting import ShootingGuesses, nearest_image
from symred.data.trajectories import Trajectories
from symred.interfaces import SymmetryGroup
from symred.model import ReducedModel

STEPS_A_SEGMENT = 20
"""The longest segment, in steps of the data. Data that resolves its motion takes many more steps to
amplify an error much, so each segment stays well conditioned."""
MOST_SNAPSHOTS, WINDOW = 200_000, 1000
"""How many snapshots are searched, and how many at once. These bound the time and the memory."""
FEWEST_STEPS = 4
"""An orbit of fewer steps is not resolved by the data."""

# The values below are heuristics. They decide which guesses are tried, and so which orbits are
# found, but never whether an orbit is right.
WIDEST_GAP = 0.35
"""The largest distance between the ends of a stretch, over how far it strays in between."""
ALIKE, COMPARED_MODES = 0.03, 16
"""Stretches count as one if their lengths, and the means of their leading modes, differ by less
than this share."""
STEADY_GUESSES, SLOWEST, STEADY_APART = 12, 20, 0.3
"""Up to 12 guesses of steady states are taken from the slowest twentieth of the snapshots. They lie
at least 0.3 of the data's spread apart."""


def segments_for(steps: float) -> int:
    """The segments for an orbit of so many steps: a power of two, so that guesses share a batch."""
    return 1 << max(0, math.ceil(math.log2(steps / STEPS_A_SEGMENT)))


@dataclass(frozen=True)
class Recurrences:
    """A search of the data for near-recurrences: times t and lags T with p(t + T) ≈ p(t).

    Here p is the pattern, which is the state with the symmetry taken out.
    """

    data: Trajectories
    symmetry: SymmetryGroup
    patterns: Tensor
    """The centred basis coordinates (snapshot, size) of the patterns in the model's chart."""
    step_lengths: Tensor
    """The distance (snapshot,) from each snapshot to the next, but for the symmetry."""

    @classmethod
    def of(
        cls, data: Trajectories, symmetry: SymmetryGroup, model: ReducedModel | None
    ) -> Recurrences:
        """Take the symmetry out of the normalised `data`: the shifts, and whatever else the chart
        of a model does."""
        patterns, step_lengths = [], []
        for chunk in data.chunks(torch.arange(min(len(data), MOST_SNAPSHOTS))):
            states = data.read(torch.cat([chunk, chunk[-1:].add(1).clamp(max=len(data) - 1)]))
            aligned = states if model and model.chart.modes else symmetry.aligned(states)
            charted = (
                model.basis.project(model.chart.split(aligned)[0]) if model else aligned.flatten(1)
            )
            # A pattern leaps at a domain's edge and at the slice's border, where a state does not.
            moves = [rows.diff(dim=0).flatten(1).norm(dim=1) for rows in (states, charted)]
            patterns.append(charted[:-1])
            step_lengths.append(torch.minimum(*moves))
        joined = torch.cat(patterns)
        return cls(data, symmetry, joined - joined.mean(0), torch.cat(step_lengths))

    def periodic(self, most: int, longest: int) -> list[ShootingGuesses]:
        """The `most` promising near-returns within `longest` steps that differ from each other."""
        returns = torch.cat(
            [self._returns(first, longest) for first in range(0, len(self.patterns), WINDOW)]
        )
        # A short guess is cheaper to try, and likelier to close.
        starts, lags = returns[(returns[:, 2] * returns[:, 1]).argsort(), :2].long().T
        sums = self.patterns[:, :COMPARED_MODES].double().cumsum(0)
        means = (sums[starts + lags] - sums[starts]) / lags[:, None]
        features = torch.cat([means / self._spread, lags.log()[:, None]], 1)
        return [self._guess(int(starts[i]), int(lags[i])) for i in _apart(features, ALIKE, most)]

    def steady(self) -> list[ShootingGuesses]:
        """Guesses of equilibria and travelling waves, from moments at which the pattern rests."""
        starts = self.data.runs.starts(1)
        starts = starts[starts < len(self.patterns) - 1]
        starts = starts[self.step_lengths[starts].argsort()[: len(starts) // SLOWEST + 1]]
        starts = starts[_apart(self.patterns[starts] / self._spread, STEADY_APART, STEADY_GUESSES)]
        states, shifts = self.data.read(starts), torch.zeros(len(starts), len(self.symmetry.shifts))
        periods = torch.full((len(starts),), STEPS_A_SEGMENT / 4 * self.data.dt)
        return list(ShootingGuesses.of(states[:, None], periods, 0 * starts, shifts, steady=True))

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
        arc_length = self.step_lengths[first : first + len(ahead)].double().cumsum(0).float()
        travelled = arc_length[(starts + lags).clamp(max=len(ahead) - 1)] - arc_length[starts]
        # A circle's diameter is about a third of its length. That bound ignores a pattern's leaps.
        gaps = distances / distances.nan_to_num().cummax(1).values.minimum(travelled / 3)
        distances = torch.where(dips & (gaps < WIDEST_GAP), gaps, torch.inf)
        distances[distances > distances.cummin(1).values] = torch.inf
        # Keep the best return within a segment's length in its start, and two steps in its lag.
        nearest = -max_pool1d(-distances.T, 2 * STEPS_A_SEGMENT + 1, 1, STEPS_A_SEGMENT).T
        nearest = -max_pool1d(-nearest, 5, 1, 2)
        found = ((distances == nearest) & distances.isfinite()).nonzero()
        rows = [first + found[:, 0], found[:, 1], distances[found[:, 0], found[:, 1]]]
        return torch.stack([row.double() for row in rows], 1)

    def _guess(self, start: int, lag: int) -> ShootingGuesses:
        segments = segments_for(lag)
        times = torch.arange(segments) * lag / segments
        before, after = (self.data.read(start + times.long() + step) for step in (0, 1))
        nodes = before.lerp(after, times.frac().view(-1, *[1] * (before.ndim - 1)))
        end = self.data.read(torch.tensor([start + lag]))
        element, shift, _ = nearest_image(self.symmetry, nodes[:1], end)
        return ShootingGuesses.of(nodes[None], torch.tensor([lag * self.data.dt]), element, shift)


def _apart(features: Tensor, gap: float, most: int) -> list[int]:
    """The first `most` rows that are each more than `gap` from those taken before."""
    taken: list[int] = []
    free = torch.ones(len(features), dtype=torch.bool)
    while len(taken) < most and free.any():
        taken.append(int(free.byte().argmax()))
        free &= (features - features[taken[-1]]).norm(dim=1) > gap
    return taken
