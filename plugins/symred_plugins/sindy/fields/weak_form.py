"""The weak form of a field's equation: averages over a window in time, one for each Fourier mode.

For a smooth window w, the equation u_t = Σ c Θ(u) gives -∫ w' û dt = Σ c ∫ w Θ̂ dt in every mode.
No derivative of the data is taken in time, and noise averages out. For a term that an input
a(t) multiplies, the window is w a.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.numerics.field_equations import Term
from symred_plugins.sindy.fields.driving import Driven
from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.terms import Products, symbol_of

POWER = 6
"""The window is cos⁶. Its spectrum falls so fast that a plain sum integrates it almost exactly."""
MOST_MODES = 240
"""With some tens of windows, these give many thousands of equations."""
FAINTEST = 1e-9
"""Modes with less of the strongest one's power hold more of a solver's error than of the law."""
CLEAR = 4.0
"""A field stands out in a mode if its mean over a window has this many times the noise's power."""
VALUES_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class WeakForm:
    """Columns (window, mode, ·): one for each term, as many again for its product with each input,
    and then each field's time derivative."""

    rows: Tensor
    """The modes that are used, by their place in the grid's."""
    clear: Tensor
    """(field, mode): whether the field stands out from its noise there. In other modes, a high
    derivative could lower the residual merely by cancelling the noise in a low one."""
    columns: Tensor
    noise: Tensor
    """What a draw of the data's noise adds to the columns. It tells how much of a residual is
    noise, and what to take off the columns' products so that noise does not bias the fit."""
    gains: Tensor
    """(window, scale): the mean of each of the record's scales over each window."""

    @classmethod
    def of(cls, record: Record, terms: Sequence[Term], rng: np.random.Generator) -> Self:
        """The columns of these terms."""
        grid, rows = record.grid, _telling_modes(record)
        sizes = (record.noise * float(np.prod(grid.sizes))).sqrt().view(-1, *[1] * len(grid.sizes))
        count = max(1, VALUES_AT_ONCE // (record.modes[0].shape[0] * grid.layout.size))
        averages, columns, noises = _Averages(record, terms, rows), [], []
        weights = averages.window * record.controls.gains.mT
        driven = weights[:, : 1 + len(record.controls.inputs)]
        for windows, own in zip(record.modes.split(count), driven.split(count), strict=True):
            shape = (*windows.shape[:3], *grid.sizes, 1 + grid.layout.complex)
            draw = torch.from_numpy(rng.standard_normal(shape))
            draw = torch.view_as_complex(draw) / 2**0.5 if grid.layout.complex else draw[..., 0]
            draw = grid.modes(sizes * draw)
            more, less = averages(windows + draw, own), averages(windows - draw, own)
            # Noise shifts a product, as it adds 3σ²u to u³. More noise shows by how much.
            columns.append(2 * averages(windows, own) - (more + less) / 2)
            noises.append((more - less) / 2)
        means = record.modes[..., rows].movedim(1, -1) @ averages.window.to(record.modes)
        floor = record.noise[:, None] * averages.window.square().sum()
        clear = (means.abs().square().mean(0) > CLEAR * floor) | ~grid.numbers[rows].any(1)
        return cls(rows, clear, torch.cat(columns), torch.cat(noises), weights.sum(2))

    def scaled(self, columns: Tensor, terms: int) -> Tensor:
        """Of the `columns` or the `noise`, those of the terms under each scale in turn."""
        driven = columns[..., : -len(self.clear)]
        steady = self.gains[:, driven.shape[2] // terms :].T[..., None, None]
        return torch.cat([driven, *(driven[..., :terms] * gain for gain in steady)], 2)

    def corrected(self, record: Record, driven: Driven, substeps: int) -> Self:
        """Less the error that its sums make on the solutions of these equations.

        An input that jumps or bends at its samples puts kinks into the fields, and then a sum is no
        longer nearly the integral. Equations that are roughly right have the same kinks.
        """
        controls, averages = record.controls, _Averages(record, [], self.rows)
        modes, errors = record.modes[:, 0] * record.is_signal, torch.zeros(1)
        for time, (weight, slope) in enumerate(zip(averages.window, averages.slope, strict=True)):
            if time:
                modes = driven.advance(modes, controls.courses[:, time - 1], record.dt, substeps)
            errors = errors + slope * modes - weight * driven.rates(modes, controls.felt[:, time])
        if not errors.isfinite().all():
            return self
        columns = self.columns.clone()
        columns[..., -len(self.clear) :] -= errors[..., self.rows].mT
        return replace(self, columns=columns)


class _Averages:
    """From windows (window, time, field, mode) to their columns."""

    def __init__(self, record: Record, terms: Sequence[Term], rows: Tensor) -> None:
        self.grid, self.terms, self.rows, self.kept = record.grid, terms, rows, record.is_signal
        length = record.modes.shape[1]
        angles = torch.linspace(-torch.pi / 2, torch.pi / 2, length + 2, dtype=torch.float64)[1:-1]
        window = angles.cos() ** POWER
        slope = POWER * window * angles.tan() * float(angles[1] - angles[0]) / record.dt
        self.window, self.slope = window / window.sum(), slope / window.sum()
        self.products = Products(record.grid, [term for term in terms if not _is_linear(term)])
        self.symbols = {t: symbol_of(t[0], record.grid)[rows] for t in terms if t and _is_linear(t)}

    def __call__(self, windows: Tensor, weights: Tensor) -> Tensor:
        """The `weights` (window, drive, time) are the window, and its product with each input."""
        own = windows[..., self.rows]
        means = (weights.to(own) @ own.flatten(2)).unflatten(2, own.shape[2:])
        rates = own.movedim(1, -1) @ self.slope.to(own)
        products = self.products((windows * self.kept).flatten(0, 1))
        constant = ~self.grid.numbers[self.rows].any(1) * weights.sum(2, True).to(own)
        columns = []
        for term in self.terms:
            if not _is_linear(term):
                values = next(products).unflatten(0, windows.shape[:2])
                mean = (weights.to(values) @ values.flatten(2)).unflatten(2, values.shape[2:])
                columns.append(self.grid.modes(mean)[..., self.rows])
            else:
                columns.append(
                    self.symbols[term] * means[:, :, term[0].field] if term else constant
                )
        return torch.cat([torch.stack(columns, 2).flatten(1, 2), rates], 1).mT


def _is_linear(term: Term) -> bool:
    """Whether it acts on each mode by itself, or is the constant."""
    return not term or (len(term) == 1 and not term[0].conjugate)


def _telling_modes(record: Record) -> Tensor:
    """The mean, the strongest modes, and some weaker ones, which tell high derivatives."""
    power = (record.power / record.power.amax(1, keepdim=True)).nan_to_num().amax(0)
    is_mean = ~record.grid.numbers.any(1)
    strongest = power[~is_mean].max()
    useful = record.grid.is_distinct & record.is_signal & (power > FAINTEST * strongest) & ~is_mean
    ranked = power.argsort(descending=True)
    strong, weak = ranked[useful[ranked]].tensor_split([MOST_MODES // 2])
    return torch.cat([is_mean.nonzero()[:, 0], strong, weak[spread(len(weak), MOST_MODES // 2)]])
