"""Whether factoring the symmetry out makes this data any simpler."""

from typing import Any

from torch import Tensor

from symred.data.trajectories import Trajectories
from symred.evaluation.bench import Bench
from symred.numerics.pod import pod

SAMPLE = 768
HELPS = 0.8
"""The symmetry helps if it leaves at most this share of the error."""


def symmetry_benefit(bench: Bench, train: Trajectories) -> dict[str, Any] | None:
    """The held-out error of a few POD modes, as recorded and in the chart; None if it is trivial."""
    chart = bench.model.chart
    if len(chart.group) == 1 and not chart.modes:
        return None
    samples = (train.sample(SAMPLE), bench.test.sample(SAMPLE))
    modes = max(1, min(bench.model.dimension, train.layout.size // 2))
    recorded, charted = (
        _missed(*samples, modes),
        _missed(*(chart.split(s)[0] for s in samples), modes),
    )
    floor = 1e-8 * float(samples[1].square().mean())
    return {
        "modes": modes,
        "recorded": recorded,
        "charted": charted,
        "helps": charted + floor < HELPS * recorded,
    }


def _missed(train: Tensor, test: Tensor, count: int) -> float:
    mean = train.flatten(1).double().mean(0)
    modes, centred = pod([train.flatten(1) - mean], count)[1], test.flatten(1) - mean
    return float((centred - centred @ modes.T @ modes).square().mean())
