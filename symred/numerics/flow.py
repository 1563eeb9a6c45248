"""A stepper as a map over any stretch of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

March = Callable[[Tensor], Iterator[Callable[[Tensor], Tensor]]]
"""From a batch of states: for step 0, 1, 2 and so on, a function that builds some of its rows."""


@dataclass(frozen=True)
class Flow:
    """Whole steps, and a polynomial through `points` of them for the times between.

    So every state of a batch has its own duration, and the result is smooth in it.
    """

    march: March
    step: float
    points: int
    rows_at_once: int

    def __call__(self, states: Tensor, durations: Tensor) -> Tensor:
        ends = torch.zeros_like(states)
        for rows in durations.argsort().split(self.rows_at_once):
            ends[rows] = self._advance(states[rows], durations[rows] / self.step)
        return ends

    def _advance(self, states: Tensor, steps: Tensor) -> Tensor:
        first = (steps.floor().long() + 1 - self.points // 2).clamp(min=0)
        weights = torch.zeros(len(states), int(first.max()) + self.points, dtype=torch.float64)
        places = first[:, None] + torch.arange(self.points)
        weights.scatter_(1, places, _lagrange(steps - first, self.points))
        needed, ends = (weights != 0).any(0).tolist(), torch.zeros_like(states)
        while not needed[-1]:
            needed.pop()
        for wanted, column, build in zip(needed, weights.T, self.march(states), strict=False):
            if wanted:
                rows = column.nonzero()[:, 0]
                ends[rows] += column[rows].view(-1, *[1] * (states.ndim - 1)) * build(rows)
        return ends


def _lagrange(places: Tensor, count: int) -> Tensor:
    """The weights (place, node) of the polynomial through the nodes 0, 1, ..., count - 1."""
    nodes = torch.arange(count, dtype=torch.float64)
    factors = (places[:, None, None] - nodes) / (nodes[:, None] - nodes)
    return torch.where(torch.eye(count, dtype=torch.bool), 1, factors).prod(2)
