"""The statistics of long forecasts: joint distributions, phase diffusion and changes of chart."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symred.analysis.evaluation_data import Series
from symred.analysis.rollouts import Rollouts
from symred.data.trajectories import Runs, Trajectories, chunk_length
from symred.interfaces import JointPdf

BINS = 24
"""Along each observable: a hundred thousand snapshots then fill a typical bin to a few percent."""


@dataclass(frozen=True)
class Distribution:
    """Histograms of two observables, and total-variation distances to the held-out truth."""

    pdf: JointPdf
    limits: list[tuple[float, float]]
    truth: Tensor
    model: Tensor
    distance: float
    sampling_distance: float
    """What two true samples differ by."""


@dataclass(frozen=True)
class LongTime:
    """The observables along all the long forecasts, and their distributions."""

    forecasts: Series
    distributions: list[Distribution]


def long_time(rollouts: Rollouts, samples: tuple[Trajectories, Trajectories]) -> LongTime:
    """The statistics of long forecasts, beside the difference of two true `samples`."""
    bench, length, piece = rollouts.bench, rollouts.steps + 1, chunk_length(samples[0].layout)
    pieces = [(run, first) for run in range(rollouts.count) for first in range(0, length, piece)]
    chunks = (
        bench.model.states_of(rollouts.path[run, first : first + piece]) for run, first in pieces
    )
    forecasts = bench.series(chunks, Runs([length] * rollouts.count))
    names = list(bench.truth.observables)
    pdfs = bench.presentation.joint_pdfs() or (
        [JointPdf(names[0], names[1])] if len(names) > 1 else []
    )
    true = [
        bench.truth
        if data is bench.test
        else bench.series(map(data.read, data.chunks()), data.runs)
        for data in samples
    ]
    return LongTime(forecasts, [_distribution(pdf, bench.truth, forecasts, true) for pdf in pdfs])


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


def _distribution(
    pdf: JointPdf, truth: Series, model: Series, samples: list[Series]
) -> Distribution:
    limits = [pdf.limits or _padded_range(truth.observables[name]) for name in (pdf.x, pdf.y)]
    true, forecast, *pair = (histogram(series, pdf, limits) for series in (truth, model, *samples))
    distances = total_variation(true, forecast), total_variation(*pair)
    return Distribution(pdf, limits, true, forecast, *distances)


def _padded_range(values: Tensor) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = max(0.05 * (high - low), 1e3 * torch.finfo(values.dtype).eps * max(-low, high)) or 1.0
    return low - margin, high + margin
