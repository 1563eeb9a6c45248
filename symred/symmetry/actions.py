"""The continuous symmetries. Each is a circle of linear maps T(φ), with T(φ + 2π) = T(φ)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.errors import UserError
from symred.numerics.fourier import translate
from symred.symmetry.slices import SliceMode

PHASE_ROTATION = "U(1)"
"""The name of the action that multiplies a complex field by exp(iφ). A shift has its axis's."""
PROFILES = 3
"""Shapes across the other axes that a slice may weigh its mode by. Later ones hold little energy,
and so come near zero more often."""
HIGHEST_MODE = 8
"""A slice on mode m makes the finite group m times as large, and with it the cost of a fit."""


@dataclass(frozen=True)
class ContinuousAction(ABC):
    """One continuous symmetry. Its methods take batches of shape (batch, *layout.shape)."""

    layout: Layout
    name: str

    keeps_sums: ClassVar[bool]
    """Whether it keeps the sum of a field over its `dims`. If not, the slices of the other actions
    are taken of the field's square, which it does keep."""

    @property
    @abstractmethod
    def dims(self) -> list[int]:
        """The axes along which it moves the points, counted from the end."""

    @property
    @abstractmethod
    def unit(self) -> float:
        """What one radian of φ is in the user's terms, such as a length."""

    @property
    @abstractmethod
    def highest_mode(self) -> int:
        """The highest Fourier mode in φ that the states hold."""

    @abstractmethod
    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        """T(φ) of each state, with one angle φ for each."""

    @abstractmethod
    def mean(self, states: Tensor) -> Tensor:
        """The mean of T(φ) over all φ: the part of each state that the action leaves alone."""

    @abstractmethod
    def repeats(self, states: Tensor, tolerance: float) -> Tensor:
        """For each state, the largest m for which T(2π/m) fixes it; 0 if every T(φ) does."""

    @abstractmethod
    def repeating(self, states: Tensor, repeats: Tensor) -> Tensor:
        """The part of each state that has so many `repeats`."""

    @abstractmethod
    def first_mode(self, actions: Sequence["ContinuousAction"]) -> SliceMode:
        """The plainest mode that this action turns and the other `actions` keep."""

    @abstractmethod
    def slice_modes(
        self, actions: Sequence["ContinuousAction"], sample: Tensor, only: int | None
    ) -> Iterator[SliceMode]:
        """All such modes that are worth trying on fields like the `sample`: of one number `only`,
        if that is given and the action has a choice."""


@dataclass(frozen=True)
class Shift(ContinuousAction):
    """Translation along the periodic axis `name`, of period L: u(x) → u(x - φL/2π).

    Example:
        >>> from symred.data.layout import Axis
        >>> shift = Shift(Layout(axes=[Axis(name="x", size=4, period=1.0)]), "x")
        >>> shift.act(torch.tensor([[4.0, 1, 2, 3]]), torch.tensor([torch.pi / 2])).round()
        tensor([[3., 4., 1., 2.]])
    """

    keeps_sums = True

    def __post_init__(self) -> None:
        if not self.layout.axis(self.name).period:
            raise UserError(f"Cannot translate along '{self.name}': it is not periodic.")

    @property
    def dims(self) -> list[int]:
        return [self.layout.dim(self.name)]

    @property
    def unit(self) -> float:
        return (self.layout.axis(self.name).period or 0) / math.tau

    @property
    def highest_mode(self) -> int:
        return (self.layout.axis(self.name).size - 1) // 2

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        return translate(states, angles, *self.dims)

    def mean(self, states: Tensor) -> Tensor:
        return states.mean(self.dims, keepdim=True).expand_as(states)

    def repeats(self, states: Tensor, tolerance: float) -> Tensor:
        modes = torch.view_as_real(torch.fft.rfft(states.movedim(self.dims[0], -1)))
        power = modes.square().sum(-1).view(len(states), -1, modes.shape[-2]).sum(1)
        present = power > tolerance**2 * power.sum(1, keepdim=True)
        numbers = present * torch.arange(power.shape[1])
        return torch.from_numpy(np.gcd.reduce(numbers.numpy(), 1)).to(states)

    def repeating(self, states: Tensor, repeats: Tensor) -> Tensor:
        size = self.layout.axis(self.name).size
        modes = torch.fft.rfft(states.movedim(self.dims[0], -1))
        kept = torch.arange(modes.shape[-1]) % repeats.where(repeats != 0, size)[:, None] == 0
        modes = modes * kept.view(len(kept), *[1] * (states.ndim - 2), -1)
        return torch.as_tensor(torch.fft.irfft(modes, size).movedim(-1, self.dims[0]))

    def first_mode(self, actions: Sequence[ContinuousAction]) -> SliceMode:
        squared = not all(action.keeps_sums for action in actions)
        return SliceMode.of(self.layout.wave({self.name: 1}), squared=squared)

    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[SliceMode]:
        highest = max(1, min(HIGHEST_MODE, self.highest_mode))
        for mode in [only] if only else range(1, highest + 1):
            wave = self.layout.wave({self.name: mode})
            if all(action.keeps_sums for action in actions):
                yield SliceMode.of(wave, mode)
                profiles = _leading_profiles(sample * wave, actions)
                if profiles[0].numel() > 1:
                    yield from (SliceMode.of(wave * profile, mode) for profile in profiles)
            yield SliceMode.of(wave, mode, squared=True)


@dataclass(frozen=True)
class PhaseRotation(ContinuousAction):
    """The U(1) symmetry of a complex field: u → exp(iφ) u."""

    keeps_sums = False

    def __post_init__(self) -> None:
        if not self.layout.complex:
            raise UserError("symmetry.phase needs a complex field, and this state is real.")

    @property
    def dims(self) -> list[int]:
        return []

    @property
    def unit(self) -> float:
        return 1.0

    @property
    def highest_mode(self) -> int:
        return 1

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        angles = angles.view(-1, *[1] * (states.ndim - 1))
        times_i = torch.stack([-states[..., 1], states[..., 0]], -1)
        return angles.cos().to(states) * states + angles.sin().to(states) * times_i

    def mean(self, states: Tensor) -> Tensor:
        return torch.zeros_like(states)

    def repeats(self, states: Tensor, tolerance: float) -> Tensor:
        return states.flatten(1).any(1).to(states)

    def repeating(self, states: Tensor, repeats: Tensor) -> Tensor:
        return states * repeats.view(-1, *[1] * (states.ndim - 1)).to(states)

    def first_mode(self, actions: Sequence[ContinuousAction]) -> SliceMode:
        return SliceMode.of(self._conjugate_mean)

    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[SliceMode]:
        yield self.first_mode(actions)
        fields = torch.view_as_complex(sample.contiguous())[..., None]
        for profile in _leading_profiles(fields, actions):
            yield SliceMode.of(self._conjugate_mean * profile.conj())

    @property
    def _conjugate_mean(self) -> Tensor:
        """The weights of real and imaginary parts that give the mean of the conjugate field."""
        return self.layout.wave({}) * torch.tensor([1, -1j])


def action_named(name: str, layout: Layout) -> ContinuousAction:
    """The action that a symmetry lists under this name."""
    return PhaseRotation(layout, name) if name == PHASE_ROTATION else Shift(layout, name)


def _leading_profiles(fields: Tensor, actions: Sequence[ContinuousAction]) -> Tensor:
    """The leading POD modes of complex fields, along the axes that no action moves."""
    dims = [dim for action in actions for dim in action.dims]
    fields = fields.mean(dims, keepdim=True) if dims else fields
    shapes: Tensor = torch.linalg.svd(fields.flatten(1), full_matrices=False)[2][:PROFILES]
    return shapes.conj().resolve_conj().view(-1, *fields.shape[1:])
