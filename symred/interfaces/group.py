"""The symmetry of a system: a finite part and continuous shifts."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.errors import UserError
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.system import System
from symred.numerics.fourier import translate, wrap
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.slices import ROTATION, SliceMode, phases_of


class SymmetryGroup(Fitted, Component):
    """Needs `build` and `generators`. The elements, their table and their turns are derived."""

    layout: Layout
    shifts: tuple[str, ...] = ()
    """The periodic axes along which any translation is a symmetry, and perhaps `ROTATION`."""
    scale: Tensor | None = None
    """That of the normalised states that `finite` acts on; None for the user's own numbers."""

    @classmethod
    @abstractmethod
    def build(cls, settings: Any, system: System) -> Self: ...

    @abstractmethod
    def generators(self) -> Mapping[str, Map]:
        """Named affine maps of a batch of states (at order 2, of their values alone)."""

    @cached_property
    def finite(self) -> FiniteGroup:
        """The finite part, acting on whole states."""
        maps = {
            name: self._on_states(self._normalised(generator))
            for name, generator in self.generators().items()
        }
        return FiniteGroup(maps, self.probes(1))

    def shift(self, states: Tensor, phases: Tensor) -> Tensor:
        """Translate each state by its row of `phases`; 2π is one period."""
        for name, column in zip(self.shifts, phases.T, strict=False):
            if name == ROTATION:
                angles = column.view(-1, *[1] * (states.ndim - 1))
                turned = torch.stack([-states[..., 1], states[..., 0]], -1)
                states = angles.cos().to(states) * states + angles.sin().to(states) * turned
            else:
                states = translate(states, column, self.layout.dim(name))
        return states

    @cached_property
    def first_modes(self) -> list[SliceMode]:
        """The first Fourier mode along each axis: of the intensity, if the field can rotate."""
        rotates = ROTATION in self.shifts
        return [
            SliceMode.of(self.layout, n, squared=rotates and n != ROTATION) for n in self.shifts
        ]

    def phase(self, states: Tensor) -> Tensor:
        """The fixed definition of the phases: where each first mode has its crest."""
        return phases_of(self.first_modes, self.layout.values(states))

    def aligned(self, states: Tensor) -> Tensor:
        return self.shift(states, -self.phase(states))

    def turns(self, group: FiniteGroup) -> Tensor:
        """For each element g, the integer matrix A with g · shift(φ) = shift(Aφ) · g."""
        count, nudge = len(self.shifts), 0.01
        probes = group.probe.expand(count, *self.layout.shape)
        nudges = nudge * torch.eye(count, dtype=torch.float64)
        matrices = torch.zeros(len(group), count, count, dtype=torch.float64)
        for g in range(len(group) if count else 0):
            before, after = group.act(g, probes), group.act(g, self.shift(probes, nudges))
            matrices[g] = (wrap(self.phase(after) - self.phase(before)) / nudge).round().T
            if not torch.allclose(self.shift(before, nudges @ matrices[g].T), after, atol=1e-6):
                raise UserError(
                    f"The element {group.names[g]} does not map the continuous shifts onto each "
                    "other. If it swaps two axes, translate along both."
                )
        return matrices

    def probes(self, count: int) -> Tensor:
        """Generic states, without the highest mode of a periodic axis, which no shift keeps."""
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
