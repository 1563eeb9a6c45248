"""Rotations of the fields into each other, which move no point."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.layout import FIELD_AXIS
from symred.errors import UserError
from symred.symmetry.actions.action import PROFILES, ContinuousAction, for_each, leading_profiles
from symred.symmetry.actions.turning import (
    Turning,
    field_index,
    pooled,
    quarter_turn,
    times,
    turned,
)
from symred.symmetry.slices import SliceMode

PHASE_ROTATION = "U(1)"
"""The name of the action that multiplies a complex field by exp(iφ)."""


class InternalRotation(ContinuousAction):
    """u → exp(φJ) u at every point, where the quarter turn J acts along one axis of the state."""

    keeps_sums = False

    @property
    @abstractmethod
    def _quarter(self) -> Tensor:
        """J."""

    @property
    @abstractmethod
    def _dim(self) -> int:
        """The axis that it acts along."""

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        return turned(states, for_each(angles, states), self._quarter, self._dim)

    def mean(self, states: Tensor) -> Tensor:
        return (states + self.act(states, states.new_full((len(states),), torch.pi))) / 2

    def first_mode(self, actions: Sequence[ContinuousAction]) -> SliceMode:
        firsts = self._quarter.clamp(min=0).sum(0).diag()
        return self._mode(times(firsts, self.layout.wave({}).real, self._dim))

    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[SliceMode]:
        yield self.first_mode(actions)
        once = times(self._quarter, sample, self._dim)
        both = torch.cat([once, times(self._quarter, once, self._dim)])
        # The modes come in pairs that are a quarter turn apart.
        for profile in leading_profiles(both, actions, 2 * PROFILES)[::2]:
            if times(self._quarter, profile, self._dim).norm() > 0.5:
                yield self._mode(profile * self.layout.wave({}).real)

    def _mode(self, profile: Tensor) -> SliceMode:
        """c = ⟨p, u⟩ - i⟨Jp, u⟩, for a profile p of the fields that turn."""
        return SliceMode.of(torch.complex(profile, -times(self._quarter, profile, self._dim)))


@dataclass(frozen=True, eq=False)
class PhaseRotation(InternalRotation):
    """The U(1) symmetry of a complex field: u → exp(iφ) u."""

    def __post_init__(self) -> None:
        if not self.layout.complex:
            raise UserError("symmetry.phase needs a complex field, and this state is real.")

    @property
    def label(self) -> str:
        return f"shifts along {self.name}"

    def mean(self, states: Tensor) -> Tensor:
        return torch.zeros_like(states)

    @cached_property
    def _quarter(self) -> Tensor:
        return torch.tensor([[0, -1], [1, 0]], dtype=torch.float64)

    @property
    def _dim(self) -> int:
        return -1


@dataclass(frozen=True, eq=False)
class FieldRotation(InternalRotation):
    """Two variables, and any `vectors` with them, turn as the coordinates of a point in a plane.

    Example:
        >>> from symred.data.layout import Axis, Layout
        >>> layout = Layout(axes=[Axis(name="field", size=3, labels=("x", "y", "z"))])
        >>> rotation = FieldRotation(layout, "rotation", Turning(plane=("x", "y")))
        >>> rotation.act(torch.tensor([[2.0, 1, 5]]), torch.tensor([torch.pi / 2])).round()
        tensor([[-1.,  2.,  5.]])
    """

    turning: Turning

    def __post_init__(self) -> None:
        if self.layout.complex and any(self.turning.center or ()):
            raise UserError("`center` is for real fields only.")
        if self.turning.radius:
            raise UserError("symmetry.radius is for a rotation of points, and not of variables.")
        _ = self._quarter  # It refuses unknown fields.

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        center = self._center.to(states)
        return super().act(states - center, angles) + center

    def pooled(self, variances: Tensor) -> Tensor:
        return pooled(variances, self._quarter)

    @cached_property
    def _center(self) -> Tensor:
        """As a state. Normalised states are centred already, and rates have no centre."""
        layout = self.layout
        center = torch.zeros(layout.order, *layout.field_shape, dtype=torch.float64)
        if self.scale is None and self.turning.center:
            for field, value in zip(self.turning.plane, self.turning.center, strict=True):
                center[0].select(self._dim, field_index(layout, field)).fill_(value)
        return center.view(layout.shape)

    @cached_property
    def _quarter(self) -> Tensor:
        quarter = quarter_turn(self.layout, [self.turning.plane, *self.turning.vectors])
        if self.scale is None:
            return quarter
        sizes = self.layout.by_field(self.scale.expand(self.layout.field_shape)).flatten()
        if not torch.allclose(quarter * sizes, sizes[:, None] * quarter):
            raise UserError("Fields that turn into each other need equal data.scales.")
        return quarter

    @property
    def _dim(self) -> int:
        return self.layout.dim(FIELD_AXIS)
