"""What every continuous symmetry offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.symmetry.slices import Mode

PROFILES = 3
"""Shapes across the other axes that a slice may weigh its mode by. Later ones hold little energy,
and so come near zero more often."""
HIGHEST_MODE = 8
"""A slice on mode m makes the finite group m times as large, and with it the cost of a fit."""


@dataclass(frozen=True, eq=False)
class ContinuousAction(ABC):
    """One continuous symmetry. Its methods take batches of shape (batch, *layout.shape)."""

    layout: Layout
    name: str
    _: KW_ONLY
    scale: Tensor | None = None
    """That of the normalised states that it acts on; None for the user's own numbers."""
    present: Tensor | None = None
    """False at the points that are always missing; None if there are none."""

    keeps_sums: ClassVar[bool] = True
    """Whether it keeps the sum of a field over its `dims`. If not, the slices of the other actions
    are taken of the field's square, which it does keep."""
    is_exact: ClassVar[bool] = True
    """Whether T(φ) is a circle of maps of all the states. If not, it interpolates, and obeys the
    laws of a group only as far as the points resolve a state."""
    has_ends: ClassVar[bool] = False
    """Whether it can carry a pattern out of the domain."""
    generic_angle: ClassVar[float] = 1.0
    """An angle to try the symmetry with. One radian is no simple fraction of a turn, so no discrete
    symmetry passes for it, and its multiples come as near as one likes to any angle."""

    @property
    def label(self) -> str:
        """What a sentence calls it."""
        return self.name

    @property
    def dims(self) -> list[int]:
        """The axes along which it shifts the points, counted from the end."""
        return []

    @property
    def unit(self) -> float:
        """What one radian of φ is in the user's terms, such as a length."""
        return 1.0

    @property
    def highest_mode(self) -> int:
        """The highest Fourier mode in φ that the states hold."""
        return 1

    @abstractmethod
    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        """T(φ) of each state, with one angle φ for each."""

    @abstractmethod
    def mean(self, states: Tensor) -> Tensor:
        """The mean of T(φ) over all φ: the part of each state that the action leaves alone."""

    @abstractmethod
    def first_mode(self, actions: Sequence[ContinuousAction]) -> Mode:
        """The plainest mode that this action turns and the other `actions` keep."""

    @abstractmethod
    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[Mode]:
        """All such modes that are worth trying on fields like the `sample`: of one number `only`,
        if that is given and the action has a choice."""

    def repeats(self, states: Tensor, tolerance: float) -> Tensor:
        """For each state, the largest m for which T(2π/m) fixes it; 0 if every T(φ) does."""
        moved, whole = (x.flatten(1).norm(dim=1) for x in (states - self.mean(states), states))
        return torch.as_tensor(moved > tolerance * whole).to(states)

    def repeating(self, states: Tensor, repeats: Tensor) -> Tensor:
        """The part of each state that has so many `repeats`."""
        return states.where(for_each(repeats != 0, states), self.mean(states))

    def resolved(self, states: Tensor) -> Tensor:
        """A part of the states on which the action is exact."""
        return states

    def covered(self, values: Tensor, present: Tensor) -> Tensor:
        """Those of the `present` entries at which it can move fields like these `values`."""
        return present

    def pooled(self, variances: Tensor) -> Tensor:
        """The variances of the fields, with one value for those that it mixes."""
        return variances

    def room(self, states: Tensor) -> Tensor:
        """The least and the largest angle (batch, 2) that keep each state clear of an end."""
        return states.new_tensor([-torch.inf, torch.inf]).expand(len(states), -1)


def for_each(values: Tensor, states: Tensor) -> Tensor:
    """One value for each state, in a shape that broadcasts."""
    return values.view(-1, *[1] * (states.ndim - 1))


def leading_profiles(fields: Tensor, actions: Sequence[ContinuousAction], count: int) -> Tensor:
    """The leading POD modes of the fields, conjugated, along the axes that no action shifts."""
    dims = [dim for action in actions for dim in action.dims]
    fields = fields.mean(dims, keepdim=True) if dims else fields
    shapes: Tensor = torch.linalg.svd(fields.flatten(1), full_matrices=False)[2][:count]
    return shapes.conj().resolve_conj().view(-1, *fields.shape[1:])
