"""The optimiser: Adam in the eigenvectors of each weight's gradient statistics."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

LONGEST_AXIS = 1024
"""A longer axis of a weight is not rotated, since its eigenvectors would cost too much."""
RENEWAL, EARLY_RENEWAL = 40, 4
"""The eigenvectors are renewed every 40 steps. Early on, while the statistics change quickly, the
interval is a quarter of the steps so far. Renewing more often gained nothing for its time."""
GATHERING = 4
"""The statistics take in every fourth gradient, which serves as well as all do."""


@dataclass(frozen=True)
class Recipe:
    """The decay rates of the gradient's two moments, the floor under a divisor, and a switch."""

    first: float
    second: float
    floor: float
    rotates: bool


RECIPES = {
    "soap": Recipe(0.9, 0.97, 1e-12, rotates=True),
    "adamw": Recipe(0.9, 0.999, 1e-8, rotates=False),
}
"""AdamW has its usual values. SOAP's memory is short, which suits trainings of a few thousand
steps, and its floor is far below the gradients of an accurate fit."""


@dataclass
class Moments:
    """What SOAP (Vyas et al. 2024) remembers of the gradient G of one weight, taken as a matrix.

    With the eigenvectors U of ⟨G Gᵀ⟩ and V of ⟨Gᵀ G⟩, it follows the moments m and v of Uᵀ G V, and
    moves the weight along U (m / √v) Vᵀ. Without the two rotations, that is Adam. Here m stays
    rotated between renewals, which saves a third of the published algorithm's products.

    Example:
        >>> moments = Moments.of(weight := torch.zeros(2, 3), RECIPES["adamw"])
        >>> moments.direction(torch.full_like(weight, 5.0), 1, RECIPES["adamw"])[0]
        tensor([1., 1., 1.])
    """

    first: Tensor
    second: Tensor
    sides: list[int]
    """The axes that are rotated: 0 for the rows, and 1 for the columns."""
    statistics: list[Tensor]
    """⟨G Gᵀ⟩ or ⟨Gᵀ G⟩ for each of the sides."""
    bases: list[Tensor] = field(default_factory=list)
    """U or V for each of the sides, once there has been a gradient."""

    @classmethod
    def of(cls, weight: Tensor, recipe: Recipe) -> Self:
        """No gradient yet. Any further axes of the weight are joined to its second."""
        zeros = torch.zeros_like(weight.flatten(1) if weight.ndim > 1 else weight)
        rotated = recipe.rotates and zeros.ndim == 2
        sides = [side for side in (0, 1) if rotated and zeros.shape[side] <= LONGEST_AXIS]
        statistics = [zeros.new_zeros(zeros.shape[side], zeros.shape[side]) for side in sides]
        return cls(zeros, zeros.clone(), sides, statistics)

    def direction(self, gradient: Tensor, step: int, recipe: Recipe) -> Tensor:
        """Take in the gradient of a step, counted from 1. The result has entries of about one."""
        matrix = gradient.reshape(self.first.shape)
        if self.sides and not self.bases:
            self._gather(matrix, 0.0)
            self.bases = [torch.linalg.eigh(s.double())[1].flip(1).to(s) for s in self.statistics]
            # In its own eigenvectors, a gradient is mostly rounding, which Adam would blow up.
            return torch.zeros_like(gradient)
        rotated = self._rotated(matrix)
        self.first.lerp_(rotated, 1 - recipe.first)
        self.second.mul_(recipe.second).addcmul_(rotated, rotated, value=1 - recipe.second)
        # Both moments started from zero, and so fall short by known factors.
        short = 1 - recipe.first**step, math.sqrt(1 - recipe.second**step)
        divisor = self.second.sqrt().mul_(short[0] / short[1]).add_(short[0] * recipe.floor)
        direction = self._rotated(self.first / divisor, back=True)
        if step % GATHERING == 0 or step < RENEWAL:
            self._gather(matrix, recipe.second**GATHERING)
        if self.sides and step % min(RENEWAL, 1 + step // EARLY_RENEWAL) == 0:
            self._renew()
        return direction.view_as(gradient)

    def _rotated(self, matrix: Tensor, back: bool = False) -> Tensor:
        for side, basis in zip(self.sides, self.bases, strict=True):
            basis = basis.T if back else basis
            matrix = matrix @ basis if side else basis.T @ matrix
        return matrix

    def _gather(self, gradient: Tensor, kept: float) -> None:
        for side, statistic in zip(self.sides, self.statistics, strict=True):
            rows = gradient.T if side else gradient
            statistic.addmm_(rows, rows.T, beta=kept, alpha=1 - kept)

    def _renew(self) -> None:
        """One round of orthogonal iteration, with the eigenvectors kept in falling order."""
        first = self._rotated(self.first, back=True)
        for index, side in enumerate(self.sides):
            images = self.statistics[index] @ self.bases[index]
            order = (images * self.bases[index]).sum(0).argsort(descending=True)
            # Products round by their operands' layout, and a checkpoint restores only this one.
            self.bases[index] = torch.linalg.qr(images[:, order])[0].contiguous()
            self.second = self.second.index_select(side, order)
        self.first = self._rotated(first)


@torch.no_grad()
def descend(
    weights: Sequence[Tensor],
    moments: Sequence[Moments],
    decays: Sequence[float],
    recipe: Recipe,
    step: int,
    rate: float,
) -> None:
    """Move each weight against its gradient, shrink it by its decay, and forget the gradient."""
    for weight, remembered, decay in zip(weights, moments, decays, strict=True):
        if weight.grad is not None:
            if decay:
                weight.mul_(1 - rate * decay)
            weight.sub_(remembered.direction(weight.grad, step, recipe), alpha=rate)
            weight.grad = None
