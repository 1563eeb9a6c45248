"""How far ahead forecasts hold, and whether simple rules do as well."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.rollouts import Rollouts
from symred.data.trajectories import chunk_length, sample_length, spread
from symred.model import ReducedModel

LEADS = 28
"""Times ahead at which errors are taken, spaced geometrically: about 30% apart over 1,500 steps."""
LOST = 0.3
"""The error at which the forecast horizon ends. It is a convention: by eye, a forecast with this
error is still plainly the same state."""
MOVED = 0.5
"""A model is compared with standing still once that errs by this much, if it ever does."""
BETTER, CLEARLY_BETTER = 0.6, 0.25
"""Shares of a rival's error that count as beating it, and as leaving it far behind."""
SMALL = 0.05
"""An error that is too small to be a fault, whatever a rival achieves."""
COMPARED_TIME_SCALES = 10
"""Beyond this, even a good model of an oscillation loses to one that repeats the data."""
ANALOGUES = 2048
"""Training snapshots among which the nearest is sought. More would make repeating the data a
stronger rival than a reduced model should have to beat."""


@dataclass(frozen=True)
class Skill:
    """Mean errors by lead, over the mean distance between two random training snapshots."""

    leads: list[int]
    errors: dict[str, Tensor]
    """Of the "model", of "persistence", of the "mean" state, of repeating the nearest "analogue" in
    the training data, and of the "baseline"; and the first two "aligned", if there are shifts."""
    compared: int
    """The longest lead at which rivals count."""

    @classmethod
    def of(
        cls,
        rollouts: Rollouts,
        train: EvaluationData,
        baseline: ReducedModel | None,
        time_scale: int,
    ) -> Self:
        """`time_scale` is in steps: how long a pattern takes to move by its own spread."""
        bench, starts = rollouts.bench, rollouts.starts
        leads = sorted(set(np.geomspace(1, rollouts.steps, LEADS).round().astype(int).tolist()))
        compared = max(1, min(COMPARED_TIME_SCALES * time_scale, max(train.test.runs.lengths) // 3))
        first, sample = bench.test.read(starts), train.sample[spread(len(train.sample), 512)]
        order = torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))
        apart, apart_aligned = (
            float(measure(sample, sample[order]).mean())
            for measure in (train.distances, train.aligned_distances)
        )
        centre = sample.mean(0, keepdim=True)
        rivals: dict[str, Callable[[Tensor, int], Tensor]] = {
            "persistence": lambda rows, _: first[rows],
            "mean": lambda *_: centre,
        }
        early = {"analogue": _analogues(bench, train, starts, compared)}
        if baseline:
            plain = bench.forecast(starts, min(compared, rollouts.steps), baseline)
            early["baseline"] = lambda rows, lead: baseline.states_of(plain[rows.numpy(), lead])

        def mean(distances: Tensor, unit: float) -> Tensor:
            clean = (distances.double().square() - bench.noise).clamp(min=0).sqrt() / unit
            return clean.nan_to_num(2, 2).clamp(max=2).mean()

        def distances_at(lead: int, rows: Tensor) -> dict[str, Tensor]:
            truth = bench.test.read(starts[rows] + lead)
            forecast = bench.model.states_of(rollouts.path[rows.numpy(), lead])
            guesses = rivals | early if lead <= compared else rivals
            found = {
                name: train.distances(guess(rows, lead), truth) for name, guess in guesses.items()
            }
            found["model"] = train.distances(forecast, truth)
            if bench.symmetry.shifts and apart_aligned > SMALL * apart:
                found["aligned model"] = train.aligned_distances(forecast, truth)
                found["aligned persistence"] = train.aligned_distances(first[rows], truth)
            return found

        columns = []
        for lead in leads:
            rows = (bench.test.runs.remaining[starts] >= lead).nonzero()[:, 0]
            pieces = [distances_at(lead, chunk) for chunk in bench.test.chunks(rows)]
            column = dict.fromkeys(early, torch.tensor(math.inf, dtype=torch.float64))
            for name in pieces[0]:
                unit = apart_aligned if name.startswith("aligned") else apart
                column[name] = mean(torch.cat([piece[name] for piece in pieces]), unit)
            columns.append(column)
        return cls(
            leads, {name: torch.stack([c[name] for c in columns]) for name in columns[0]}, compared
        )

    def horizon(self, name: str = "model") -> float | None:
        """The steps after which the error reaches `LOST`; None if it never does."""
        errors = self.errors[name]
        if not (lost := (errors >= LOST).nonzero()[:, 0].tolist()):
            return None
        pair = slice(lost[0] - 1, lost[0] + 1)
        return float(np.interp(LOST, errors[pair], self.leads[pair])) if lost[0] else 0.0

    @property
    def beats_standing_still(self) -> bool:
        """Whether it does clearly better than the start or the mean, once the data has moved."""
        for prefix in ("", "aligned ") if "aligned model" in self.errors else ("",):
            own, still = self.errors[f"{prefix}model"], self.errors[f"{prefix}persistence"]
            lead = int((still >= min(MOVED, float(still.max()) / 2)).byte().argmax())
            rival = float(still[lead] if prefix else still.minimum(self.errors["mean"])[lead])
            if own[lead] > max(SMALL, BETTER * rival):
                return False
        return True

    def is_far_behind(self, rival: str) -> bool:
        """Whether the rival still follows the data closely when the model has nearly lost it."""
        own, other = self.errors["model"], self.errors.get(rival)
        return other is not None and bool(
            ((own > 0.8 * LOST) & (other < CLEARLY_BETTER * own)).any()
        )


def _analogues(
    bench: EvaluationData, train: EvaluationData, starts: Tensor, lead: int
) -> Callable[[Tensor, int], Tensor]:
    """What followed the nearest training snapshot, leaving out a start's own stretch of time."""
    known = train.starts(lead, min(ANALOGUES, max(64, 4 * chunk_length(train.test.layout))))

    def points(data: EvaluationData, indices: Tensor) -> Tensor:
        return (data.test.read(indices) * train.factors).flatten(1).double()

    first, pieces = points(bench, starts), known.split(sample_length(train.test.layout) // 2)
    distances = torch.cat([torch.cdist(first, points(train, piece)) for piece in pieces], 1)
    if bench is train:
        distances[(starts[:, None] - known).abs() <= lead // 2] = math.inf
    nearest = known[distances.argmin(1)]
    return lambda rows, lead: train.test.read(nearest[rows] + lead)
