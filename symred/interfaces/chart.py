"""How a state splits into a pattern, a group element and phases."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories
from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.group import SymmetryGroup
from symred.interfaces.indicator import Indicator, deepest
from symred.job import Job
from symred.numerics.fourier import unwrap, wrap
from symred.settings import Choice
from symred.symmetry.finite_group import FiniteGroup, Map
from symred.symmetry.slices import SliceMode, phases_of


class Chart(Fitted, Component):
    """state = shift(element · pattern, phases). As it stands, it factors nothing out.

    To factor out shifts, give `modes`. To factor out the finite part, give an `indicator`,
    and override `group` and `frames`. Training and forecasts go through `split` and `join`, so a
    chart may also transform the patterns, in any way that commutes with its group.
    """

    symmetry: SymmetryGroup
    indicator: Indicator | None = None
    modes: list[SliceMode] = []
    """What defines the phases: one for each shift, or none."""
    overlap: float = 0.0
    """How far past the edge of its domain the chart reaches, in the indicator's units."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: Trajectories, symmetry: SymmetryGroup, job: Job) -> Self: ...

    @classmethod
    def indicator_choice(cls, settings: Any) -> Choice | None:
        """The indicator that these settings pick, if any."""
        return getattr(settings, "indicator", None)

    @cached_property
    def group(self) -> FiniteGroup:
        """The group that `element` refers to. It maps aligned states to aligned states."""
        return FiniteGroup({}, self.symmetry.probes(1))

    @cached_property
    def frames(self) -> FiniteGroup:
        """The elements, as declared, under which a model on this chart is equivariant."""
        return FiniteGroup({}, self.symmetry.probes(1))

    def phase(self, states: Tensor) -> Tensor:
        """The shifts (batch, shift) that the chart takes out."""
        return phases_of(self.modes, self.symmetry.layout.values(states))

    def training_data(self, data: Trajectories, job: Job) -> Trajectories:
        return data

    def commuting(self) -> list[Map]:
        """Affine maps of states that the reducer and the dynamics must commute with."""
        return []

    @cached_property
    def turns(self) -> Tensor:
        """How each element turns the phases: (element, shift, shift)."""
        count = len(self.modes)
        return self.symmetry.turns(self.group)[:, :count, :count]

    @cached_property
    def periods(self) -> Tensor:
        """Each phase is defined up to these. Shorter ones than 2π must be among the elements."""
        return torch.tensor([2 * math.pi / mode.mode for mode in self.modes], dtype=torch.float64)

    def align(self, states: Tensor, near: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The states without their phases, and the phases: those nearest to `near`, if given."""
        phases = self.phase(states)
        if near is not None:
            phases = near + wrap(phases - near, self.periods)
        return self.symmetry.shift(states, -phases), phases

    def follow(self, states: Tensor, before: Tensor | None) -> Tensor:
        """The phases along a stretch of trajectory, without jumps, going on from `before`."""
        phases = self.phase(states).double()
        joined = phases if before is None else torch.cat([before[-1:], phases])
        return unwrap(joined, period=self.periods)[-len(phases) :]

    def depths(self, aligned: Tensor) -> Tensor:
        return (
            self.indicator.depths(aligned) if self.indicator else aligned.new_ones(len(aligned), 1)
        )

    def split(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """States → (patterns in the fundamental domain, elements, phases)."""
        aligned, phases = self.align(states)
        elements = deepest(self.depths(aligned))
        return self.group.act(self.group.inverse[elements], aligned), elements, phases

    def join(self, patterns: Tensor, elements: Tensor, phases: Tensor) -> Tensor:
        return self.symmetry.shift(self.group.act(elements, patterns), phases)
