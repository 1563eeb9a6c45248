"""A model and a system's solver as maps of normalised states, for methods that study either."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

import torch
from torch import Tensor

from symred.data.normalisation import Normalisation
from symred.interfaces import Solver
from symred.model import Code, ReducedModel
from symred.numerics.flow import Flow

SOLVER_VALUES, MODEL_ROWS = 1 << 16, 512
"""The size of a batch that stays in a core's cache."""
NUDGE = 1e-6
"""The relative step of a difference that only has to find a direction."""
CONSTANT_WITHIN = 1e-5
"""A mean that varies by this share of the data's deviation is constant in single precision."""


def model_flow(model: ReducedModel, controls: Tensor | None = None) -> Flow:
    """The model as a map over any time, with a cubic between its steps; at fixed `controls`."""
    return Flow(partial(model.march, controls=controls), model.dt, 4, MODEL_ROWS)


def model_tangents(model: ReducedModel, states: Tensor) -> Tensor:
    """How the decoded `states` change with each latent and each phase: (state, direction, size)."""
    latent, element, phase, frame, isotropy, controls = model.code_of(states).flat()
    points = torch.cat([latent, phase], 1)
    sizes = torch.cat([latent.abs().amax(1, True).expand_as(latent), torch.ones_like(phase)], 1)
    nudges = torch.nn.functional.pad((NUDGE * sizes.where(sizes > 0, 1)).diag_embed(), (0, 0, 1, 0))
    latent, phase = (points[:, None] + nudges).flatten(0, 1).tensor_split([latent.shape[1]], 1)
    # Without its isotropy, a symmetric state keeps the directions that break the symmetry.
    element, *rest = (
        part.repeat_interleave(nudges.shape[1], 0)
        for part in (element, frame, isotropy[:, :0], controls)
    )
    decoded = model.states_of(Code.of((latent, element, phase, *rest), (len(latent),)))
    decoded = decoded.view(*nudges.shape[:2], -1)
    return decoded[:, 1:] - decoded[:, :1]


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
