"""What the dynamics share that work on whole fields, with one law for every point."""

from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

import symred
from symred.data.basis import Basis
from symred.data.grid import Grid
from symred.numerics.equations import in_variables

VALUES_A_BATCH = 1 << 16
"""Every forecast steps whole fields, so scores are taken on about this many values at a time."""
LARGEST_WITH_SPECTRUM = 128
"""Lyapunov exponents take a hundred long forecasts, which only small fields can afford."""


class OnGrid(symred.Dynamics):
    """Its latents are the state's own values, which the reducer `none` hands through."""

    on_grid: ClassVar[bool] = True
    equivariant: ClassVar[bool] = True

    basis: Basis
    """Leads from the latents to the user's own numbers, and to the normalised states."""

    @classmethod
    def defaults(cls, layout: symred.Layout) -> dict[str, Any]:
        count = VALUES_A_BATCH // layout.size
        scoring = {
            "starts": min(200, max(16, count)),
            "long_forecasts": min(10, max(2, count // 16)),
        }
        scoring |= {} if layout.size <= LARGEST_WITH_SPECTRUM else {"exponents": 0}
        return {"reducer": "none", "chart": "equivariant", "evaluation": scoring}

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        Grid.of(plan.system.layout, plan.choices["dynamics"].name)

    @cached_property
    def grid(self) -> Grid:
        """The grid of the fields."""
        return Grid(self.basis.layout)


def states_of(latents: Tensor, basis: Basis) -> Tensor:
    """The states in the user's own numbers, in double precision."""
    return in_variables(latents.double(), basis.origin, basis.unit).view(-1, *basis.layout.shape)


def latents_of(states: Tensor, basis: Basis) -> Tensor:
    """Undo `states_of`."""
    if basis.origin is None or basis.unit is None:
        return states.flatten(1)
    return (states.flatten(1) - basis.origin) / basis.unit


def require_whole_fields(data: symred.LatentData) -> None:
    """Refuse a chart that takes anything out of the fields."""
    if not data.chart.is_trivial:
        raise symred.UserError("A law for every point needs whole fields. Leave the chart out.")


def trajectories_of(data: symred.LatentData) -> symred.Trajectories:
    """The training data in the user's own numbers."""
    require_whole_fields(data)
    charted = data.charted

    def read(indices: Tensor) -> Tensor:
        return states_of(charted.coordinates[indices], charted.basis)

    return symred.Trajectories(charted.basis.layout, charted.runs, charted.dt, read)


def in_own_numbers(move: Any, basis: Basis) -> Any:
    """A map of normalised states, as a map of the user's own."""
    exact = basis.to(torch.float64)
    return lambda states: states_of(
        exact.project(move(exact.expand(latents_of(states, basis)))), basis
    )
