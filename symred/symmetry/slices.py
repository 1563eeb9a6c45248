"""The method of slices (Budanur et al. 2015): a state's phase is the angle of one of its modes.

The slice is the set of states of phase zero. Its border is where the mode vanishes. Near the border
the phase, and with it the pattern, swings wildly from one snapshot to the next.
"""

import math
from typing import Self

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories, spread
from symred.fitted import Fitted
from symred.numerics.fourier import wrap

LOST_IN_ROUNDING = 1e-5
"""A coefficient under this share of its terms' sizes has no angle in single precision."""
LENGTHS_A_TURN = 4
"""On an open axis, the phase 2π stands for so many of its lengths. No two positions are then half
a turn apart, so no difference of phases wraps round."""


class SliceMode(Fitted):
    """The complex number c = Σ weights · u, or Σ weights · u² if `squared`.

    A continuous action by the angle φ multiplies it by exp(-i mode φ), so -arg(c) / mode is the
    phase of the state u.
    """

    mode: int
    weights: Tensor
    """Of shape (entries of a field, 2): the real and the imaginary part of each weight."""
    squared: bool

    @classmethod
    def of(cls, weights: Tensor, mode: int = 1, squared: bool = False) -> Self:
        """From complex weights in the shape of a field."""
        return cls(mode=mode, weights=torch.view_as_real(weights.flatten()), squared=squared)

    def coefficient(self, values: Tensor) -> Tensor:
        """c, for each of a batch of fields."""
        flat = values.flatten(1)
        return torch.view_as_complex(
            (flat.square() if self.squared else flat) @ self.weights.to(flat)
        )

    def size_of_terms(self, values: Tensor) -> Tensor:
        """What the terms of c add up to without their signs."""
        terms = values.flatten(1).abs().pow(1 + self.squared)
        return torch.as_tensor(terms @ self.weights.norm(dim=1).to(values))


class Centroid(Fitted):
    """Where the slope's energy lies on an open axis: c = Σ |∂u|² exp(-ikx), with one wave on it.

    This does not depend on the far fields, and white noise cancels in it. The angle of c is scaled
    to `LENGTHS_A_TURN`, and counts from the middle.
    """

    dim: int
    """The axis, counted from the end."""
    width: float
    """Of the Gaussian that smooths the slope, in cells."""
    mode: int = 1

    def coefficient(self, values: Tensor) -> Tensor:
        """c, for each of a batch of fields."""
        size, energy = values.shape[self.dim], self._energy(values)
        angles = math.tau * (torch.arange(energy.shape[1]).double() + 1 - size / 2) / size
        whole = torch.complex(energy @ angles.cos().to(energy), -energy @ angles.sin().to(energy))
        return whole.abs() * torch.exp(1j * whole.angle() / LENGTHS_A_TURN)

    def size_of_terms(self, values: Tensor) -> Tensor:
        """What the terms of c add up to without their signs."""
        return self._energy(values).sum(1)

    def _energy(self, values: Tensor) -> Tensor:
        slopes = smoothed_slopes(values, self.dim, self.width)
        return slopes.square().reshape(len(values), -1, slopes.shape[-1]).sum(1)


Mode = SliceMode | Centroid
"""What gives a state its phase under one continuous action."""


def smoothed_slopes(values: Tensor, dim: int, width: float) -> Tensor:
    """The differences along an open axis, smoothed over `width` cells, along a last axis.

    That axis is twice as long, and periodic, to hold what the smoothing spreads beyond the ends.
    """
    size = 2 * values.shape[dim]
    waves = math.tau * torch.fft.rfftfreq(size, dtype=torch.float64)
    modes = torch.fft.rfft(values.movedim(dim, -1).diff(), size)
    return torch.as_tensor(
        torch.fft.irfft(modes * (-((waves * width) ** 2) / 2).exp().to(values), size)
    )


def phases_of(modes: list[Mode], values: Tensor) -> Tensor:
    """The phases (batch, mode) of a batch of fields."""
    columns = [-mode.coefficient(values).angle() / mode.mode for mode in modes]
    return torch.stack(columns, 1) if columns else values.new_zeros(len(values), 0)


def turning(data: Trajectories, modes: list[Mode], most: int) -> Tensor:
    """The angles (mode, step) by which the modes turn in at most `most` steps of the data.

    A mode that is lost in rounding counts as turning by π.
    """
    starts, pieces = data.runs.starts(1), []
    for chunk in data.chunks(starts[spread(len(starts), most)]) if modes else ():
        before, after = (data.layout.values(data.read(chunk + step)) for step in (0, 1))
        pieces.append(torch.stack([_turn(mode, before, after) for mode in modes]))
    return torch.cat(pieces, 1) if pieces else torch.zeros(0, 0)


def _turn(mode: Mode, before: Tensor, after: Tensor) -> Tensor:
    now, later = mode.coefficient(before), mode.coefficient(after)
    angles = wrap(later.angle() - now.angle()).abs()
    return angles.where(now.abs() > LOST_IN_ROUNDING * mode.size_of_terms(before), torch.pi)
