"""Long forecasts: whether they survive, and whether their statistics are the system's."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import Runs, Trajectories, chunk_length, spread
from symred.evaluation.bench import Bench, Series
from symred.interfaces import JointPdf

BINS = 24
DIVERGED_NORM = 10.0
FROZEN_VARIANCE = 0.01
LATE_SAMPLES = 200
LONGEST = 10_001


@dataclass(frozen=True)
class Distribution:
    """Histograms of two observables, and total-variation distances to the held-out truth."""

    pdf: JointPdf
    limits: list[tuple[float, float]]
    truth: Tensor
    model: Tensor
    distance: float
    sampling_distance: float
    """Of the training data: what two true samples differ by."""


@dataclass(frozen=True)
class LongTime:
    forecasts: Series
    diverged: int
    frozen: int
    distributions: list[Distribution]
    seconds: float
    """The processor time that the forecasts took, in the latent."""


def long_time(bench: Bench, train: Trajectories) -> LongTime:
    forecasts, frozen, seconds = _forecast(bench)
    largest = DIVERGED_NORM * bench.truth.norms.max()
    diverged = ~(forecasts.norms <= largest).view(len(frozen), -1).all(1)
    system, names = bench.setup.system, list(bench.truth.observables)
    pdfs = system.joint_pdfs() or ([JointPdf(names[0], names[1])] if len(names) > 1 else [])
    other = bench.series(map(train.read, train.chunks()), train.runs)
    distributions = [_distribution(pdf, bench.truth, forecasts, other) for pdf in pdfs]
    counts = int(diverged.sum()), int((frozen & ~diverged).sum())
    return LongTime(forecasts, *counts, distributions, seconds)


def phase_msd(series: Series, lags: list[int]) -> Tensor:
    """⟨|φ(t + lag) - φ(t)|²⟩ over all t, for each lag."""

    def at(lag: int) -> Tensor:
        starts = series.runs.starts(lag)
        return (series.phases[starts + lag] - series.phases[starts]).square().sum(1).mean()

    return torch.stack([at(lag) for lag in lags])


def transitions(series: Series, elements: int) -> Tensor:
    """The chance of being in the column's chart one step after being in the row's."""
    starts = series.runs.starts(1)
    pairs = series.elements[starts] * elements + series.elements[starts + 1]
    counts = pairs.bincount(minlength=elements**2).view(elements, elements)
    return counts / counts.sum(1, keepdim=True).clamp(min=1)


def histogram(series: Series, pdf: JointPdf, limits: list[tuple[float, float]]) -> Tensor:
    """Shares of all the snapshots, so that those out of range count against a model."""
    x, y = (series.observables[name].double().numpy() for name in (pdf.x, pdf.y))
    return torch.from_numpy(np.histogram2d(x, y, BINS, limits)[0] / len(x))


def total_variation(first: Tensor, second: Tensor) -> float:
    """Half the summed difference, with all that is out of range as one more bin."""
    return float((first - second).abs().sum() + (first.sum() - second.sum()).abs()) / 2


def _distribution(pdf: JointPdf, truth: Series, model: Series, other: Series) -> Distribution:
    limits = [pdf.limits or _padded_range(truth.observables[name]) for name in (pdf.x, pdf.y)]
    true, forecast, second = (histogram(series, pdf, limits) for series in (truth, model, other))
    distances = total_variation(true, forecast), total_variation(true, second)
    return Distribution(pdf, limits, true, forecast, *distances)


def _padded_range(values: Tensor) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = max(0.05 * (high - low), 1e-4 * max(-low, high)) or 1.0
    return low - margin, high + margin


def _forecast(bench: Bench) -> tuple[Series, Tensor, float]:
    """The long forecasts, which of them are frozen, and the seconds that they took."""
    count, runs = bench.setup.config.evaluation.long_forecasts, bench.test.runs
    length = min(max(runs.lengths), LONGEST)
    starts = runs.firsts[:count] if len(runs.lengths) >= count else bench.starts(0, count)
    code, started = bench.encode(bench.test.read(starts)), time.process_time()
    path = bench.model.evolve(code, length - 1)
    seconds = time.process_time() - started
    piece = chunk_length(bench.test.layout)
    pieces = [(run, first) for run in range(len(starts)) for first in range(0, length, piece)]
    chunks = (bench.decode(path[run, first : first + piece]) for run, first in pieces)
    series = bench.series(chunks, Runs([length] * len(starts)))

    def late_variance(states: Tensor) -> Tensor:
        return bench.setup.symmetry.aligned(states).var(0, correction=0).mean()

    def late(length: int) -> Tensor:
        return length // 2 + spread(length - length // 2, LATE_SAMPLES)

    ends = zip(runs.firsts[:count], runs.lengths, strict=False)
    true = torch.stack([late_variance(bench.test.read(first + late(n))) for first, n in ends])
    times = late(length).numpy()
    own = torch.stack([late_variance(bench.decode(path[run, times])) for run in range(len(starts))])
    # Where the truth itself comes to rest from the same start, a forecast may too.
    usual = true.minimum(true.mean()) if len(true) == len(own) else true.mean()
    return series, (own < FROZEN_VARIANCE * usual) & (usual > bench.rounding), seconds
