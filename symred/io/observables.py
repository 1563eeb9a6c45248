"""A user's own observables: formulas in the fields, or Python functions of one state."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.layout import FIELD_AXIS, Axis, Layout
from symred.errors import UserError

Observable = Callable[[Tensor], Tensor]
"""From a batch of states to one number for each."""


def observable(
    name: str, given: str | Callable[[NDArray[Any]], Any], layout: Layout, weights: Tensor | None
) -> Observable:
    """A formula is averaged over the points, with their `weights` or else the layout's."""
    try:
        if isinstance(given, str):
            return _formula(given, layout, layout.weights if weights is None else weights)
    except UserError as error:
        raise UserError(f"The observable '{name}': {error}") from None
    if not callable(given):
        raise UserError(f"The observable '{name}' must be a formula, or a function of one state.")

    def measure(states: Tensor) -> Tensor:
        values = np.array([given(state) for state in layout.write(states, (len(states),)).copy()])
        if values.size != len(states) or values.dtype.kind not in "biuf":
            raise UserError(f"The observable '{name}' must give one real number for a state.")
        return torch.from_numpy(values.ravel().astype(float))

    return measure


def _formula(text: str, layout: Layout, weights: Tensor) -> Observable:
    import sympy

    from symred.numerics.formulas import parse

    terms = _terms(layout)
    expression = parse(text, symbols := {name: sympy.Symbol(name) for name in terms})
    used = [name for name, symbol in symbols.items() if symbol in expression.free_symbols]
    function = sympy.lambdify([symbols[name] for name in used], expression, "numpy", dummify=True)
    shares = _one_field((weights[..., 0] if layout.complex else weights).numpy()[None], layout, 0)

    def measure(states: Tensor) -> Tensor:
        values = layout.values(states).double().contiguous()
        fields = (torch.view_as_complex(values) if layout.complex else values).numpy()
        with np.errstate(all="ignore"):
            density = np.real(function(*(terms[name](fields) for name in used)))
        density = np.broadcast_to(density, (len(states), *shares.shape[1:])).reshape(
            len(states), -1
        )
        known = np.isfinite(density)
        total = np.where(known, density, 0) @ shares.ravel()
        return torch.from_numpy(total) / torch.from_numpy(known @ shares.ravel())

    return measure


def _terms(layout: Layout) -> dict[str, Callable[[NDArray[Any]], NDArray[Any]]]:
    """What each name stands for, as a function of a batch of states' values."""
    count, labels = layout.field_count, layout.field_labels
    default = [f"z{i + 1}" for i in range(count)] if count > 1 else [layout.name]
    names = [re.sub(r"\W+", "_", label.rpartition("/")[2]) for label in labels or default]
    axes = [axis for axis in layout.axes if axis.name != FIELD_AXIS and not axis.lag]
    terms: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {}

    slopes: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {}
    for dim, axis in enumerate(axes, 1):
        across = [1] * (len(axes) - dim)
        for name, (positions, slope) in _directions(axis, dim).items():
            terms[name], slopes[name] = partial(_constant, positions.reshape(-1, *across)), slope

    def term(field: int, *along: str) -> Callable[[NDArray[Any]], NDArray[Any]]:
        def values(fields: NDArray[Any]) -> NDArray[Any]:
            found = _one_field(fields, layout, field)
            for name in along:
                found = slopes[name](found)
            return found

        return values

    for field, name in [*enumerate(names), *[(0, "u")] * (count == 1)]:
        terms[name] = term(field)
        for first in slopes:
            terms[f"{name}_{first}"] = term(field, first)
            terms |= {f"{name}_{first}{second}": term(field, first, second) for second in slopes}
    return terms


def _directions(
    axis: Axis, dim: int
) -> dict[str, tuple[NDArray[Any], Callable[[NDArray[Any]], NDArray[Any]]]]:
    """Each coordinate along an axis by name: its positions, and the derivative by it."""
    if not (points := axis.points):
        return {axis.name: (_positions(axis), partial(_derivative, axis=axis, dim=dim))}
    matrix = cache(lambda column: points.own.interpolation(points.positions, [column]))

    def slope(column: int, values: NDArray[Any]) -> NDArray[Any]:
        rows = np.moveaxis(values, dim, 0)
        found = matrix(column) @ rows.reshape(len(rows), -1)[: len(points.own)]
        return np.moveaxis(np.asarray(found).reshape(rows.shape), 0, dim)

    rows = enumerate(zip(points.names, points.positions.numpy().T, strict=True))
    return {name: (row, partial(slope, column)) for column, (name, row) in rows}


def _constant(values: NDArray[Any], fields: NDArray[Any]) -> NDArray[Any]:
    return values


def _one_field(fields: NDArray[Any], layout: Layout, index: int) -> NDArray[Any]:
    """(batch, *points), at the present if the state holds delays."""
    picks = (
        index if axis.name == FIELD_AXIS else 0 if axis.lag else slice(None) for axis in layout.axes
    )
    return fields[:, *picks]


def _positions(axis: Axis) -> NDArray[Any]:
    if axis.coordinates:
        return np.array(axis.coordinates[: axis.size])
    return np.arange(axis.size) * (axis.period or axis.size) / axis.size


def _derivative(values: NDArray[Any], axis: Axis, dim: int) -> NDArray[Any]:
    """Spectral along a periodic axis, and by central differences along any other."""
    positions = _positions(axis)
    if not axis.period:
        return np.asarray(np.gradient(values, positions, axis=dim))
    spacing = np.copysign(axis.period / axis.size, positions[-1] - positions[0])
    k = 2 * np.pi * np.fft.fftfreq(axis.size, spacing).reshape(-1, *[1] * (values.ndim - 1 - dim))
    slopes = np.fft.ifft(1j * k * np.fft.fft(values, axis=dim), axis=dim)
    return slopes if np.iscomplexobj(values) else slopes.real
