"""Whether long forecasts stay in the data's range, move while it moves, and look like it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.rollouts import Rollouts
from symred.data.trajectories import chunk_length, spread
from symred.numerics.pod import pod

LATE_SAMPLES, EARLY_SAMPLES = 200, 50
"""Times looked at in the second and in the first half of each long forecast."""
FEATURES = 8
"""Leading principal components whose distributions are compared. They hold most of the variance."""
BEYOND, DIVERGED = 1.5, 10.0
"""A forecast has left the data's range, or has diverged, at so many times the data's radius."""
FROZEN = 0.01
"""A forecast has frozen if its late variance is under this share of its truth's."""
BY_CHANCE = 2.0
"""Standard deviations of a sign test. It lets four forecasts settle before their truth does."""
NEGLIGIBLE = 1e-3
"""A variance under this share of all the data's is no motion to speak of."""
ABOVE_BLUR = 25
"""A steady pattern seems to vary by the error of interpolation, which is to count for little."""
NOISE_BLURRED = 3
"""On scattered points, interpolation changes white noise by up to so many times its own power."""
UNLIKE = 0.25
"""Distributions differ if, beyond what sampling explains, values must move by this share of the
data's deviation to turn one into the other. Halving an oscillation's amplitude takes 0.5."""


@dataclass(frozen=True)
class Patterns:
    """Patterns as points whose distances are those of the data's inner product."""

    bench: EvaluationData
    """Of the training data."""

    def of_snapshots(self, bench: EvaluationData, indices: Tensor) -> Tensor:
        """The points of these snapshots, of shape (*indices.shape, coordinate)."""
        chunks = map(bench.test.read, bench.test.chunks(indices.flatten()))
        coordinates = torch.cat(
            [bench.parts.basis.project(bench.chart.split(c)[0]) for c in chunks]
        )
        return self.of_coordinates(coordinates).view(*indices.shape, -1)

    def of_coordinates(self, coordinates: Tensor) -> Tensor:
        """The points of patterns that are given by their basis coordinates."""
        return coordinates.double() * self._lengths

    @cached_property
    def sample(self) -> Tensor:
        """Points spread over the training data."""
        return self.of_snapshots(self.bench, self.bench.test.survey_indices(2048))

    @cached_property
    def variance(self) -> float:
        """Of the patterns; for a wave that only travels, a small part of that of the states."""
        whole = float((self.bench.sample * self.bench.factors).var(0).sum())
        unresolved = min(ABOVE_BLUR * self.blur, whole / 2)
        return max(float(self.sample.var(0).sum()), NEGLIGIBLE * whole, unresolved)

    @cached_property
    def blur(self) -> float:
        """The squared error of interpolation in a snapshot, beyond what it does to noise."""
        bench = self.bench
        return max(0.0, bench.chart.blur(bench.test.sample(16)) - NOISE_BLURRED * bench.noise)

    @cached_property
    def axes(self) -> Tensor:
        """The leading principal axes of those, as columns."""
        return pod([self.sample[:: 1 + len(self.sample) // 512] - self.sample.mean(0)], FEATURES)[
            1
        ].T

    @cached_property
    def _lengths(self) -> Tensor:
        return (self.bench.factors.view(-1, 1) * self.bench.model.basis.lengths).flatten().double()


@dataclass(frozen=True)
class Behaviour:
    """How many long forecasts there are, and how many of them fail in each way."""

    count: int
    diverged: int
    strayed: int
    """Those that left the data's range, the diverged ones among them."""
    frozen: int
    unlike: bool
    """Whether the late forecasts are distributed differently from the data."""

    @classmethod
    def of(cls, rollouts: Rollouts, patterns: Patterns, time_scale: int) -> Self:
        """`time_scale` is in steps: how long a pattern takes to move by its own spread."""
        bench, steps, starts = rollouts.bench, rollouts.steps, rollouts.starts[: rollouts.count]
        most = min(LATE_SAMPLES, max(16, 32 * chunk_length(bench.test.layout) // len(starts)))
        late = steps - spread(steps - steps // 2 + 1, most).flip(0)
        times = torch.cat([spread(steps // 2, min(most, EARLY_SAMPLES)), late])
        truth = patterns.of_snapshots(bench, starts[:, None] + times)
        coordinates = bench.model.coordinates_of(rollouts.path[:, times.numpy()])
        model = patterns.of_coordinates(coordinates).view_as(truth)

        centre = patterns.sample.mean(0)
        radii = [(points - centre).norm(dim=-1).max() for points in (patterns.sample, truth)]
        reach = (model - centre).norm(dim=2).amax(1) / max(*radii, patterns.variance**0.5)
        strayed = ~(reach <= BEYOND)

        truth, model = truth[~strayed, -len(late) :], model[~strayed, -len(late) :]
        floor = NEGLIGIBLE * patterns.variance + 2 * (bench.noise + patterns.blur)
        frozen = count_frozen(truth, model, floor, patterns.variance) if len(truth) else 0

        unlike = False
        if len(truth):
            spans = torch.cat([starts.sort().values.diff(), torch.tensor([steps])]).clamp(
                max=steps // 2 + 1
            )
            moving = float(_variances(truth).mean()) / patterns.variance
            sampling = math.sqrt(moving * min(1, time_scale / int(spans.sum())))
            noise = math.sqrt(
                bench.noise / patterns.variance * min(1, FEATURES / bench.test.layout.size)
            )
            truth, model = (
                (p - centre) @ patterns.axes / patterns.variance**0.5 for p in (truth, model)
            )
            # The distance from the centre is the sharper test, since it does not wander as they do.
            true_radii, own_radii = (p.norm(dim=2, keepdim=True) for p in (truth, model))
            unlike = _differ(truth, model, 2 * sampling, noise) or _differ(
                true_radii, own_radii, sampling, noise
            )
        diverged = int((~(reach <= DIVERGED)).sum())
        return cls(len(starts), diverged, int(strayed.sum()), frozen, unlike)


def count_frozen(truth: Tensor, model: Tensor, floor: float, variance: float) -> int:
    """How many forecasts (forecast, time, coordinate) rest while their truth moves, beyond chance.

    Motion is a variance above the `floor`, and `variance` is that of all the data.
    """
    true, own = _variances(truth), _variances(model)
    froze = (own < FROZEN * true) & (true > floor)
    # Where quiet spells come at random, the truth is as often the one that is caught in one.
    early, late = int(froze.sum()), int(((true < FROZEN * own) & (own > floor)).sum())
    # Transient chaos ends at a random time, in a state in which other true runs have ended too.
    misses = torch.cdist(model[froze].mean(1), truth[true <= floor].mean(1)).square()
    are_true_ends = bool((misses < FROZEN * variance).any(1).all())
    chance = BY_CHANCE * math.sqrt(early + late) if are_true_ends else 0
    return early - late if early - late > chance else 0


def _variances(paths: Tensor) -> Tensor:
    return paths.var(1, correction=0).sum(1)


def _differ(truth: Tensor, model: Tensor, sampling: float, noise: float) -> bool:
    """By more than chance does, and than the truth's two halves do."""
    half = truth.shape[1] // 2
    drift = _distance(truth[:, :half], truth[:, -half:])
    return _distance(truth, model) > UNLIKE + max(sampling, drift) + noise


def _distance(first: Tensor, second: Tensor) -> float:
    """The Wasserstein distances of each feature's values, added in quadrature."""
    ordered = [points.flatten(0, 1).sort(0).values for points in (first, second)]
    return float((ordered[0] - ordered[1]).abs().mean(0).norm())
