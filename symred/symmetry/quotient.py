"""The part of a symmetry that is factored out of the states."""

import math
from functools import cached_property

import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.fourier import unwrap, wrap
from symred.symmetry.finite_group import FiniteGroup
from symred.symmetry.group import Symmetry
from symred.symmetry.slices import Mode, phases_of


class Quotient(Fitted):
    """A slice for the continuous actions, and the finite group that is left to act on the slice.

    Without `modes` and with the groups as they stand here, nothing is factored out.
    """

    symmetry: Symmetry
    modes: list[Mode] = []
    """What defines the phases: one mode for each continuous action, or none."""

    @cached_property
    def group(self) -> FiniteGroup:
        """The group that a state's `element` belongs to. It maps the slice onto itself."""
        return FiniteGroup({}, self.symmetry.probes(1))

    @cached_property
    def equivariance_group(self) -> FiniteGroup:
        """The declared elements under which a model's forecasts are equivariant."""
        return FiniteGroup({}, self.symmetry.probes(1))

    @cached_property
    def phase_action(self) -> Tensor:
        """The matrices (element, shift, shift) by which the elements of `group` act on phases."""
        count = len(self.modes)
        return self.symmetry.phase_action(self.group)[:, :count, :count]

    @cached_property
    def control_action(self) -> Tensor:
        """The matrices (element, control, control) by which they act on parameters and inputs."""
        return self.symmetry.control_action(self.group)

    @cached_property
    def frame_action(self) -> Tensor:
        """The same for the elements of `equivariance_group`."""
        return self.symmetry.control_action(self.equivariance_group)

    @cached_property
    def periods(self) -> Tensor:
        """Each phase is defined up to these. A shift by less than 2π must be in `group`."""
        return torch.tensor([2 * math.pi / mode.mode for mode in self.modes], dtype=torch.float64)

    @property
    def is_trivial(self) -> bool:
        """Whether nothing is factored out."""
        return len(self.group) == 1 and not self.modes

    def phase(self, states: Tensor) -> Tensor:
        """The phases (batch, shift) that the slice takes out."""
        return phases_of(self.modes, self.symmetry.layout.values(states))

    def align(self, states: Tensor, near: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The states in the slice, and their phases: those nearest to `near`, if it is given."""
        phases = self.phase(states)
        if near is not None:
            phases = near + wrap(phases - near, self.periods)
        return self.symmetry.shift(states, -phases), phases

    def blur(self, states: Tensor) -> float:
        """The mean squared error of interpolation in states that are shifted there and back."""
        if not self.modes or all(action.is_exact for action in self.symmetry.actions):
            return 0.0
        phases, states = self.symmetry.generic_phases.expand(len(states), -1), states.double()
        back = self.symmetry.shift(self.symmetry.shift(states, phases), -phases)
        return float(self.symmetry.layout.values(back - states).square().sum()) / len(states)

    def follow(self, states: Tensor, before: Tensor | None) -> Tensor:
        """The phases along a stretch of trajectory, without jumps, going on from `before`."""
        phases = self.phase(states).double()
        joined = phases if before is None else torch.cat([before[-1:], phases])
        return unwrap(joined, period=self.periods)[-len(phases) :]
