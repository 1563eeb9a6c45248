"""Holding samples out of a training, and stopping it early if it overfits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

STRETCHES = 17
"""The held-out samples lie in this many stretches. A prime keeps them from falling at the same
time in each of a round number of trajectories."""
CHECKS, CHECK_RATIO = 12, 0.65
"""The validation loss is found this often, each time at this share of the steps of the next. So
the checks reach back to the first hundredth of a training, where a fit to little data may be best.
"""
MOST_ROWS = 2048
"""A check reads at most about this many samples, so that it costs no more than a few batches."""
OVERFITTED = 1.05
"""A validation loss this many times its least is taken as overfitting, and a smaller rise as noise.
The value is a convention."""
PATIENCE, GRACE_STEPS = 8, 200
"""An overfitted training stops after PATIENCE times the steps of its best check, and GRACE_STEPS
more. These are generous by choice: the loss often falls again as the learning rate does."""


def validation_split(samples: int) -> tuple[Tensor, Tensor]:
    """The indices to train on, and a tenth to validate on, in stretches spread over the data.

    Stretches keep neighbours in time out of the other set. Spreading them keeps the validation
    of a transient from being an extrapolation. Of five samples or fewer, both sets hold all.

    Example:
        >>> [len(indices) for indices in validation_split(1700)]
        [1530, 170]
    """
    indices = torch.arange(samples)
    held = 10 * indices // max(10, samples // STRETCHES) % 10 == 5
    return indices[~held], indices[held] if held.any() else indices


def check_steps(total: int) -> set[int]:
    """The steps, of `total`, after which the validation loss is found. The last is among them."""
    return {math.ceil(total * CHECK_RATIO**i) for i in range(CHECKS)}


@dataclass
class EarlyStopping:
    """The least validation loss so far, with its step and the parameters' values at that step.

    Example:
        >>> weight, stopping = torch.zeros(1), EarlyStopping()
        >>> stopping.review(0.1, step=10, last=False, parameters=[weight])
        False
        >>> stopping.review(0.5, step=20, last=True, parameters=[weight.add_(3)]), weight
        (True, tensor([0.]))
    """

    loss: float = math.inf
    step: int = 0
    values: list[Tensor] = field(default_factory=list)

    def review(self, loss: float, step: int, last: bool, parameters: list[Tensor]) -> bool:
        """Whether training should end here. If it ends overfitted, go back to the best values."""
        if loss < self.loss:
            self.loss, self.step, self.values = loss, step, [p.detach().clone() for p in parameters]
        if loss > OVERFITTED * self.loss and (last or step > PATIENCE * self.step + GRACE_STEPS):
            assign(parameters, self.values)
            return True
        return last


def assign(parameters: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    """Copy the values into the parameters, out of autograd's sight."""
    for parameter, value in zip(parameters, values, strict=True):
        parameter.detach().copy_(value)
