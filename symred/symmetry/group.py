"""The symmetry of a system: a finite group, and continuous actions."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.data.normalisation import Normalisation
from symred.errors import UserError
from symred.fitted import Fitted
from symred.numerics.fourier import translate, wrap
from symred.symmetry.actions import (
    PHASE_ROTATION,
    ROTATION,
    ContinuousAction,
    FieldRotation,
    OpenShift,
    PhaseRotation,
    PlaneRotation,
    Shift,
    Turning,
)
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.mirrors import Isometry
from symred.symmetry.slices import Mode, phases_of

NUDGE = 0.01
"""A shift, in radians, so small that no integer multiple of it wraps round."""


class Symmetry(Fitted):
    """Every symmetry is x → shift(g · x, φ): an element g of `finite`, then the angles φ.

    A batch of states has the shape (batch, *layout.shape), and its phases (batch, shift).
    """

    layout: Layout
    shifts: tuple[str, ...] = ()
    """The continuous actions by name: axes that translate, and perhaps "U(1)" or "rotation"."""
    turning: Turning | None = None
    """What the rotation turns."""
    scale: Tensor | None = None
    """That of the normalised states that `finite` acts on; None for the user's own numbers."""
    present: Tensor | None = None
    """False at the points that those states lack; None if there are none."""

    @abstractmethod
    def generators(self) -> Mapping[str, Map]:
        """Named affine maps of a batch of states (at order 2, of their values alone)."""

    def isometries(self) -> list[Isometry] | None:
        """How the generators move scattered points; None if that is not known.

        With them, the symmetry of a large mesh can be tested at a few of its points.
        """
        return None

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
    def maps(self) -> dict[str, Map]:
        """The generators, acting on whole states."""
        return {
            name: self._on_states(self._normalised(generator))
            for name, generator in self.generators().items()
        }

    @cached_property
    def finite(self) -> FiniteGroup:
        """The finite part."""
        return FiniteGroup(self.maps, self._random_states(1))

    @cached_property
    def actions(self) -> list[ContinuousAction]:
        """The continuous part, in the order of the phases."""
        return [self._action(name) for name in self.shifts]

    @property
    def units(self) -> list[float]:
        """What one radian of each phase is in the user's terms, such as a length."""
        return [action.unit for action in self.actions]

    @property
    def generic_phases(self) -> Tensor:
        """For each action, an angle to try it with."""
        return torch.tensor([a.generic_angle for a in self.actions], dtype=torch.float64)

    def normalised(self, normalisation: Normalisation) -> Self:
        """The same symmetry, as it acts on normalised states."""
        return self.replace(scale=normalisation.scale, present=normalisation.present)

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
    def first_modes(self) -> list[Mode]:
        """The first Fourier mode of each action."""
        return [action.first_mode(self.actions) for action in self.actions]

    def phase(self, states: Tensor) -> Tensor:
        """Where each first mode has its crest. Scores use this, whatever a model's own slice."""
        centred = states if self.scale is not None else states - self._center.to(states)
        return phases_of(self.first_modes, self.layout.values(centred))

    def aligned(self, states: Tensor) -> Tensor:
        """The states, shifted to a `phase` of zero."""
        return self.shift(states, -self.phase(states))

    def phase_action(self, group: FiniteGroup) -> Tensor:
        """For each element g of `group`, the integer matrix A with g · shift(φ) = shift(Aφ) · g.

        The result has the shape (element, shift, shift). A mirror has A = -1.
        """
        count = len(self.shifts)
        probes = self.probes(1).expand(count, *self.layout.shape)
        nudges = NUDGE * torch.eye(count, dtype=torch.float64)
        matrices = torch.zeros(len(group), count, count, dtype=torch.float64)
        for g in range(len(group) if count else 0):
            before, after = group.act(g, probes), group.act(g, self.shift(probes, nudges))
            matrices[g] = (wrap(self.phase(after) - self.phase(before)) / NUDGE).round().T
            if not torch.allclose(self.shift(before, nudges @ matrices[g].T), after, atol=1e-6):
                raise UserError(
                    f"The element {group.names[g]} does not map the continuous shifts onto each "
                    "other. If it swaps two axes, translate along both. A mirror must pass through "
                    "the centre of a rotation."
                )
        return matrices

    def probes(self, count: int) -> Tensor:
        """Random states on which every action is exact."""
        states = self._random_states(count)
        for action in self.actions:
            states = action.resolved(states)
        return states

    @cached_property
    def _center(self) -> Tensor:
        """A state that the continuous actions fix. Among normalised states, zero is one."""
        center = torch.zeros(1, *self.layout.shape, dtype=torch.float64)
        for action in self.actions:
            center = action.mean(center)
        return center

    def _action(self, name: str) -> ContinuousAction:
        layout, turning = self.layout, self.turning
        states: dict[str, Any] = {"scale": self.scale, "present": self.present}
        if name == PHASE_ROTATION:
            return PhaseRotation(layout, name, **states)
        if name != ROTATION or not turning:
            return (Shift if layout.axis(name).period else OpenShift)(layout, name, **states)
        directions = [*layout.names, *(layout.points.names if layout.points else ())]
        if not set(turning.plane) & set(directions):
            return FieldRotation(layout, name, turning, **states)
        if len(self.shifts) > 1:
            raise UserError(
                "A rotation of the plane cannot be taken out together with another continuous "
                "symmetry. Set translate = [] and phase = false, or leave `rotate` out."
            )
        return PlaneRotation(layout, name, turning, **states)

    def _random_states(self, count: int) -> Tensor:
        """Without the highest mode of a periodic axis, which no shift keeps."""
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
