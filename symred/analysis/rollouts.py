"""Forecasts from snapshots of the data, each beside what really followed."""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.data.trajectories import chunk_length, spread
from symred.model import Code

LEADS = 28
"""Times ahead at which errors are taken, spaced geometrically: about 30% apart over 1,500 steps."""
LOST = 0.3
"""The error at which the forecast horizon ends. It is a convention: by eye, a forecast with this
error is still plainly the same state."""
FOLLOWED = 0.75
"""With fewer runs than forecasts, these start in the first quarter of a run and last this share of
it, so that the truth is known for all of each."""
FURTHER_STARTS = 48
"""With the long forecasts, enough for a mean error that is good to about a tenth."""
LATENTS_AT_ONCE, BRIEF_LATENTS, FEWEST_STARTS = 1 << 13, 1 << 9, 4
"""A model of whole fields costs as much to run as a solver, so it gets fewer starts. Each of its
errors is itself a mean over many points."""


@dataclass(frozen=True)
class Rollouts:
    """The first `count` forecasts are long, and have a truth throughout.

    Further ones start all over the data. They only measure how the error grows, and so they end
    once the truth is lost.
    """

    bench: EvaluationData
    starts: Tensor
    path: Code
    """Of the long forecasts, with the batch axes (count, time)."""
    reached: dict[int, Code]
    """By lead, the forecasts from as many of the `starts` as were followed that far."""
    errors: Tensor
    """Their mean error at each lead, over the mean distance between two training snapshots."""
    seconds: float
    """The processor time that the forecasts took, in the latent."""

    @classmethod
    def of(
        cls,
        bench: EvaluationData,
        train: EvaluationData,
        count: int,
        span: tuple[int, int],
        brief: bool = False,
    ) -> Self:
        """`count` long forecasts, or as many as the data has starts for.

        Args:
            bench: The model, and the trajectories to start from.
            train: The trajectories whose spread is the unit of errors.
            count: The most long forecasts.
            span: The fewest and the most steps of a forecast, as far as the data lasts.
            brief: Whether to take fewer starts, and to end the long forecasts with the others.
        """
        long, further, steps = _starts(bench, count, span[1], brief)
        starts = torch.cat([long, further])
        code, done, seconds = bench.code_at(starts), 0, 0.0
        legs, reached, errors = [], {}, []
        for lead in np.unique(np.geomspace(1, steps, LEADS).round().astype(int)).tolist():
            own, started = starts[: code.shape[0]], time.process_time()
            leg = bench.model.path_from(code, lead - done, bench.courses(own, lead - done, done))
            seconds += time.process_time() - started
            legs.append(leg[np.arange(len(long))])
            reached[lead] = code = leg[np.arange(len(own)), -1]
            errors.append(_error(bench, train, own, lead, code))
            if lead >= span[0] and max(errors) >= LOST:
                if brief:
                    break
                code = code[: len(long)]
            done = lead
        path = Code.joined([leg[:, :-1] for leg in legs] + [legs[-1][:, -1:]])
        return cls(bench, starts, path, reached, torch.stack(errors), seconds)

    @property
    def count(self) -> int:
        """The number of long forecasts."""
        return self.path.shape[0]

    @property
    def steps(self) -> int:
        """The length of each of them."""
        return self.path.shape[1] - 1

    def rows_at(self, lead: int) -> Tensor:
        """The forecasts that were followed to this lead, and whose truth is known there."""
        return _known(self.bench, self.starts[: self.reached[lead].shape[0]], lead)


def _starts(
    bench: EvaluationData, count: int, most_steps: int, brief: bool
) -> tuple[Tensor, Tensor, int]:
    """The snapshots that long and further forecasts start from, and the steps of the long ones."""
    runs = bench.test.runs
    affordable = (BRIEF_LATENTS if brief else LATENTS_AT_ONCE) // bench.model.dimension
    count = min(count, max(FEWEST_STARTS, affordable))
    steps = min(most_steps, max(runs.lengths) - 1)
    whole = runs.firsts[torch.tensor(runs.lengths) > steps]
    if len(whole) >= count:
        long = whole[spread(len(whole), count)]
    else:
        steps = min(steps, max(1, round(FOLLOWED * (max(runs.lengths) - 1))))
        long = bench.starts(steps, count)
    most = min(FURTHER_STARTS, chunk_length(bench.test.layout), affordable)
    return long, bench.starts(1, most if brief else max(FEWEST_STARTS, most)), steps


def _known(bench: EvaluationData, starts: Tensor, lead: int) -> Tensor:
    return (bench.test.runs.remaining[starts] >= lead).nonzero()[:, 0]


def _error(
    bench: EvaluationData, train: EvaluationData, starts: Tensor, lead: int, code: Code
) -> Tensor:
    distances = [
        train.distances(
            bench.model.states_of(code[rows.numpy()]), bench.test.read(starts[rows] + lead)
        )
        for rows in bench.test.chunks(_known(bench, starts, lead))
    ]
    return bench.mean_error(torch.cat(distances), train.apart[0])
