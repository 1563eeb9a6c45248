"""Translation along an axis, and the case of a periodic one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from symred.numerics.fourier import translate
from symred.symmetry.actions.action import (
    HIGHEST_MODE,
    PROFILES,
    ContinuousAction,
    leading_profiles,
)
from symred.symmetry.slices import SliceMode


class Translation(ContinuousAction):
    """Moves every field along the axis `name`."""

    @property
    def label(self) -> str:
        return f"shifts along {self.name}"

    @property
    def dims(self) -> list[int]:
        return [self.layout.dim(self.name)]

    def mean(self, states: Tensor) -> Tensor:
        return states.mean(self.dims, keepdim=True).expand_as(states)


class Shift(Translation):
    """Translation along the periodic axis `name`, of period L: u(x) → u(x - φL/2π).

    Example:
        >>> from symred.data.layout import Axis, Layout
        >>> shift = Shift(Layout(axes=[Axis(name="x", size=4, period=1.0)]), "x")
        >>> shift.act(torch.tensor([[4.0, 1, 2, 3]]), torch.tensor([torch.pi / 2])).round()
        tensor([[3., 4., 1., 2.]])
    """

    @property
    def unit(self) -> float:
        return (self.layout.axis(self.name).period or 0) / math.tau

    @property
    def highest_mode(self) -> int:
        return (self.layout.axis(self.name).size - 1) // 2

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        return translate(states, angles, *self.dims)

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
                profiles = leading_profiles(sample * wave, actions, PROFILES)
                if profiles[0].numel() > 1:
                    yield from (SliceMode.of(wave * profile, mode) for profile in profiles)
            yield SliceMode.of(wave, mode, squared=True)
