"""The words on a figure's axes: the data's own names, with their units."""

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import Axis, Layout
from symred.report.style import plain


def with_unit(name: str, unit: str) -> str:
    """A label such as "depth (m)", safe to hand to matplotlib."""
    return plain(f"{name} ({unit})" if unit else name)


def time_label(layout: Layout, name: str = "time") -> str:
    """The label of an axis of times, in the unit of the model's time step."""
    return with_unit(name, layout.time_unit)


def moment(time: float, layout: Layout) -> str:
    """A time in words, such as "t = 2.5 s"."""
    return f"t = {time:.4g} {layout.time_unit}".strip()


def field_names(layout: Layout) -> list[tuple[str, str]]:
    """The name and the unit of each field. A state without a field axis is one field."""
    numbered = [f"{layout.name}[{index}]" for index in range(layout.field_count)]
    names = layout.field_labels or (numbered if len(numbered) > 1 else [layout.name])
    return list(zip(names, layout.units or [""] * len(names), strict=True))


def observable_label(name: str, layout: Layout) -> str:
    """An observable's name; with its unit, if it is a variable or a root mean square of them."""
    units = dict(field_names(layout))
    if name.startswith("rms") and len(set(layout.units)) == 1:
        units.setdefault(name, layout.units[0])
    return with_unit(name, units.get(name, ""))


def has_positions(axis: Axis) -> bool:
    """Whether it is known where the points of an axis lie, each in a place of its own."""
    if axis.coordinates:
        return len(set(axis.coordinates)) == len(axis.coordinates)
    return axis.period is not None


def positions(axis: Axis) -> NDArray[np.float64]:
    """Where the points of an axis lie; their indices, if that is not known."""
    indices = np.arange(axis.size, dtype=np.float64)
    if not has_positions(axis):
        return indices
    if axis.coordinates:
        return np.array(axis.coordinates[: axis.size])
    return indices * (axis.period or 1) / axis.size


def axis_label(axis: Axis) -> str:
    """The label that goes with `positions`."""
    return with_unit(axis.alias or axis.name, axis.unit if has_positions(axis) else "index")


def place(axis: Axis, index: int) -> str:
    """One point of an axis in words, such as "z = 0.5 m"."""
    name = axis.alias or axis.name
    if axis.labels:
        return f"{name} = {axis.labels[index]}"
    if not has_positions(axis):
        return f"{name} index {index}"
    # Enough digits to tell the point from its neighbours, however far from zero the grid lies.
    points = positions(axis)
    spacing = np.diff(np.sort(points)).min()
    digits = max(4, 2 + int(np.log10(max(abs(points[index]), spacing) / spacing)))
    return f"{name} = {points[index]:.{digits}g} {axis.unit}".strip()
