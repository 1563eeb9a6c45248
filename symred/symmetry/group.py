"""The symmetry of a system: a finite group, and continuous actions."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.errors import UserError
from symred.fitted import Fitted
from symred.numerics.fourier import translate, wrap
from symred.symmetry.actions import ContinuousAction, action_named
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.slices import SliceMode, phases_of

NUDGE = 0.01
"""A shift, in radians, so small that no integer multiple of it wraps round."""


class Symmetry(Fitted):
    """Every symmetry is x → shift(g · x, φ): an element g of `finite`, then the angles φ.

    A batch of states has the shape (batch, *layout.shape), and its phases (batch, shift).
    """

    layout: Layout
    shifts: tuple[str, ...] = ()
    """The continuous actions by name: periodic axes that translate, and perhaps "U(1)"."""
    scale: Tensor | None = None
    """That of the normalised states that `finite` acts on; None for the user's own numbers."""

    @abstractmethod
    def generators(self) -> Mapping[str, Map]:
        """Named affine maps of a batch of states (at order 2, of their values alone)."""

    def control_maps(self) -> Mapping[str, Tensor]:
        """For each generator that moves parameters or inputs, its matrix on rows of those.

        It may exchange them and change their signs. The continuous actions leave them alone.
        """
        return {}

    def control_action(self, group: FiniteGroup) -> Tensor:
        """The matrices (element, control, control) by which `group` acts on rows of controls."""
        matrices = group.represented(self.control_maps(), len(self.layout.controls))
        if matrices is None:
            raise UserError(
                "A product of the generators leaves every pattern as it is, and yet changes a "
                "parameter or an input. Check what each generator does to those."
            )
        return matrices

    @cached_property
    def finite(self) -> FiniteGroup:
        """The finite part, acting on whole states."""
        maps = {
            name: self._on_states(self._normalised(generator))
            for name, generator in self.generators().items()
        }
        return FiniteGroup(maps, self.probes(1))

    @cached_property
    def actions(self) -> list[ContinuousAction]:
        """The continuous part, in the order of the phases."""
        return [action_named(name, self.layout) for name in self.shifts]

    @property
    def is_trivial(self) -> bool:
        """Whether the identity is the only symmetry."""
        return len(self.finite) == 1 and not self.shifts

    def shift(self, states: Tensor, phases: Tensor) -> Tensor:
        """Apply the continuous actions to each state, by its row of `phases`; 2π is one period."""
        for action, angles in zip(self.actions, phases.T, strict=False):
            states = action.act(states, angles)
        return states

    @cached_property
    def first_modes(self) -> list[SliceMode]:
        """The first Fourier mode of each action."""
        return [action.first_mode(self.actions) for action in self.actions]

    def phase(self, states: Tensor) -> Tensor:
        """Where each first mode has its crest. Scores use this, whatever a model's own slice."""
        return phases_of(self.first_modes, self.layout.values(states))

    def aligned(self, states: Tensor) -> Tensor:
        """The states, shifted to a `phase` of zero."""
        return self.shift(states, -self.phase(states))

    def phase_action(self, group: FiniteGroup) -> Tensor:
        """For each element g of `group`, the integer matrix A with g · shift(φ) = shift(Aφ) · g.

        The result has the shape (element, shift, shift). A mirror has A = -1.
        """
        count = len(self.shifts)
        probes = group.probe.expand(count, *self.layout.shape)
        nudges = NUDGE * torch.eye(count, dtype=torch.float64)
        matrices = torch.zeros(len(group), count, count, dtype=torch.float64)
        for g in range(len(group) if count else 0):
            before, after = group.act(g, probes), group.act(g, self.shift(probes, nudges))
            matrices[g] = (wrap(self.phase(after) - self.phase(before)) / NUDGE).round().T
            if not torch.allclose(self.shift(before, nudges @ matrices[g].T), after, atol=1e-6):
                raise UserError(
                    f"The element {group.names[g]} does not map the continuous shifts onto each "
                    "other. If it swaps two axes, translate along both."
                )
        return matrices

    def probes(self, count: int) -> Tensor:
        """Random states, without the highest mode of a periodic axis, which no shift keeps."""
        seeded = torch.Generator().manual_seed(1)
        states = torch.randn(count, *self.layout.shape, generator=seeded, dtype=torch.float64)
        for axis in self.layout.axes:
            if axis.period and axis.size > 2:
                half_cell = torch.full((count,), torch.pi / axis.size, dtype=torch.float64)
                states = translate(states, half_cell, self.layout.dim(axis.name))
        return states

    def _normalised(self, generator: Map) -> Map:
        """The offset is one that the symmetry keeps, so only the linear part is left."""
        if (scale := self.scale) is None:
            return generator
        origin = generator(torch.zeros(1, *self.layout.field_shape, dtype=torch.float64))
        return lambda values: ((generator(values * scale) - origin) / scale).to(values)

    def _on_states(self, generator: Map) -> Map:
        if self.layout.order == 1:
            return generator

        def act(states: Tensor) -> Tensor:
            # A rate is a difference of values, so only the linear part acts on it.
            value, rate = states.unbind(1)
            return torch.stack([generator(value), generator(rate) - generator(0 * rate[:1])], 1)

        return act
