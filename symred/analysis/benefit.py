"""Whether factoring the symmetry out makes this data easier to compress. Forecasts may differ."""

from typing import Any

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.data.trajectories import Trajectories, chunk_length
from symred.numerics.pod import pod

SAMPLE = 768
"""Few enough that the nearest snapshot is still far, as it is wherever data is scarce."""
HELPS = 0.8
"""The symmetry helps compression if it leaves at most this share of the error."""


def symmetry_benefit(
    bench: EvaluationData, train: Trajectories, test: Trajectories
) -> dict[str, Any] | None:
    """Two held-out errors in the chart over the same as recorded; None if the chart is trivial.

    That of a few POD modes shows whether the data gets flatter, and that of the nearest training
    snapshot whether it gets denser.
    """
    chart = bench.chart
    if chart.is_trivial:
        return None
    known, held = train.sample(SAMPLE), test.sample(SAMPLE)
    modes = max(1, min(bench.model.dimension, train.layout.size // 2))
    floor, recorded = 1e-8 * held.square().mean(), _errors(known, held, modes)
    for states in (*known.split(size := chunk_length(train.layout)), *held.split(size)):
        states.copy_(chart.split(states)[0])
    charted = _errors(known, held, modes)
    flatter, denser = ((charted + floor) / (recorded + floor)).tolist()
    return {"pod_error": flatter, "nearest_error": denser, "helps": min(flatter, denser) < HELPS}


def _errors(train: Tensor, test: Tensor, count: int) -> Tensor:
    known, held = (states.flatten(1).to(torch.float64, copy=True) for states in (train, test))
    mean = known.mean(0)
    known, held = known.sub_(mean), held.sub_(mean)
    modes = pod([known], count)[1]
    nearest = torch.cdist(held, known).amin(1).square().mean() / len(mean)
    return torch.stack([held.addmm_(held @ modes.T, modes, alpha=-1).square_().mean(), nearest])
