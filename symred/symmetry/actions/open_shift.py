"""Translation along an axis with two ends, of a pulse or a front between constant far fields."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from symred.errors import UserError
from symred.numerics.fourier import translate
from symred.symmetry.actions.action import ContinuousAction, for_each
from symred.symmetry.actions.shift import Translation
from symred.symmetry.slices import LENGTHS_A_TURN, Centroid, Mode, smoothed_slopes

FEWEST_POINTS = 24
"""On fewer, no pulse is both resolved and clear of the ends."""
POINTS_AN_END = 50
"""The far field is the mean of the outermost fiftieth of the points, which thins out noise."""
KEPT_ENERGY = 0.1
"""A position is found after the widest smoothing that keeps this share of the slope's energy."""
EDGE, FLANK = 0.05, 0.25
"""Shares of its steepest slope at which a pattern ends, and at which it is clearly under way."""
MOST_AT_AN_END = 0.25
"""If more than this share of the snapshots are under way at an end, they have no far field."""


@dataclass(frozen=True, eq=False)
class OpenShift(Translation):
    """u(x) → u(x - s) along the axis `name`. What comes in at either end is the far field there.

    The distance s is φ times `unit`, and the whole axis is a quarter of a turn long.

    Example:
        >>> from symred.data.layout import Axis, Layout
        >>> shift = OpenShift(Layout(axes=[Axis(name="x", size=32)]), "x")
        >>> front = (torch.arange(32.0) >= 16).double()[None]
        >>> round(float(shift.act(front, torch.tensor([6 / shift.unit])).sum()), 3)
        10.0
    """

    is_exact, has_ends = False, True
    generic_angle = 0.07
    """About a twentieth of the axis, so that a pattern stays on it."""

    def __post_init__(self) -> None:
        axis = self.layout.axis(self.name)
        reason = None
        if axis not in self.layout.spatial or axis.size < FEWEST_POINTS:
            reason = f"it is no line of {FEWEST_POINTS} or more points"
        elif not axis.spacing:
            reason = "its points are not evenly spaced"
        if reason:
            raise UserError(
                f"Cannot translate along '{self.name}': it is not periodic, and {reason}."
            )

    @property
    def unit(self) -> float:
        return (self.layout.axis(self.name).spacing or 1) * self._cells_a_radian

    @property
    def highest_mode(self) -> int:
        return self._size // 2

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        lines, size = states.movedim(self.dims[0], -1), self._size
        cells = (angles.double() * self._cells_a_radian).nan_to_num().clamp(-size, size)
        whole = cells.detach().round()
        # With its mirror image a line is periodic, so part of a cell is a spectral shift.
        doubled = translate(
            torch.cat([lines, lines.flip(-1)], -1), (cells - whole) * math.pi / size, -1
        )
        count = max(1, size // POINTS_AN_END)
        left, right = (
            end.mean(-1, keepdim=True) for end in (lines[..., :count], lines[..., -count:])
        )
        sources = (torch.arange(size) - for_each(whole.long(), lines)).clamp(-1, size) + 1
        padded = torch.cat([left, doubled[..., :size], right], -1)
        return padded.gather(-1, sources.expand_as(lines)).movedim(-1, self.dims[0])

    def resolved(self, states: Tensor) -> Tensor:
        """Three bumps in the middle, as far from the ends as their spectra are from aliasing."""
        size = self._size
        places = (torch.arange(size) - (size - 1) / 2).double() / math.sqrt(size / math.tau)
        bumps = (-((places - torch.tensor([[-0.4], [0], [0.4]])) ** 2) / 2).exp()
        lines = states.movedim(self.dims[0], -1)[..., :3] @ bumps.to(states)
        return lines.movedim(-1, self.dims[0]).contiguous()

    def covered(self, values: Tensor, present: Tensor) -> Tensor:
        at_an_end = (self._free_cells(values, FLANK).amin(1) == 0).double().mean()
        if at_an_end > MOST_AT_AN_END:
            raise UserError(
                f"Cannot translate along '{self.name}': it is not periodic, and {at_an_end:.0%} of "
                "the snapshots vary at its ends. Declare its period under `periodic`, or keep the "
                "snapshots in which a pulse or a front lies between constant far fields."
            )
        return present

    def room(self, states: Tensor) -> Tensor:
        cells = self._free_cells(self.layout.values(states), EDGE)
        return cells * torch.tensor([-1, 1]) / self._cells_a_radian

    def first_mode(self, actions: Sequence[ContinuousAction]) -> Mode:
        return self._centroid(0)

    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[Mode]:
        """Smoothing thins out noise, and makes the position nearly linear in a front's shape."""
        sharp = self._centroid(0).coefficient(sample).abs().mean()
        width = self._size / 32
        while self._centroid(width).coefficient(sample).abs().mean() < KEPT_ENERGY * sharp:
            width /= 2
        yield self._centroid(width)

    def _centroid(self, width: float) -> Centroid:
        return Centroid(dim=self.dims[0], width=width)

    def _free_cells(self, values: Tensor, share: float) -> Tensor:
        """(batch, 2): at each end, the cells in which the slope is under a share of its peak."""
        size = self._size
        slopes = smoothed_slopes(values, self.dims[0], max(1, size / 100))
        energy = slopes[..., : size - 1].square().reshape(len(values), -1, size - 1).sum(1)
        is_quiet = energy <= share**2 * energy.amax(1, keepdim=True)
        ends = torch.stack([is_quiet, is_quiet.flip(1)], 1).cumprod(2).sum(2)
        return (ends - size // 100).clamp(min=0).double()

    @property
    def _size(self) -> int:
        return self.layout.axis(self.name).size

    @property
    def _cells_a_radian(self) -> float:
        return LENGTHS_A_TURN * self._size / math.tau
