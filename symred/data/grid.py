"""Fields on a periodic grid, and their Fourier modes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from symred.data.layout import FIELD_AXIS, Axis, Layout
from symred.errors import UserError
from symred.numerics.fourier import dealiased_limit

Aliasing = Literal["truncated", "padded", "lattice"]


@dataclass(frozen=True)
class Grid:
    """The periodic axes of a layout. Fields on it are (batch, field, *points), real or complex.

    Their modes are (batch, field, mode), flat and normalised so that u = Σ û exp(ik·(x - x₀)). A
    real field keeps only the modes whose last wavenumber is not negative.
    """

    layout: Layout
    aliasing: Aliasing = "lattice"
    """How products are kept free of aliases. "truncated" keeps only the modes of the 2/3 rule, and
    "padded" keeps all and multiplies on a grid 3/2 as fine. A "lattice" has no aliases."""

    @staticmethod
    def unsuitable(layout: Layout) -> str:
        """Why states of this layout are no fields on a periodic grid; "" if they are."""
        axes = [axis for axis in layout.axes if axis.name != FIELD_AXIS]
        if layout.order == 2 or any(axis.lag for axis in axes):
            return "its states hold rates or delays. Give a rate as one more field"
        if walls := [axis.name for axis in axes if not axis.period]:
            return f"'{walls[0]}' is not periodic. If it is, give its length under `periodic`"
        if not 1 <= len(axes) <= 3 or min(axis.size for axis in axes) < 4:
            return "it needs one to three periodic axes, each of four points or more"
        return ""

    @classmethod
    def of(cls, layout: Layout, user: str) -> Self:
        """Refuses a layout that the component `user` cannot work on."""
        if reason := cls.unsuitable(layout):
            raise UserError(f"`{user}` takes fields on a periodic grid, and here {reason}.")
        return cls(layout)

    @cached_property
    def axes(self) -> list[Axis]:
        """The periodic axes."""
        return [axis for axis in self.layout.axes if axis.name != FIELD_AXIS]

    @cached_property
    def sizes(self) -> list[int]:
        """The points along each axis."""
        return [axis.size for axis in self.axes]

    @property
    def names(self) -> list[str]:
        """The name of each field."""
        return self.layout.field_symbols

    @cached_property
    def numbers(self) -> Tensor:
        """(mode, axis): how many waves of each mode fit into the domain."""
        limits = [
            {"truncated": dealiased_limit(n), "padded": (n - 1) // 2}.get(self.aliasing, n // 2)
            for n in self.sizes
        ]
        lowest = [-min(limit, (n - 1) // 2) for limit, n in zip(limits, self.sizes, strict=True)]
        lowest[-1] *= self.layout.complex
        ranges = [torch.arange(low, high + 1) for low, high in zip(lowest, limits, strict=True)]
        return torch.cartesian_prod(*ranges).view(-1, len(ranges))

    @cached_property
    def wavenumbers(self) -> Tensor:
        """(mode, axis): the wave vectors k. Along falling coordinates they change sign."""
        signs = [
            -1 if a.coordinates and a.coordinates[1] < a.coordinates[0] else 1 for a in self.axes
        ]
        units = [math.tau * s / (a.period or 1) for s, a in zip(signs, self.axes, strict=True)]
        return self.numbers * torch.tensor(units, dtype=torch.float64)

    @property
    def origin(self) -> Tensor:
        """x₀: the position of the first point."""
        firsts = [axis.coordinates[0] if axis.coordinates else 0.0 for axis in self.axes]
        return torch.tensor(firsts, dtype=torch.float64)

    @cached_property
    def product_sizes(self) -> list[int]:
        """The grid on which fields are multiplied."""
        return [math.ceil(1.5 * n) if self.aliasing == "padded" else n for n in self.sizes]

    def fields(self, states: Tensor) -> Tensor:
        """A batch of states, flat or not, as fields."""
        layout, values = self.layout, states.reshape(-1, *self.layout.shape)
        values = torch.view_as_complex(values.contiguous()) if layout.complex else values
        if FIELD_AXIS not in layout.names:
            return values[:, None]
        return values.movedim(1 + layout.names.index(FIELD_AXIS), 1)

    def states(self, fields: Tensor) -> Tensor:
        """Undo `fields`."""
        layout, names = self.layout, self.layout.names
        values = (
            fields.movedim(1, 1 + names.index(FIELD_AXIS)) if FIELD_AXIS in names else fields[:, 0]
        )
        return torch.view_as_real(values.contiguous()) if layout.complex else values

    def modes(self, values: Tensor) -> Tensor:
        """The modes (..., mode) of values (..., *points), on this grid or on that of products."""
        count = len(self.axes)
        transform = torch.fft.fftn if self.layout.complex else torch.fft.rfftn
        every: Tensor = transform(values, dim=list(range(-count, 0)), norm="forward")
        fine = list(values.shape[-count:]) != self.sizes
        return every.flatten(-count).index_select(-1, self._places[fine])

    def values(self, modes: Tensor, for_products: bool = False) -> Tensor:
        """Undo `modes`."""
        sizes = self.product_sizes if for_products else self.sizes
        shape, dims = self._spectrum_shape(sizes), list(range(-len(sizes), 0))
        every = modes.new_zeros(*modes.shape[:-1], math.prod(shape))
        every = every.index_copy_(-1, self._places[for_products], modes).unflatten(-1, shape)
        transform = torch.fft.ifftn if self.layout.complex else torch.fft.irfftn
        return torch.as_tensor(transform(every, sizes, dims, norm="forward"))

    @cached_property
    def is_distinct(self) -> Tensor:
        """False for each mode of a real field that is the conjugate of another one here."""
        if self.layout.complex:
            return torch.ones(len(self.numbers), dtype=torch.bool)
        last = self.numbers[:, -1]
        ranks = self.numbers[:, :-1] @ (1 + max(self.sizes)) ** torch.arange(len(self.sizes) - 1)
        return (ranks >= 0) | ((last > 0) & (2 * last != self.sizes[-1]))

    def _spectrum_shape(self, sizes: list[int]) -> list[int]:
        return sizes if self.layout.complex else [*sizes[:-1], sizes[-1] // 2 + 1]

    @cached_property
    def _places(self) -> list[Tensor]:
        """Of the modes in a flat FFT: on this grid, and on that of products."""

        def places(sizes: list[int]) -> Tensor:
            strides = torch.empty(self._spectrum_shape(sizes), device="meta").stride()
            return (self.numbers % torch.tensor(sizes)) @ torch.tensor(strides)

        return [places(self.sizes), places(self.product_sizes)]
