"""Data augmentation: the usual way to teach a model a symmetry, and so the fair baseline."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch
from pydantic import PositiveInt
from torch import Tensor

import symred
from symred.data.controls import moved as on_controls
from symred.data.trajectories import Reader, Runs, Trajectories

PIECE = 20
"""Snapshots in a row that share one random element and shift. That is long enough for the
windows of a fit, and short enough to give each region many different copies."""


class Augment(symred.Chart):
    """Factors nothing out, and trains on copies of the data under random symmetries."""

    class Settings(symred.Settings):
        snapshots: PositiveInt = 200_000
        """Random copies of the data are added until there are about this many snapshots."""
        most_copies: PositiveInt = 64
        """A cap on the copies, for small data."""

    copies: int

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        for action in plan.symmetry.actions:
            if action.has_ends:
                raise symred.UserError(
                    f"Random {action.label} would push the pattern off that open axis. Choose "
                    "the chart `fundamental`."
                )

    @classmethod
    def fit(
        cls, settings: Settings, data: Trajectories, symmetry: symred.SymmetryGroup, job: symred.Job
    ) -> Self:
        copies = min(math.ceil(settings.snapshots / len(data)), settings.most_copies)
        return cls(symmetry=symmetry, copies=1 if symmetry.is_trivial else copies)

    def training_data(self, data: Trajectories, job: symred.Job) -> Trajectories:
        if self.symmetry.is_trivial:
            return data
        runs = torch.arange(len(data)).split(list(data.runs.lengths))
        pieces = [piece for run in runs for piece in run.tensor_split(math.ceil(len(run) / PIECE))]
        # Copies of a piece stay together, so that validation data is no copy of training data.
        copied = [piece for piece in pieces for _ in range(self.copies)]
        lengths, sources = [len(piece) for piece in copied], torch.cat(copied)
        owners = torch.arange(len(copied)).repeat_interleave(torch.tensor(lengths))
        group, rng = self.symmetry.finite, job.rng("augment")
        elements = torch.from_numpy(rng.integers(len(group), size=len(copied)))
        phases = torch.from_numpy(
            rng.uniform(0, 2 * math.pi, (len(copied), len(self.symmetry.shifts)))
        )

        def moved(read: Reader, act: Any, indices: Tensor) -> Tensor:
            own = owners[indices]
            return self.symmetry.shift(act(elements[own], read(sources[indices])), phases[own])

        controls = on_controls(
            self.symmetry.control_action(group), elements[owners], data.controls_at(sources)
        )
        return replace(
            data,
            controls=None if data.controls is None else controls,
            runs=Runs(lengths),
            read=partial(moved, data.read, group.act),
            derivatives=data.derivatives and partial(moved, data.derivatives, group.act_linearly),
        )
