"""How a state splits into a pattern, a group element and phases."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories
from symred.interfaces.component import Component
from symred.interfaces.group import SymmetryGroup
from symred.interfaces.indicator import Indicator
from symred.job import Job
from symred.numerics.finite_group import FiniteGroup
from symred.parts import Part
from symred.settings import Choice


class Chart(Part, Component):
    """state = shift(element · pattern, phases). As it stands, it factors nothing out.

    To factor out shifts, override `phase`. To factor out the finite part, give an `indicator`,
    and override `group` and `frames`.
    """

    symmetry: SymmetryGroup
    indicator: Indicator | None = None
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
        return states.new_zeros(len(states), 0)

    def training_data(self, data: Trajectories, job: Job) -> Trajectories:
        return data

    @cached_property
    def turns(self) -> Tensor:
        """How each element turns the phases: (element, shift, shift)."""
        count = self.phase(self.group.probe).shape[1]
        return self.symmetry.turns(self.group)[:, :count, :count]

    def align(self, states: Tensor) -> tuple[Tensor, Tensor]:
        phases = self.phase(states)
        return self.symmetry.shift(states, -phases), phases

    def depths(self, aligned: Tensor) -> Tensor:
        return (
            self.indicator.depths(aligned) if self.indicator else aligned.new_ones(len(aligned), 1)
        )

    def split(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """States → (patterns in the fundamental domain, elements, phases)."""
        aligned, phases = self.align(states)
        elements = torch.argmax(self.depths(aligned), 1)
        return self.group.act(self.group.inverse[elements], aligned), elements, phases

    def join(self, patterns: Tensor, elements: Tensor, phases: Tensor) -> Tensor:
        return self.symmetry.shift(self.group.act(elements, patterns), phases)
