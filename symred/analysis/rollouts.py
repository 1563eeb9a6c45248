"""Long forecasts from snapshots of the data, each beside what really followed."""

import time
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.data.trajectories import chunk_length, spread
from symred.model import Code

FOLLOWED = 0.75
"""With fewer runs than forecasts, these start in the first quarter of a run and last this share of
it, so that the truth is known for all of each."""
FURTHER_STARTS = 48
"""With the long forecasts, enough for a mean error that is good to about a tenth."""

LATENTS_AT_ONCE, FEWEST_STARTS = 1 << 13, 4
"""A model of whole fields costs as much to run as a solver, so it gets fewer starts."""


@dataclass(frozen=True)
class Rollouts:
    """The first `count` forecasts have a truth throughout. Further ones start all over the data."""

    bench: EvaluationData
    starts: Tensor
    count: int
    path: Code
    seconds: float
    """The processor time that the forecasts took, in the latent."""

    @classmethod
    def of(cls, bench: EvaluationData, count: int, most_steps: int) -> Self:
        """`count` long forecasts, or as many as the data has starts for."""
        runs = bench.test.runs
        count = min(count, max(FEWEST_STARTS, LATENTS_AT_ONCE // bench.model.dimension))
        steps = min(most_steps, max(runs.lengths) - 1)
        whole = runs.firsts[torch.tensor(runs.lengths) > steps]
        if len(whole) >= count:
            long = whole[spread(len(whole), count)]
        else:
            steps = min(steps, max(1, round(FOLLOWED * (max(runs.lengths) - 1))))
            long = bench.starts(steps, count)
        most = min(chunk_length(bench.test.layout), LATENTS_AT_ONCE // bench.model.dimension)
        further = bench.starts(1, min(FURTHER_STARTS, max(FEWEST_STARTS, most)))
        starts = torch.cat([long, further])
        code, started = bench.code_at(starts), time.process_time()
        path = bench.model.path_from(code, steps, bench.courses(starts, steps))
        return cls(bench, starts, len(long), path, time.process_time() - started)

    @property
    def steps(self) -> int:
        """The length of each forecast."""
        return self.path.shape[1] - 1
