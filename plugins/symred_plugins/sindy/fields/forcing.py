"""The forcing of a field: a fixed pattern for each of the scales, such as f(x) + a(t) g(x)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.symmetry import Symmetries

FORCED = 6.0
"""A mode is forced if its mean residual is this many standard errors: never by chance."""
WINDOWS_A_SCALE = 3
"""A pattern is sought only where more than this many windows measure each of its amplitudes."""
ALTERNATIONS = 48
"""Each comes a quarter or more nearer to a forcing that both fits the data and is symmetric."""


@dataclass(frozen=True)
class Forcing:
    """Which scales force each mode. Their amplitudes follow from a residual by least squares."""

    gains: Tensor
    """(window, scale)"""
    forced: Tensor
    """(mode, scale)"""

    @classmethod
    def open(cls, gains: Tensor, may_be_forced: Tensor) -> Self:
        """With each of some modes forced by as many scales as the windows can measure."""
        affordable = WINDOWS_A_SCALE * torch.arange(1, gains.shape[1] + 1) < len(gains)
        return cls(gains, may_be_forced[:, None] & affordable)

    def amplitudes(self, values: Tensor) -> Tensor:
        """(mode, scale, column), from values (window, mode, column)."""
        return self._inverses.to(values) @ (self.gains.T.to(values) @ values.transpose(0, 1))

    def removed(self, values: Tensor) -> Tensor:
        """The values (window, mode, column) less what the forcing explains of each column."""
        return values - (self.gains.to(values) @ self.amplitudes(values)).transpose(0, 1)

    def narrowed(self, residuals: Tensor, deviations: Tensor) -> Self:
        """With only the scales that residuals (window, mode) of these deviations clearly show."""
        scores = (residuals / deviations)[..., None]

        def cost(forced: Tensor) -> Tensor:
            left = replace(self, forced=forced).removed(scores).abs().square().sum((0, 2))
            # Of scales that the data cannot tell apart, the first is taken.
            prices = FORCED**2 * (1 + 0.01 * torch.arange(forced.shape[1]))
            return left + (forced * prices).sum(1)

        best = torch.zeros_like(self.forced)
        flips = torch.eye(best.shape[1], dtype=torch.bool)
        for _ in range(2 * len(flips) - 1):
            options = torch.stack([best, *((best ^ flip) & self.forced for flip in flips)])
            choices = torch.stack([*map(cost, options)]).argmin(0)
            if not choices.any():
                break
            best = options[choices, torch.arange(len(best))]
        return replace(self, forced=best)

    def clear_amplitudes(self, residuals: Tensor, deviations: Tensor) -> Tensor:
        """(mode, scale), with each real or imaginary part that may be chance set to zero."""
        parts = torch.view_as_real(self.amplitudes(residuals[..., None])[..., 0])
        errors = deviations[:, None] * self._inverses.diagonal(dim1=1, dim2=2).abs().sqrt()
        return torch.view_as_complex(parts * (parts.abs() > FORCED / 2 * errors[..., None]))

    @cached_property
    def _inverses(self) -> Tensor:
        """(mode, scale, scale): that of the Gram matrix of the scales that force each mode."""
        lengths = self.gains.norm(dim=0) + 1e-150
        kept = self.forced[:, None] & self.forced[:, :, None]
        gram = (self.gains / lengths).T @ (self.gains / lengths)
        scaled = torch.linalg.pinv(gram * kept, rtol=1e-12, hermitian=True)
        inverses: Tensor = scaled * kept / lengths / lengths[:, None]
        return inverses


def symmetric_waves(
    forcing: Tensor, rows: Tensor, gains: Tensor, record: Record, symmetries: Symmetries
) -> Tensor:
    """The amplitudes (scale, row, field, 2) of the waves in the part that the symmetry keeps of a
    `forcing` (scale, field, row). The `rows` are its modes, and the `gains` are (window, scale)."""
    grid, controls = record.grid, record.controls
    actions = torch.stack([controls.on_scales(own) for own in symmetries.on_controls])

    def kept(patterns: Tensor) -> Tensor:
        modes = patterns.new_zeros(*patterns.shape[:2], len(grid.numbers))
        modes = modes.index_copy(2, rows, patterns)
        # In this plane the transform takes the real part, where elsewhere it adds the conjugate.
        modes = modes * (1 + ((grid.numbers[:, -1] == 0) & (not grid.layout.complex)))
        images = symmetries.images(grid.states(grid.values(modes)))
        mean = torch.einsum("gst,sg...->t...", actions, images) / len(actions)
        return grid.modes(grid.fields(mean))[..., rows]

    # A control that the symmetry moves may never vary in the data. Its pattern is then the part of
    # the steady one that is not symmetric by itself.
    sizes = gains.norm(dim=0) + 1e-150
    seen = (torch.linalg.pinv(gains / sizes, rtol=1e-9) @ gains / sizes[:, None]).to(forcing)
    found = kept(forcing)
    for _ in range(ALTERNATIONS if seen.trace().real < len(seen) - 0.5 else 0):
        found = kept(found + torch.tensordot(seen, forcing - found, 1))
    strengths = (actions.abs() @ sizes).amax(0).view(-1, 1, 1)
    found = found * (found.abs() * strengths > 1e-6 * (forcing.abs() * strengths).max())

    if not grid.layout.complex:  # A mode of a real field stands for its conjugate too.
        found = found * (1 + (2 * grid.numbers[rows] % torch.tensor(grid.sizes)).any(1))
    parts = torch.view_as_real((found * torch.exp(-1j * (grid.wavenumbers[rows] @ grid.origin))).mT)
    return parts * (parts.abs() > 1e-6 * parts.abs().amax(3, True))
