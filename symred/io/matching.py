"""Bringing an array into the order of another, by the names of its axes, fields and points."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symred.data.layout import FIELD_AXIS, Axis
from symred.data.points import SAME_POINT_WITHIN, Points
from symred.errors import UserError
from symred.io.variable import position_of


def arranging(
    given: Sequence[Axis], wanted: Sequence[Axis]
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """A function for arrays whose last axes are the `given` ones, which makes them `wanted`."""
    names = [axis.name for axis in given]
    if sorted(names) != sorted(axis.name for axis in wanted):
        raise UserError(f"Its axes are {names}, not {[axis.name for axis in wanted]}.")
    order = [names.index(axis.name) for axis in wanted]
    picks = [entries(given[index], axis) for index, axis in zip(order, wanted, strict=True)]

    def arrange(array: NDArray[Any]) -> NDArray[Any]:
        batch = array.ndim - len(order)
        array = array.transpose([*range(batch), *(batch + index for index in order)])
        for dim, indices in enumerate(picks, batch):
            array = array if indices is None else array.take(indices, dim)
        return array

    return arrange


def entries(given: Axis, wanted: Axis) -> list[int] | None:
    """Where each wanted entry of an axis is among the given ones; None if they are in place."""
    size = wanted.user_size
    if given.points and wanted.points:
        return among(given.points.positions.numpy(), wanted.points)
    if given.labels and wanted.labels:
        if len(given.labels) != size:
            raise UserError(f"It holds {list(given.labels)}, not {list(wanted.labels)}.")
        places = [position_of(label, given.labels, "field") for label in wanted.labels]
    elif given.size != size:
        raise UserError(f"Its shape has {given.size} entries along '{wanted.name}', not {size}.")
    elif given.coordinates and wanted.coordinates and size > 1:
        own, other = np.array(given.coordinates), np.array(wanted.coordinates)
        places = np.argsort(own, kind="stable")[np.argsort(other, kind="stable").argsort()].tolist()
        slack = SAME_POINT_WITHIN * np.diff(np.sort(other)).min() + 1e-6 * abs(other).max()
        if abs(own[places] - other).max() > slack:
            raise UserError(
                f"Its points along '{wanted.name}' are others: from {own[0]:g}, {own[1]:g} to "
                f"{own[-1]:g}, not from {other[0]:g}, {other[1]:g} to {other[-1]:g}."
            )
    else:
        return None
    return None if places == list(range(size)) else places


def among(given: NDArray[Any], wanted: Points) -> list[int] | None:
    """Where each wanted point is among the given positions; None if they are in place."""
    own = wanted.own.positions.numpy()
    if np.array_equal(given, own):
        return None
    same = given.shape == own.shape
    if not same or (places := wanted.own.places_of(given)).min() < 0:
        how = "lie elsewhere" if same else f"have the shape {given.shape}, not {own.shape}"
        raise UserError(
            f"Its points {how}. A model needs one fixed set of points: if the mesh moves or is "
            "refined, resample the snapshots onto one mesh."
        )
    return list(places.argsort().tolist())


def require_same_units(
    given: Sequence[Axis], units: Sequence[str], wanted: Sequence[Axis], others: Sequence[str]
) -> None:
    """Refuse a field whose unit is known on both sides, and differs."""
    fields = [next((a for a in axes if a.name == FIELD_AXIS), None) for axes in (given, wanted)]
    places = entries(fields[0], fields[1]) if fields[0] and fields[1] and len(units) > 1 else None
    own = [units[place] for place in places] if places else units
    for unit, other in zip(own, others, strict=False):
        if unit and other and _spelling(unit) != _spelling(other):
            raise UserError(f"It is in '{unit}', not in '{other}'. Convert it first.")


def _spelling(unit: str) -> str:
    """One for the usual ways to write a quotient: m/s, m s-1 and m s^-1."""
    plain = unit.replace("**", "").replace("^", "").strip()
    head, slash, tail = plain.partition("/")
    if slash and tail:
        power = tail[-1] if tail[-1].isdigit() else "1"
        plain = f"{head} {tail.rstrip('0123456789')}-{power}"
    return " ".join(plain.split())
