"""How a state splits into a pattern, a group element and phases."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from torch import Tensor

from symred.data.trajectories import Trajectories
from symred.interfaces.component import Component
from symred.interfaces.group import SymmetryGroup
from symred.interfaces.indicator import Indicator
from symred.job import Job
from symred.settings import Choice
from symred.symmetry.domains import deepest
from symred.symmetry.finite_group import Map
from symred.symmetry.quotient import Quotient


class Chart(Quotient, Component):
    """A way to write every state as shift(element · pattern, phases). Write `fit`.

    As it stands, a chart factors nothing out. To factor out the continuous actions, give `modes`.
    To factor out the finite part, give an `indicator`, and override `group` and
    `equivariance_group`. Training and forecasts go through `split` and `join`, so a chart may also
    transform the patterns, in any way that commutes with its group. It sees normalised states.

    Example:
        >>> class FirstMode(Chart):
        ...     @classmethod
        ...     def fit(cls, settings, data, symmetry, job):
        ...         return cls(symmetry=symmetry, modes=symmetry.first_modes)
    """

    component_kind: ClassVar[str] = "chart"
    symmetry: SymmetryGroup
    indicator: Indicator | None = None
    """What cuts the slice into copies of the fundamental domain; None if `group` is trivial."""
    overlap: float = 0.0
    """How far past the boundary of its domain the chart reaches, in the indicator's units."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: Trajectories, symmetry: SymmetryGroup, job: Job) -> Self:
        """Fit the chart to the training data."""

    def split(self, states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The patterns (batch, *state), the elements (batch,) and the phases (batch, shift)."""
        aligned, phases = self.align(states)
        elements = deepest(self.depths(aligned))
        return self.group.act(self.group.inverse[elements], aligned), elements, phases

    def join(self, patterns: Tensor, elements: Tensor, phases: Tensor) -> Tensor:
        """Undo `split`."""
        return self.symmetry.shift(self.group.act(elements, patterns), phases)

    def depths(self, aligned: Tensor) -> Tensor:
        """The signed distances (batch, element) to the boundary of each copy of the domain."""
        if self.indicator:
            return self.indicator.depths(aligned)
        return aligned.new_ones(len(aligned), 1)

    def training_data(self, data: Trajectories, job: Job) -> Trajectories:
        """The trajectories to train on: by default the data itself, without symmetric copies."""
        return data

    def commuting(self) -> list[Map]:
        """Affine maps of states that the reducer and the dynamics must commute with."""
        return []

    @classmethod
    def indicator_choice(cls, settings: Any) -> Choice | None:
        """The indicator that these settings pick; None for a chart that offers no choice."""
        return None

    @classmethod
    def with_default_indicator(cls, settings: Any, name: str) -> Any:
        """The settings with this indicator, if they offer a choice and have left it open."""
        return settings
