"""What a point of a periodic grid sees of its neighbours."""

from functools import cached_property
from itertools import product
from typing import Self

import torch
from torch import Tensor

from symred.data.basis import Basis
from symred.data.grid import Grid
from symred.data.layout import Layout
from symred.fitted import Fitted
from symred_plugins.dynamics.on_grid import states_of

BLOCKS, STEADY = 8, 4.0
"""A forcing holds a mode in place if the square of its mean is four times the variance among its
means over eight stretches of the data. That is over five standard errors."""


class Stencils(Fitted):
    """Each point's view: the values within `radius` points of it, in every channel.

    The channels are the real fields. With several axes they also include each field's inverse
    Laplacian, which carries the velocity of an incompressible flow. A steady `background` tells the
    points apart where a forcing does.
    """

    layout: Layout
    radius: int
    profile: Tensor
    """The part of the data's mean that varies in space, as a state. Normalised states lack it, and
    it must be put back for one law to hold at every point."""
    background: Tensor
    """Of shape (channel, *points). It has no channels if all points are alike."""

    @classmethod
    def of(cls, basis: Basis, radius: int, sample: Tensor) -> Self:
        """From the basis of whole fields, and a sample of the normalised states."""
        grid, origin = Grid(basis.layout), states_of(torch.zeros(1, basis.size), basis)
        gains = basis.gains * (1 if basis.unit is None else basis.unit)
        mean = grid.fields(origin.flatten() / gains - basis.mean)
        profile = grid.states(mean - mean.mean(list(range(2, mean.ndim)), keepdim=True)).float()
        blind = cls(layout=basis.layout, radius=radius, profile=profile, background=torch.zeros(0))
        modes, steady = (blind.modes(blind.channels(states)) for states in (sample, 0 * profile))
        means = torch.stack([block.mean(0) for block in modes.chunk(BLOCKS)])
        is_steady = steady.abs().square() > STEADY * means.var(0)
        background = blind.values(steady * is_steady * (blind._squares > 0))[0]
        return blind.replace(background=background[background.flatten(1).any(1)])

    def channels(self, states: Tensor) -> Tensor:
        """Normalised states as real fields (batch, channel, *points)."""
        fields = self._grid.fields(states + self.profile)
        return torch.cat([fields.real, fields.imag], 1) if self.layout.complex else fields

    def states(self, channels: Tensor) -> Tensor:
        """Undo `channels`."""
        fields = torch.complex(*channels.chunk(2, 1)) if self.layout.complex else channels
        return self._grid.states(fields) - self.profile

    def modes(self, channels: Tensor) -> Tensor:
        """The Fourier modes of real fields."""
        return torch.as_tensor(torch.fft.rfftn(channels, dim=self._dims))

    def values(self, modes: Tensor) -> Tensor:
        """Undo `modes`."""
        return torch.as_tensor(torch.fft.irfftn(modes, self._grid.sizes, self._dims))

    def __call__(self, channels: Tensor, points: Tensor | None = None) -> Tensor:
        """The views (batch, point, value) from all points, or from these `points`."""
        seen = [channels, self.background.to(channels).expand(len(channels), -1, *self._grid.sizes)]
        if len(self._dims) > 1:
            inverse = (1 / self._squares).nan_to_num(0, 0).to(channels)
            seen.append(self.values(self.modes(channels) * inverse))
        neighbours = self._neighbours if points is None else self._neighbours[points]
        return torch.cat(seen, 1).flatten(2).mT[:, neighbours].flatten(2)

    @cached_property
    def _grid(self) -> Grid:
        return Grid(self.layout)

    @property
    def _dims(self) -> list[int]:
        return list(range(-len(self._grid.sizes), 0))

    @cached_property
    def _squares(self) -> Tensor:
        """|k|² of each mode, over its least value along the first axis."""
        axes = self._grid.axes
        waves = [torch.fft.fftfreq(a.size, (a.period or 1) / a.size).double() for a in axes]
        waves[-1] = waves[-1][: axes[-1].size // 2 + 1]
        squares = sum(k.square() for k in torch.meshgrid(*waves, indexing="ij"))
        return torch.as_tensor(squares * (axes[0].period or 1) ** 2)

    @cached_property
    def _neighbours(self) -> Tensor:
        """(point, offset): the place of each neighbour in a flat field."""
        sizes = self._grid.sizes
        places = torch.arange(torch.Size(sizes).numel()).view(sizes)
        reaches = [min(self.radius, (size - 1) // 2) for size in sizes]
        offsets = product(*(range(-reach, reach + 1) for reach in reaches))
        return torch.stack([places.roll(offset, self._dims).flatten() for offset in offsets], 1)
