"""What the two neural dynamics, `neural-ode` and `neural-map`, share."""

from typing import Any, ClassVar

import torch
from torch import Tensor

import symred

SMOOTHING = 1e-12
"""Added under a square root, so that its gradient is finite at zero. Errors are of order one."""


class Neural(symred.Dynamics):
    """A law that a network has learned on the data, and that may be anything away from it."""

    takes_controls: ClassVar[bool] = True

    @classmethod
    def trial_steps(cls, settings: Any, snapshots: int) -> int:
        """As many as training took, so that the trial stays a small share of the fit."""
        return int(settings.training.total_steps(snapshots)) if settings.fence else 0


def lengths(rows: Tensor) -> Tensor:
    """‖row‖ for each of the rows (row, size).

    As a loss, their mean keeps rare fast events from drowning the rest, as squares would let them.
    """
    return (torch.linalg.vecdot(rows, rows) + SMOOTHING).sqrt()
