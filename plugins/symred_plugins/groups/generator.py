"""One declared map of the states."""

import math
from typing import Literal

import torch
from torch import Tensor

import symred
from symred.data.layout import Layout
from symred.numerics.fourier import translate


class Generator(symred.Settings):
    """Its parts apply in the order in which they are listed here."""

    name: str | None = None
    """A label for reports."""
    reflect: list[str] = []
    """Axes to mirror: index i → -i mod N on a periodic one, reversal on any other."""
    shift: dict[str, float] = {}
    """u(x) → u(x + fraction · period) for each axis; spectral if that is not whole cells."""
    sign: Literal[-1, 1] = 1

    def check(self, layout: Layout) -> None:
        for name in self.reflect:
            layout.axis(name)
        for name in self.shift:
            if not layout.axis(name).period:
                raise symred.UserError(f"Cannot shift along '{name}': it is not periodic.")

    def apply(self, layout: Layout, fields: Tensor) -> Tensor:
        for name in self.reflect:
            dim = layout.dim(name)
            fields = fields.flip(dim).roll(1, dim) if layout.axis(name).period else fields.flip(dim)
        for name, fraction in self.shift.items():
            fields = _shift(fields, fraction, layout.dim(name))
        return self.sign * fields


def _shift(fields: Tensor, fraction: float, dim: int) -> Tensor:
    cells = fraction * fields.shape[dim]
    if math.isclose(cells, round(cells), abs_tol=1e-9):
        return fields.roll(-round(cells), dim)
    phases = torch.full((len(fields),), -2 * math.pi * fraction, dtype=torch.float64)
    return translate(fields, phases, dim)
