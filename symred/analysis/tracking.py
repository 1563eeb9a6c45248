"""Short-time tracking: how fast forecasts leave the true trajectories."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from symred.analysis.evaluation_data import EvaluationData
from symred.model import ReducedModel

CURVE_POINTS = 20
"""Times on the plotted curve. Each costs a decoding of every forecast."""


@dataclass(frozen=True)
class Tracking:
    """e(t): the mean distance to the truth over that between two random true snapshots."""

    steps: list[int]
    curves: dict[str, Tensor]
    typical_start: int
    """The snapshot whose forecast has the median error, among the bursting ones if any are."""


def track(bench: EvaluationData, baseline: ReducedModel | None) -> Tracking:
    """The tracking error of the model, of standing still and of any baseline, against time."""
    horizon, aligned = bench.report_steps[-1], bench.symmetry.aligned
    steps = sorted({*range(0, horizon, max(1, horizon // CURVE_POINTS)), *bench.report_steps})
    starts = bench.starts(horizon, bench.settings.starts)
    pieces = [_errors(bench, baseline, chunk, steps) for chunk in bench.test.chunks(starts)]
    errors = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}

    shuffle = torch.randperm(len(bench.sample), generator=torch.Generator().manual_seed(0))
    apart, aligned_apart = (
        bench.distances(states, states[shuffle]).mean()
        for states in (bench.sample, aligned(bench.sample))
    )
    # A wave that only travels has one pattern, so its errors count against the unaligned distance.
    aligned_apart = aligned_apart if aligned_apart > 1e-3 * apart else apart
    errors = {
        n: table / (apart if n == "unaligned" else aligned_apart) for n, table in errors.items()
    }
    curves = {name: table.mean(0) for name, table in errors.items()}

    shown = torch.ones(len(starts), dtype=torch.bool)
    if (flags := _bursting(bench)) is not None:
        bursting = flags[starts]
        curves["quiescent"] = errors["aligned"][~bursting].mean(0)
        curves["bursting"] = errors["aligned"][bursting].mean(0)
        shown = bursting if bursting.any() else shown
    ranking = errors["aligned"][shown].mean(1).argsort()
    return Tracking(steps, curves, int(starts[shown][ranking[len(ranking) // 2]]))


def _errors(
    bench: EvaluationData, baseline: ReducedModel | None, starts: Tensor, steps: list[int]
) -> dict[str, Tensor]:
    model, first, columns = bench.model, bench.test.read(starts), []
    path = bench.forecast(starts, steps[-1])
    plain = bench.forecast(starts, steps[-1], baseline) if baseline else None
    for step in steps:
        truth, forecast = bench.test.read(starts + step), model.states_of(path[:, step])
        column = {
            "aligned": bench.aligned_distances(forecast, truth),
            "unaligned": bench.distances(forecast, truth),
            "persistence": bench.aligned_distances(first, truth),
        }
        if baseline and plain:
            column["baseline"] = bench.aligned_distances(baseline.states_of(plain[:, step]), truth)
        columns.append(column)
    return {name: torch.stack([column[name] for column in columns], 1) for name in columns[0]}


def _bursting(bench: EvaluationData) -> Tensor | None:
    if not (bursts := bench.presentation.bursts()):
        return None
    reach = bench.steps(bursts.window)
    runs = bench.truth.observables[bursts.observable].split(list(bench.test.runs.lengths))
    peaks = [max_pool1d(run[None], 2 * reach + 1, 1, reach)[0] for run in runs]
    return torch.cat(peaks) > bursts.threshold
