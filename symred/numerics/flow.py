"""The flow map of a time stepper, over any duration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

March = Callable[[Tensor], Iterator[Callable[[Tensor], Tensor]]]
"""Steps a batch of states. For step 0, 1, 2 and so on, it yields a function from row numbers to
those rows' states, so that a reduced model decodes only the states that are needed."""


@dataclass(frozen=True)
class Flow:
    """The map Φ_T from a state to the state a time T later.

    It takes whole steps, and interpolates between them by a polynomial. So every state of a batch
    can have its own duration, and the result is smooth in it, as Newton's method needs.

    Example:
        >>> from itertools import count
        >>> def march(states):  # y' = 1, in steps of 0.5
        ...     return ((states + 0.5 * n).__getitem__ for n in count())
        >>> flow = Flow(march, step=0.5, points=2, rows_at_once=8)
        >>> flow(torch.zeros(2, 1).double(), torch.tensor([0.25, 1.125]).double()).tolist()
        [[0.25], [1.125]]
    """

    march: March
    step: float
    """The time between two steps of `march`."""
    points: int
    """How many steps the polynomial passes through."""
    rows_at_once: int
    """The largest batch that `march` is given."""

    def __call__(self, states: Tensor, durations: Tensor) -> Tensor:
        """The states (batch, *state), each after its own duration (batch,)."""
        return self.sampled(states, torch.arange(len(states)), durations)

    def sampled(self, states: Tensor, starts: Tensor, durations: Tensor) -> Tensor:
        """`states[starts]` after their `durations`. A start that recurs is stepped only once."""
        used, starts = starts.unique(return_inverse=True)
        longest = durations.new_zeros(len(used)).scatter_reduce(0, starts, durations, "amax")
        order = longest.argsort()
        places, ends = order.argsort()[starts], states.new_zeros(len(starts), *states.shape[1:])
        for batch, rows in enumerate(used[order].split(self.rows_at_once)):
            own = places // self.rows_at_once == batch
            within = places[own] % self.rows_at_once
            ends[own] = self._advance(states[rows], within, durations[own] / self.step)
        return ends

    def _advance(self, states: Tensor, starts: Tensor, steps: Tensor) -> Tensor:
        first = (steps.floor().long() + 1 - self.points // 2).clamp(min=0)
        weights = torch.zeros(len(starts), int(first.max()) + self.points, dtype=torch.float64)
        places = first[:, None] + torch.arange(self.points)
        weights.scatter_(1, places, _lagrange(steps - first, self.points))
        needed, ends = (
            (weights != 0).any(0).tolist(),
            states.new_zeros(len(starts), *states.shape[1:]),
        )
        while not needed[-1]:
            needed.pop()
        for wanted, column, build in zip(needed, weights.T, self.march(states), strict=False):
            if wanted:
                rows = column.nonzero()[:, 0]
                shares = column[rows].view(-1, *[1] * (states.ndim - 1))
                ends.index_add_(0, rows, (shares * build(starts[rows])).to(ends))
        return ends


def _lagrange(places: Tensor, count: int) -> Tensor:
    """The weights (place, node) of the polynomial through the nodes 0, 1, ..., count - 1."""
    nodes = torch.arange(count, dtype=torch.float64)
    factors = (places[:, None, None] - nodes) / (nodes[:, None] - nodes)
    return torch.where(torch.eye(count, dtype=torch.bool), 1, factors).prod(2)
