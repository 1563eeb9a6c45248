"""Keep the whole state, and admit only laws that commute with the group."""

from typing import Self

import torch
from torch import Tensor

import symred
from symred.data.trajectories import Trajectories
from symred.symmetry.finite_group import Map
from symred.symmetry.group import Symmetry


class Equivariant(symred.Chart):
    """Nothing is factored out. The law itself obeys f(g·z) = g·f(z), and so holds everywhere."""

    @classmethod
    def check(cls, settings: symred.Settings, plan: symred.Plan) -> None:
        for kind in ("reducer", "dynamics"):
            if not plan.choices[kind].component.equivariant:
                raise symred.UserError(
                    f"The {kind} `{plan.choices[kind].name}` cannot be made to commute with the "
                    "symmetry, as the chart `equivariant` asks. Choose the chart `fundamental`."
                )
        for action in plan.symmetry.actions:
            if not action.is_exact:
                raise symred.UserError(
                    f"No law commutes exactly with {action.label} on these points, as the chart "
                    "`equivariant` asks. Choose the chart `fundamental`, and a reducer."
                )
        reducer, dynamics = (plan.choices[kind].component for kind in ("reducer", "dynamics"))
        if dynamics.on_grid or reducer.compressed:
            return
        symmetry = plan.symmetry
        states = torch.eye(1, symmetry.layout.size, dtype=torch.float64)
        states = states.view(1, *symmetry.layout.shape)
        for shift in _generic_shifts(symmetry):
            if not torch.isclose((shift(states) - shift(0 * states)).norm(), states.norm()):
                raise symred.UserError(
                    "A shift loses the highest mode of a grid with an even number of points, so "
                    "the chart `equivariant` cannot use it. Choose the chart `fundamental`."
                )

    @classmethod
    def fit(
        cls,
        settings: symred.Settings,
        data: Trajectories,
        symmetry: symred.SymmetryGroup,
        job: symred.Job,
    ) -> Self:
        return cls(symmetry=symmetry)

    def commuting(self) -> list[Map]:
        finite = self.symmetry.finite

        def element(index: int) -> Map:
            return lambda states: finite.act(index, states)

        return [*map(element, range(1, len(finite))), *_generic_shifts(self.symmetry)]


def _generic_shifts(symmetry: Symmetry) -> list[Map]:
    """What commutes with one shift by a generic angle commutes with them all."""

    def shift(phases: Tensor) -> Map:
        return lambda states: symmetry.shift(states, phases.expand(len(states), -1))

    return [*map(shift, symmetry.generic_phases.diag())]
