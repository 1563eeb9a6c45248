"""The samples of all trajectories in one table, with what can be said of them without a law."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from symred.data.controls import ControlSpace
from symred.data.samples import Samples
from symred.errors import UserError
from symred.numerics.compiled import Array
from symred_plugins.sindy.measurements.controls import Controls
from symred_plugins.sindy.measurements.noise import Noise, differences, smoothed

FAR_FROM_ZERO = 20
"""Powers of a variable that lies so many of its ranges from zero all look alike."""
LONGEST_STEP = 1.6
"""In typical steps. Longer ones get empty samples within them, so that one integrator suits all."""
PRECISION = 3e-6
"""The share of a variable's range below which a miss means nothing: single precision, or a good
solver, leaves a tenth of this."""
COARSE = 0.05
"""High differences of this share of the spread may as well come from long steps as from noise."""
RELATED = 0.7
TURNS = (2 * math.pi, 360.0)
PIECE, TIME_SCALES_A_PIECE = 250, 12


@dataclass(frozen=True, eq=False)
class Record:
    """Samples laid end to end, with angles unwrapped, and measured from `centre`.

    The variables are the state's, and then any `controls`. Those are known exactly, and have no
    equation.
    """

    times: Array
    values: Array
    """(sample, variable), with NaN where nothing was measured."""
    runs: Array
    """The trajectory that each sample belongs to."""
    guess: Array
    """The values, smoothed and without gaps."""
    noise: Noise
    centre: Array
    turns: Array
    """The period of each variable that is an angle and wraps, and zero for the others."""
    lows: Array
    """The value at which each such angle starts again."""
    coarse: bool
    """Whether neighbouring samples differ so much that noise cannot be told from the signal."""
    order: int = 1
    discrete: bool = False
    precision: float = PRECISION
    controls: Controls | None = None
    lagged: bool = False
    """Whether the state's later variables are only the past of its first."""

    @classmethod
    def of(
        cls,
        samples: Sequence[Samples],
        order: int = 1,
        centre: Array | None = None,
        turns: Array | None = None,
    ) -> Self:
        """The record of trajectories of shape (time, variable). By default they decide the rest."""
        times = np.concatenate([run.times.numpy() for run in samples])
        values = np.concatenate([run.values.numpy() for run in samples])
        runs = np.repeat(np.arange(len(samples)), [len(run.times) for run in samples])
        size, seen = values.shape[1] // order, np.isfinite(values)
        if not seen[:, :size].any(0).all():
            raise UserError("Each variable needs at least one measured value.")
        for i in size + np.flatnonzero(~seen[:, size:].any(0)):
            own = seen[:, i - size]
            values[own, i] = np.gradient(values[own, i - size], times[own])
        if turns is None:
            turns = np.array(
                [_turn(column, runs) * (i < size) for i, column in enumerate(values.T)]
            )
        lows = np.where(np.nanmin(values, 0) < -turns / 4, -turns / 2, 0)
        for i in np.flatnonzero(turns):
            values[seen[:, i], i] = _unwrapped(values[seen[:, i], i], runs[seen[:, i]], turns[i])
        centre = _centre(values) * (turns == 0) if centre is None else centre
        times, values, runs = _without_long_steps(times, values - centre, runs)
        noise = Noise.of(differences(times, values, runs), values + centre)
        variances = noise.variances(values + centre)
        coarse = bool((variances.mean(0) >= COARSE**2 * np.nanvar(values, 0)).mean() > 0.5)
        guess = smoothed(times, values, runs, variances)
        if coarse and np.median(_correlations(values, runs)) < RELATED:
            guess = np.where(np.isfinite(values), values, guess)
        return cls(times, values, runs, guess, noise, centre, turns, lows, coarse, order)

    def driven(
        self, samples: Sequence[Samples], space: ControlSpace, centre: Array | None = None
    ) -> Self:
        """With the controls of the `samples` that it was made of as further variables, if any."""
        if not space:
            return self
        controls = Controls.of(samples, np.split(self.times, self.bounds[1:-1]), space)
        centre = _centre(controls.at_samples) if centre is None else centre
        controls = replace(controls, courses=controls.courses - centre)
        zeros, noise = np.zeros(len(centre)), self.noise
        return replace(
            self,
            values=np.c_[self.values, controls.at_samples],
            guess=np.c_[self.guess, controls.around_samples(self.bounds[:-1])],
            noise=Noise(np.r_[noise.constant, zeros], np.r_[noise.proportional, zeros]),
            centre=np.r_[self.centre, centre],
            turns=np.r_[self.turns, zeros],
            lows=np.r_[self.lows, zeros],
            controls=controls,
        )

    @property
    def size(self) -> int:
        """The number of the state's variables."""
        return len(self.centre) - len(self.space.names)

    @cached_property
    def space(self) -> ControlSpace:
        """That of the controls; false if there are none."""
        return self.controls.space if self.controls else ControlSpace()

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def measured(self) -> Array:
        """Which values count. At order 2 the rates do not: most were derived from the values."""
        counted = np.arange(len(self.centre)) < (1 if self.lagged else self.size // self.order)
        return np.asarray(np.isfinite(self.values) & counted)

    @cached_property
    def filled(self) -> Array:
        """The values as measured, with the guess in their gaps."""
        return np.where(np.isfinite(self.values), self.values, self.guess)

    @cached_property
    def ranges(self) -> Array:
        """How far each variable varies; an angle by at most a turn, and a constant by one."""
        ranges = np.ptp(self.guess, axis=0)
        ranges = np.where(self.turns, np.minimum(ranges, self.turns), ranges)
        return np.asarray(np.where(self.constant | (ranges == 0), 1.0, ranges))

    @cached_property
    def constant(self) -> Array:
        """Which variables never change. A control does if a symmetry changes it."""
        constant = np.nanmax(self.values, 0) == np.nanmin(self.values, 0)
        constant[self.size :] = [name in self.space.constant for name in self.space.names]
        return np.asarray(constant)

    @cached_property
    def spreads(self) -> Array:
        """The standard deviation of each variable."""
        return np.asarray(np.clip(self.guess.std(0), self.ranges / 100, self.ranges / 2))

    @cached_property
    def box(self) -> Array:
        """The bounds (2, variable) at which a path counts as lost."""
        return np.stack([self.guess.min(0) - 3 * self.ranges, self.guess.max(0) + 3 * self.ranges])

    @cached_property
    def bounds(self) -> Array:
        """The first sample of each run, and then the count of samples."""
        return np.concatenate([[0], np.flatnonzero(np.diff(self.runs)) + 1, [len(self)]])

    @cached_property
    def step(self) -> float:
        """The mean time between two samples."""
        return float(np.diff(self.times)[np.diff(self.runs) == 0].mean())

    @cached_property
    def even(self) -> bool:
        """Whether all steps are equally long."""
        return bool(np.allclose(np.diff(self.times)[np.diff(self.runs) == 0], self.step, 1e-3, 0))

    @cached_property
    def longest(self) -> int:
        """The samples in the longest run."""
        return int(np.diff(self.bounds).max())

    @cached_property
    def time_scale(self) -> int:
        """The samples in which the state moves by about its spread: a radian of a cycle."""
        steps, scaled = (
            1,
            (self.guess / self.spreads)[:, np.flatnonzero(~self.constant[: self.size])],
        )
        while 16 * steps < self.longest:
            moved = (scaled[steps:] - scaled[:-steps])[self.runs[steps:] == self.runs[:-steps]]
            if np.square(moved).mean() > 0.8:
                break
            steps += 1 + steps // 4
        return steps

    def pieces(self, length: int) -> Array:
        """The bounds of nearly equal pieces, of at most `length` samples and within one run."""
        firsts, sizes = self.bounds[:-1], np.diff(self.bounds)
        counts = -(-sizes // length)
        run = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
        return np.append(firsts[run] + place * sizes[run] // counts[run], len(self))

    def part(self, most: int) -> Self:
        """About `most` samples: the pieces that move most, and as many from all over the record."""
        if len(self) <= most:
            return self
        bounds = self.pieces(min(most // 4, max(PIECE, TIME_SCALES_A_PIECE * self.time_scale)))
        count, scaled = len(bounds) - 1, self.guess / self.spreads
        motion = np.maximum.reduceat(scaled, bounds[:-1]) - np.minimum.reduceat(scaled, bounds[:-1])
        wanted = max(2, most * count // len(self))
        liveliest = np.argsort(-motion.sum(1))[: wanted // 4]
        spread = np.linspace(0, count - 1, wanted - len(liveliest)).astype(int)
        piece = np.repeat(np.arange(count), np.diff(bounds))
        kept = np.isin(piece, np.union1d(liveliest, spread))
        return self.only(kept, self.runs + np.cumsum(~kept))

    def only(self, kept: Array, runs: Array) -> Self:
        """The samples that are marked as kept, in these runs."""
        parts = {name: getattr(self, name)[kept] for name in ("times", "values", "guess")}
        return replace(
            self, runs=runs[kept], controls=self.controls and self.controls[kept], **parts
        )

    def as_map(self) -> Self:
        """The same samples as iterates of a map, which no smoothing suits."""
        guess = np.where(np.isfinite(self.values), self.values, np.nanmean(self.values, 0))
        return replace(self, guess=guess, discrete=True)


def _turn(values: Array, runs: Array) -> float:
    """The period, if the variable fills one turn and jumps by one where it else moves little."""
    seen = np.isfinite(values)
    steps = abs(np.diff(values[seen]))[np.diff(runs[seen]) == 0]
    for turn in TURNS if len(steps) else ():
        jumps = steps > turn / 2
        small = np.where(jumps, abs(steps - turn), steps)
        if jumps.any() and np.ptp(values[seen]) < 1.15 * turn and small.max() < turn / 4:
            return turn
    return 0.0


def _unwrapped(angles: Array, runs: Array, turn: float) -> Array:
    """Without jumps, and with each run starting where it did."""
    added = np.unwrap(angles, period=turn) - angles
    return np.asarray(angles + added - added[np.searchsorted(runs, runs)])


def _correlations(values: Array, runs: Array) -> Array:
    """Of each variable with itself one sample on."""
    steps = np.nan_to_num(np.diff(values, axis=0)[np.diff(runs) == 0])
    return np.asarray(1 - np.square(steps).mean(0) / (2 * np.nanvar(values, 0) + 1e-300))


def _centre(values: Array) -> Array:
    """A round number near each variable that lies far from zero, and zero for the others."""
    means, ranges = np.nanmean(values, 0), np.nanmax(values, 0) - np.nanmin(values, 0)
    return np.array(
        [
            round(mean, -math.floor(math.log10(size)))
            if abs(mean) > FAR_FROM_ZERO * size > 0
            else 0
            for mean, size in zip(means.tolist(), ranges.tolist(), strict=True)
        ],
        float,
    )


def _without_long_steps(times: Array, values: Array, runs: Array) -> tuple[Array, Array, Array]:
    steps = np.where(np.diff(runs) == 0, np.diff(times), 0)
    if not steps.any():
        return times, values, runs
    typical = max(np.median(steps[steps > 0]), steps[steps > 0].mean())
    parts = np.append(np.where(steps > LONGEST_STEP * typical, np.ceil(steps / typical), 1), 1)
    source = np.repeat(np.arange(len(times)), parts.astype(int))
    place = np.arange(len(source)) - (np.cumsum(parts) - parts)[source]
    filled = times[source] + place * (np.append(steps, 0) / parts)[source]
    return filled, np.where(place[:, None] == 0, values[source], np.nan), runs[source]
