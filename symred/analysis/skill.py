"""How far ahead forecasts hold, and whether simple rules do as well."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.analysis.evaluation_data import PAIRS, EvaluationData
from symred.analysis.rollouts import LOST, Rollouts
from symred.data.trajectories import chunk_length, sample_length, spread
from symred.model import ReducedModel

NEARLY_LOST = 0.8 * LOST
"""From this error on, a rival that still follows the data shows a fault of the model."""
MOVED = 0.5
"""A model is compared with standing still once that errs by this much, if it ever does."""
BETTER, CLEARLY_BETTER = 0.6, 0.25
"""Shares of a rival's error that count as beating it, and as leaving it far behind."""
SMALL = 0.05
"""An error that is too small to be a fault, whatever a rival achieves."""
COMPARED_TIME_SCALES = 10
"""Beyond this, even a good model of an oscillation loses to one that repeats the data."""
STILL_STARTS = 64
"""Enough for a mean error that is good to about a tenth."""
ANALOGUES = 2048
"""Training snapshots among which the nearest is sought. More would make repeating the data a
stronger rival than a reduced model should have to beat."""


@dataclass(frozen=True)
class Skill:
    """Mean errors by lead, over the mean distance between two random training snapshots."""

    leads: list[int]
    errors: dict[str, Tensor]
    """Of the "model", of "persistence", of the "mean" state, of repeating the nearest "analogue" in
    the training data, and of the "baseline"; and the first two "aligned", if there are shifts. The
    analogue and the baseline are infinite or absent where they are not compared. "standing still"
    is persistence from starts of its own, as far as its horizon."""

    @classmethod
    def of(
        cls,
        rollouts: Rollouts,
        train: EvaluationData,
        baseline: ReducedModel | None,
        time_scale: int,
    ) -> Self:
        """`time_scale` is in steps: how long a pattern takes to move by its own spread."""
        bench, starts, leads = rollouts.bench, rollouts.starts, list(rollouts.reached)
        first, (apart, apart_aligned) = bench.test.read(starts), train.apart
        centre = train.sample[spread(len(train.sample), PAIRS)].mean(0, keepdim=True)
        rivals: dict[str, Callable[[Tensor, int], Tensor]] = {
            "persistence": lambda rows, _: first[rows],
            "mean": lambda *_: centre,
        }
        compared = max(1, min(COMPARED_TIME_SCALES * time_scale, max(train.test.runs.lengths) // 3))
        # The dearer rivals matter only where the model has nearly lost the truth.
        weak = (rollouts.errors > NEARLY_LOST).tolist()
        contested = [lead for lead in compress(leads, weak) if lead <= compared]
        early = {"analogue": _analogues(bench, train, starts, compared)} if contested else {}
        if contested and baseline and baseline is not bench.model:
            plain = bench.forecast(starts, contested[-1], baseline)
            early["baseline"] = lambda rows, lead: baseline.states_of(plain[rows.numpy(), lead])

        def distances_at(lead: int, rows: Tensor) -> dict[str, Tensor]:
            truth = bench.test.read(starts[rows] + lead)
            guesses = rivals | early if lead in contested else rivals
            found = {
                name: train.distances(guess(rows, lead), truth) for name, guess in guesses.items()
            }
            if bench.symmetry.shifts and apart_aligned > SMALL * apart:
                forecast = bench.model.states_of(rollouts.reached[lead][rows.numpy()])
                found["aligned model"] = train.aligned_distances(forecast, truth)
                found["aligned persistence"] = train.aligned_distances(first[rows], truth)
            return found

        columns = []
        for lead in leads:
            pieces = [
                distances_at(lead, rows) for rows in bench.test.chunks(rollouts.rows_at(lead))
            ]
            column = dict.fromkeys(early, torch.tensor(math.inf, dtype=torch.float64))
            for name in pieces[0]:
                unit = apart_aligned if name.startswith("aligned") else apart
                column[name] = bench.mean_error(torch.cat([piece[name] for piece in pieces]), unit)
            columns.append(column)
        errors = {name: torch.stack([column[name] for column in columns]) for name in columns[0]}
        still = _standing_still(bench, train, leads)
        return cls(leads, errors | {"model": rollouts.errors, "standing still": still})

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
            ((own > NEARLY_LOST) & (other < CLEARLY_BETTER * own)).any()
        )


def _standing_still(bench: EvaluationData, train: EvaluationData, leads: list[int]) -> Tensor:
    """It needs no forecasts, and so has many starts even where the model can afford only a few."""
    errors: list[Tensor] = []
    for lead in leads:
        distances = [
            train.distances(bench.test.read(starts), bench.test.read(starts + lead))
            for starts in bench.test.chunks(bench.starts(lead, STILL_STARTS))
        ]
        errors.append(bench.mean_error(torch.cat(distances), train.apart[0]))
        if errors[-1] >= LOST:
            break
    return torch.stack(errors)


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
