"""The method of slices (Budanur et al. 2015): a state's phase is the angle of one of its modes.

The slice is the set of states of phase zero. Its border is where the mode vanishes. Near the border
the phase, and with it the pattern, swings wildly from one snapshot to the next.
"""

from typing import Self

import torch
from torch import Tensor

from symred.data.trajectories import Trajectories, spread
from symred.fitted import Fitted
from symred.numerics.fourier import wrap

LOST_IN_ROUNDING = 1e-5
"""A coefficient under this share of its terms' sizes has no angle in single precision."""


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


def phases_of(modes: list[SliceMode], values: Tensor) -> Tensor:
    """The phases (batch, mode) of a batch of fields."""
    columns = [-mode.coefficient(values).angle() / mode.mode for mode in modes]
    return torch.stack(columns, 1) if columns else values.new_zeros(len(values), 0)


def turning(data: Trajectories, modes: list[SliceMode], most: int) -> Tensor:
    """The angles (mode, step) by which the modes turn in at most `most` steps of the data.

    A mode that is lost in rounding counts as turning by π.
    """
    starts, pieces = data.runs.starts(1), []
    for chunk in data.chunks(starts[spread(len(starts), most)]) if modes else ():
        before, after = (data.layout.values(data.read(chunk + step)) for step in (0, 1))
        pieces.append(torch.stack([_turn(mode, before, after) for mode in modes]))
    return torch.cat(pieces, 1) if pieces else torch.zeros(0, 0)


def _turn(mode: SliceMode, before: Tensor, after: Tensor) -> Tensor:
    now, later = mode.coefficient(before), mode.coefficient(after)
    size = before.flatten(1).abs().pow(1 + mode.squared) @ mode.weights.norm(dim=1).to(before)
    angles = wrap(later.angle() - now.angle()).abs()
    return angles.where(now.abs() > LOST_IN_ROUNDING * size, torch.pi)
