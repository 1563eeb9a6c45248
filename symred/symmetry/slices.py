"""A complex number that turns as a state is shifted, and so defines the state's phase."""

from typing import Self

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.data.trajectories import Trajectories, spread
from symred.fitted import Fitted
from symred.numerics.fourier import wrap

ROTATION = "U(1)"
"""The name of the shift that multiplies a complex field by exp(iφ)."""


class SliceMode(Fitted):
    """c = Σ weights · u, or Σ weights · u² if `squared`; a shift φ turns it by -mode · φ."""

    mode: int
    weights: Tensor
    """(entry of a field, real and imaginary part)"""
    squared: bool

    @classmethod
    def of(
        cls,
        layout: Layout,
        shift: str,
        mode: int = 1,
        profile: Tensor | None = None,
        squared: bool = False,
    ) -> Self:
        """A Fourier mode along the axis `shift`, weighted by `profile` along the other axes."""
        weights = layout.wave({} if shift == ROTATION else {shift: mode})
        weights = weights if profile is None else weights * profile
        if shift == ROTATION:
            weights = weights * torch.tensor([1, -1j])
        return cls(mode=mode, weights=torch.view_as_real(weights.flatten()), squared=squared)

    def coefficient(self, values: Tensor) -> Tensor:
        flat = values.flatten(1)
        return torch.view_as_complex(
            (flat.square() if self.squared else flat) @ self.weights.to(flat)
        )


def phases_of(modes: list[SliceMode], values: Tensor) -> Tensor:
    columns = [-mode.coefficient(values).angle() / mode.mode for mode in modes]
    return torch.stack(columns, 1) if columns else values.new_zeros(len(values), 0)


def turning(data: Trajectories, modes: list[SliceMode], most: int) -> Tensor:
    """(mode, step): how far each mode turns, in radians; π where it is lost in rounding."""
    starts, pieces = data.runs.starts(1), []
    for chunk in data.chunks(starts[spread(len(starts), most)]) if modes else ():
        before, after = (data.layout.values(data.read(chunk + step)) for step in (0, 1))
        rows = []
        for mode in modes:
            now, later = mode.coefficient(before), mode.coefficient(after)
            scale = before.flatten(1).abs().pow(1 + mode.squared) @ mode.weights.norm(dim=1).float()
            rows.append(
                torch.where(
                    now.abs() > 1e-5 * scale, wrap(later.angle() - now.angle()).abs(), torch.pi
                )
            )
        pieces.append(torch.stack(rows))
    return torch.cat(pieces, 1) if pieces else torch.zeros(0, 0)
