"""A model and a system's solver as maps of normalised states, for methods that study either."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

from torch import Tensor

from symred.data.normalisation import Normalisation
from symred.interfaces import Solver
from symred.model import ReducedModel
from symred.numerics.flow import Flow

SOLVER_VALUES, MODEL_ROWS = 1 << 16, 512
"""The size of a batch that stays in a core's cache."""
CONSTANT_WITHIN = 1e-5
"""A mean that varies by this share of the data's deviation is constant in single precision."""


def model_flow(model: ReducedModel, controls: Tensor | None = None) -> Flow:
    """The model as a map over any time, with a cubic between its steps; at fixed `controls`."""
    return Flow(partial(model.march, controls=controls), model.dt, 4, MODEL_ROWS)


@dataclass(frozen=True)
class NormalisedSolver:
    """A system's solver, between normalised states and its own inner ones."""

    solver: Solver
    normalisation: Normalisation
    mean: float | None
    """The mean of every state, if that never varies. It is then a parameter of the flow, and left
    free it would pass for a neutral direction."""
    rows_at_once: int

    @classmethod
    def of(cls, solver: Solver | None, normalisation: Normalisation, sample: Tensor) -> Self | None:
        """None unless a simulation can start from snapshots, such as the normalised `sample`."""
        if not (solver and solver.restartable):
            return None
        states = normalisation.undo(sample)
        size = solver.infer(states[:1]).numel()
        means, noise = states.flatten(1).double().mean(1), CONSTANT_WITHIN * states.std(0).mean()
        level = float(means.mean()) if means.mean().abs() > noise else 0.0
        conserved = means.std() <= noise
        return cls(
            solver, normalisation, level if conserved else None, max(1, SOLVER_VALUES // size)
        )

    def infer(self, normalised: Tensor) -> Tensor:
        """The solver's inner states for normalised ones."""
        states = self.normalisation.undo(normalised)
        if self.mean is not None:
            states = states + self.mean - states.mean(list(range(1, states.ndim)), keepdim=True)
        return self.solver.infer(states)

    def observe(self, inner: Tensor) -> Tensor:
        """Undo `infer`."""
        return self.normalisation.apply(self.solver.observe(inner)).to(inner)

    def flow(self, step: float) -> Flow:
        """In steps that do not adapt, so that the result is smooth in the start."""

        def observed(inner: Tensor, rows: Tensor) -> Tensor:
            return self.observe(inner[rows])

        def march(states: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
            first = self.infer(states)
            return (
                partial(observed, s) for s in chain([first], self.solver.march_evenly(first, step))
            )

        return Flow(march, step, 8, self.rows_at_once)
