"""What a figure shows of a state: one real quantity of one field, on at most two axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from matplotlib.colors import Normalize
from numpy.typing import NDArray
from torch import Tensor

from symred.data.layout import FIELD_AXIS, Axis, Layout
from symred.report.labels import field_names, has_positions, place, positions, with_unit
from symred.report.style import CYCLIC, DIVERGING, ONE_SIGNED

ROWS = ("truth", "forecast", "difference")
UPRIGHTNESS = (
    dict.fromkeys(("x", "lon", "longitude"), -1)
    | dict.fromkeys(("y", "lat", "latitude"), 1)
    | dict.fromkeys(("z", "depth", "height", "altitude", "level"), 2)
)
"""Of two axes, custom draws the one with the higher number upwards, whichever is stored first."""
FARTHEST = 1e6
"""A diverged forecast is cut off at this many times the truth's size, so that it can be drawn."""


@dataclass(frozen=True)
class View:
    """A true trajectory and its forecast, as one real quantity.

    Attributes:
        name: The quantity, such as "u" or "|ψ|".
        unit: Its unit, or "".
        axes: The axes of space that are left, the horizontal one first. Positions rise along each.
        plane: Where any further axes were cut, such as "z = 0.5 m"; or "".
        values: Of shape (2, time, *axes): the truth, then the forecast. NaN marks a masked point.
        is_phase: Whether the values are angles, from -π to π.
    """

    name: str
    unit: str
    axes: tuple[Axis, ...]
    plane: str
    values: NDArray[Any]
    is_phase: bool = False

    @property
    def label(self) -> str:
        return with_unit(self.name, self.unit)

    @property
    def title(self) -> str:
        return f"{self.name} at {self.plane}" if self.plane else self.name

    @cached_property
    def rows(self) -> NDArray[Any]:
        """(3, time, *axes): the truth, the forecast, and the forecast less the truth."""
        difference = self.values[1:] - self.values[:1]
        if self.is_phase:
            difference = np.angle(np.exp(1j * difference))
        return np.concatenate([self.values, difference])

    @cached_property
    def colours(self) -> list[tuple[str, Normalize]]:
        """The colour map and its range for each of the `ROWS`. All three ranges are as wide."""
        low, high = float(np.nanmin(self.values[0])), float(np.nanmax(self.values[0]))
        if self.is_phase:
            name, low, high = CYCLIC, -np.pi, np.pi
        elif min(-low, high) > 0.1 * max(-low, high):  # Both signs matter, so zero is white.
            name, low, high = DIVERGING, min(low, -high), max(-low, high)
        else:
            name, high = ONE_SIGNED, high if high > low else low + max(1, abs(low))
        shared, half = (name, Normalize(low, high)), (high - low) / 2
        return [shared, shared, (DIVERGING, Normalize(-half, half))]

    @property
    def extent(self) -> tuple[float, ...]:
        """The first and the last position along each axis."""
        return tuple(float(end) for axis in self.axes for end in self._positions(axis)[[0, -1]])

    @property
    def tallness(self) -> float:
        """The height over the width of a plane: true to scale, unless that leaves only a sliver."""
        first, second = self.axes
        if first.unit != second.unit or has_positions(first) != has_positions(second):
            return 1.0
        left, right, bottom, top = self.extent
        return float(np.clip((top - bottom) / (right - left), 0.25, 2))

    def image(self, row: int, time: int, width: int) -> NDArray[Any]:
        """A plane on even pixels, of shape (height, width) and from the bottom up."""
        across, up = (
            _interpolation(self._positions(axis), pixels)
            for axis, pixels in zip(self.axes, (width, round(width * self.tallness)), strict=True)
        )
        values = self.rows[row, time].T
        known = np.isfinite(values)
        filled = np.where(known, values, 0)
        share = up @ known @ across.T
        if self.is_phase:  # Between -π and π lies π, and not zero.
            pixels = np.angle(up @ (known * np.exp(1j * filled)) @ across.T)
        else:
            pixels = up @ filled @ across.T / share.clip(0.5)
        return np.where(share >= 0.5, pixels, np.nan)

    def in_real_numbers(self) -> list[Self]:
        """Itself; or, for complex values, their modulus and their phase."""
        if not np.iscomplexobj(self.values):
            return [self]
        phase = np.angle(self.values)
        return [
            replace(self, name=f"|{self.name}|", values=abs(self.values)),
            replace(self, name=f"phase of {self.name}", unit="rad", values=phase, is_phase=True),
        ]

    @staticmethod
    def _positions(axis: Axis) -> NDArray[Any]:
        return np.sort(positions(axis))


def views(truth: Tensor, forecast: Tensor, layout: Layout, plane: str = "") -> Iterator[View]:
    """A view of each field of two trajectories in the user's numbers; two of a complex field.

    Rates and delayed copies are left out. Of three axes or more, the view is the plane in which
    the truth varies most, since the middle plane of a symmetric field is often zero. `plane` says
    where the states have been cut already.
    """
    pair = np.stack([layout.values(states).double().numpy() for states in (truth, forecast)])
    farthest = FARTHEST * np.nanmax(abs(pair[0]))
    pair.clip(-farthest, farthest, out=pair)
    if layout.complex:
        pair = pair[..., 0] + 1j * pair[..., 1]
    space = sorted(layout.spatial, key=lambda a: UPRIGHTNESS.get((a.alias or a.name).lower(), 0))
    for index, (name, unit) in enumerate(field_names(layout)):
        picks: Any = [
            slice(None) if axis in space else index if axis.name == FIELD_AXIS else 0
            for axis in layout.axes
        ]
        order = [2 + layout.spatial.index(axis) for axis in space]
        values = pair[:, :, *picks].transpose(0, 1, *order)
        cuts = [plane] * bool(plane)
        for axis in reversed(space[2:]):
            liveliest = int(np.nan_to_num(values[0].var(0)).reshape(-1, axis.size).sum(0).argmax())
            values, cuts = values[..., liveliest], [place(axis, liveliest), *cuts]
        for dim, axis in enumerate(space[:2], 2):
            values = values.take(positions(axis).argsort(), dim)
        if np.isfinite(values[0]).any():
            yield from View(name, unit, tuple(space[:2]), ", ".join(cuts), values).in_real_numbers()


def _interpolation(points: NDArray[Any], pixels: int) -> NDArray[Any]:
    """(pixel, point): the weights of linear interpolation from rising points to even pixels."""
    centres = points[0] + (np.arange(pixels) + 0.5) * np.ptp(points) / pixels
    indices = np.arange(len(points))
    return np.asarray((1 - abs(np.interp(centres, points, indices)[:, None] - indices)).clip(0))
