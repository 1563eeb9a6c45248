"""What the two neural dynamics, `neural-ode` and `neural-map`, share."""

from typing import Any, ClassVar

import torch
from torch import Tensor

import symred

BOX_MARGIN = 0.25
"""The share of the data's range that is added on each side of its box. It is a convention: wide
enough that held-out data is seldom clipped, and narrow enough to keep a network near its data."""
SMOOTHING = 1e-12
"""Added under a square root, so that its gradient is finite at zero. Errors are of order one."""


class Neural(symred.Dynamics):
    """A law that a network has learned on the data, and that may be anything away from it."""

    takes_controls: ClassVar[bool] = True

    @classmethod
    def trial_steps(cls, settings: Any, snapshots: int) -> int:
        """As many as a small latent trains for, so that the trial is a small share of the fit."""
        return int(settings.training.total_steps(snapshots)) if settings.fence else 0


def box_around(points: Tensor) -> Tensor:
    """The lower and upper corners (2, size) of a widened box around the points (row, size)."""
    low, high = points.aminmax(dim=0)
    return torch.stack([low - BOX_MARGIN * (high - low), high + BOX_MARGIN * (high - low)])


def lengths(rows: Tensor) -> Tensor:
    """‖row‖ for each of the rows (row, size).

    As a loss, their mean keeps rare fast events from drowning the rest, as squares would let them.
    """
    return (rows.square().sum(1) + SMOOTHING).sqrt()
