"""Short-time tracking: how fast forecasts leave the true trajectories."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d

from symred.analysis.evaluation_data import EvaluationData
from symred.model import ReducedModel

CURVE_POINTS = 20
"""Times on the plotted curve. Each costs a decoding of every forecast."""
AT_REST = 1e-3
"""A spread under this share of a wider one is none, and no measure for an error."""
ASTRAY = 2.0
"""What a forecast of the baseline counts at most, so that one that diverges leaves it a score."""
MOST_VALUES, SAMPLE = 16, 2000
"""The values of the parameters that get their own scores, spread from the least to the largest; and
the snapshots that give the spread at each, to about two percent."""


@dataclass(frozen=True)
class Tracking:
    """e(t): the mean distance to the truth over that between two random true snapshots."""

    steps: list[int]
    curves: dict[str, Tensor]
    typical_start: int
    """The snapshot whose forecast has the median error, among the bursting ones if any are."""
    by_parameters: list[tuple[list[float], Tensor]]
    """Values of the parameters, each with the aligned e(t) of its own trajectories alone."""


def track(bench: EvaluationData, baseline: ReducedModel | None) -> Tracking:
    """The tracking error of the model, of standing still and of any baseline, against time."""
    horizon = bench.report_steps[-1]
    steps = sorted({*range(0, horizon, max(1, horizon // CURVE_POINTS)), *bench.report_steps})
    starts = bench.starts(horizon, bench.settings.starts)
    pieces = [_errors(bench, baseline, chunk, steps) for chunk in bench.test.chunks(starts)]
    errors = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}

    by_parameters = list(_by_parameters(bench, starts, errors["aligned"]))
    apart, aligned_apart = _spreads(bench, bench.sample)
    errors = {
        n: table / (apart if n == "unaligned" else aligned_apart) for n, table in errors.items()
    }
    if baseline:
        errors["baseline"] = errors["baseline"].nan_to_num(ASTRAY, ASTRAY).clamp(max=ASTRAY)
    curves = {name: table.mean(0) for name, table in errors.items()}

    shown = torch.ones(len(starts), dtype=torch.bool)
    if (flags := _bursting(bench)) is not None:
        bursting = flags[starts]
        curves["quiescent"] = errors["aligned"][~bursting].mean(0)
        curves["bursting"] = errors["aligned"][bursting].mean(0)
        shown = bursting if bursting.any() else shown
    ranking = errors["aligned"][shown].mean(1).argsort()
    return Tracking(steps, curves, int(starts[shown][ranking[len(ranking) // 2]]), by_parameters)


def _spreads(bench: EvaluationData, sample: Tensor) -> tuple[Tensor, Tensor]:
    """The mean distance between two random states of the sample, as they are and aligned.

    They are aligned by their first modes, as the published tracking error has it. The verdict's
    `EvaluationData.apart` takes the best shift instead.
    """
    shuffle = torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))
    apart, aligned_apart = (
        bench.distances(states, states[shuffle]).mean()
        for states in (sample, bench.symmetry.aligned(sample))
    )
    # A wave that only travels has one pattern, so its errors count against the unaligned distance.
    return apart, aligned_apart if aligned_apart > AT_REST * apart else apart


def _by_parameters(
    bench: EvaluationData, starts: Tensor, errors: Tensor
) -> Iterator[tuple[list[float], Tensor]]:
    groups = bench.test.by_parameters() if bench.test.layout.parameters else []
    whole = _spreads(bench, bench.sample)[1] if groups else 0
    for index in torch.linspace(0, len(groups) - 1, min(len(groups), MOST_VALUES)).round().long():
        row, indices, runs = groups[index]
        if (own := torch.isin(starts, indices)).any():
            apart = _spreads(bench, bench.test.part(indices, runs).sample(SAMPLE))[1]
            yield row, errors[own].mean(0) / (apart if apart > AT_REST * whole else whole)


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
