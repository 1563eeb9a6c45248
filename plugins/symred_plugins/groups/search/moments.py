"""The mean and the variance of the data, which suggest centres and mirror lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.data.trajectories import Trajectories

MOST_VALUES = 1 << 24
"""Of larger data, snapshots are skipped evenly."""
NEGLIGIBLE = 1e-4
"""A centre under this share of its field's spread is zero: no witness is more precise."""
ROUNDINGS = ((0.05, 0.01), (5e-3, 1e-3), (NEGLIGIBLE, 1e-5))
"""Shares of a field's spread: under which a centre counts as zero, and to which it is rounded."""


@dataclass(frozen=True)
class Moments:
    """Averages over time at each entry of a field, in double precision."""

    layout: Layout
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, data: Trajectories) -> Self:
        """Each run is tapered at its ends, so that a cycle that is cut short biases nothing."""
        layout, runs = data.layout, data.runs
        lengths = torch.tensor(runs.lengths).repeat_interleave(torch.tensor(runs.lengths))
        tapers = (torch.pi * (runs.remaining.double() + 0.5) / lengths).sin() ** 4
        indices = torch.arange(0, len(data), 1 + len(data) * layout.size // MOST_VALUES)
        origin = layout.values(data.read(indices[:1]))[0].double()
        sums = torch.zeros(2, *layout.field_shape, dtype=torch.float64)
        for chunk in data.chunks(indices):
            values = layout.values(data.read(chunk)).double() - origin
            sums += torch.stack([torch.tensordot(tapers[chunk], values**n, 1) for n in (1, 2)])
        first, second = sums / tapers[indices].sum()
        return cls(layout, origin + first, (second - first**2).clamp(min=0))

    @property
    def centres(self) -> Tensor:
        """The mean of each field."""
        return self._by_field(self.mean).nanmean(1)

    @property
    def spreads(self) -> Tensor:
        """The standard deviation of each field; one for a constant."""
        apart = (self._by_field(self.mean) - self.centres[:, None]).square()
        spreads = (self._by_field(self.variance) + apart).nanmean(1).sqrt()
        return spreads.where(spreads > 0, 1)

    def roundings(self, centre: Tensor) -> Iterator[Tensor]:
        """A value for each field in ever more digits, as far as they could matter."""
        for small, share in ROUNDINGS:
            digits = (-(share * self.spreads).log10().floor()).long().tolist()
            near = centre * (centre.abs() > small * self.spreads) + 0.0
            yield centre.new_tensor(list(map(round, near.tolist(), digits, strict=True)))

    def uniform(self, values: Tensor) -> Tensor:
        """States in which each field has one value everywhere, and no rate: from (..., field)."""
        places = self.layout.entries_by_field()[: values.shape[-1]]
        flat = values.new_zeros(*values.shape[:-1], self.layout.size)
        flat[..., places] = values[..., None]
        return flat.view(*values.shape[:-1], *self.layout.shape)

    def _by_field(self, values: Tensor) -> Tensor:
        places = self.layout.entries_by_field()
        return values.flatten()[places[: len(places) // self.layout.order]]
