"""What a continuous rotation turns."""

from collections.abc import Sequence

import torch
from torch import Tensor

from symred.data.layout import Layout
from symred.errors import UserError, unknown
from symred.settings import Settings

ROTATION = "rotation"
"""The name of the action. A shift has that of its axis."""

Pair = tuple[str | int, str | int]


class Turning(Settings):
    """A rotation that takes the first direction of a `plane` toward the second.

    Example:
        >>> Turning(plane=("x", "y"), vectors=[("u", "v")]).center is None
        True
    """

    plane: Pair
    """Two axes, two coordinates of the points, or two fields."""
    vectors: tuple[Pair, ...] = ()
    """The pairs of fields that turn with it."""
    center: tuple[float, float] | None = None
    """The point that it holds fixed."""
    radius: float | None = None
    """Of the disc that turns, if that is not the largest."""


def field_index(layout: Layout, field: str | int) -> int:
    """The place of a field on the axis of fields, from its name or its number."""
    labels, numbers = layout.field_labels, range(layout.field_count)
    if field in labels:
        return labels.index(str(field))
    if field in numbers:
        return int(field)
    raise unknown("field", str(field), labels or map(str, numbers))


def quarter_turn(layout: Layout, pairs: Sequence[Pair]) -> Tensor:
    """The matrix J that sends each pair of fields (u, v) to (-v, u), and other fields to zero."""
    count = layout.field_count
    if pairs and count == 1:
        raise UserError(f"Cannot turn the fields {pairs[0]}: the state has only one field.")
    matrix = torch.zeros(count, count, dtype=torch.float64)
    places = [field_index(layout, field) for pair in pairs for field in pair]
    if len(set(places)) < len(places):
        raise UserError("A field is named twice among those that the rotation turns.")
    matrix[places[::2], places[1::2]], matrix[places[1::2], places[::2]] = -1, 1
    return matrix


def turned(fields: Tensor, angles: Tensor, quarter: Tensor, dim: int) -> Tensor:
    """exp(φJ) = 1 + J sin φ + J²(1 - cos φ) along `dim`, where J is the `quarter` turn."""
    once = times(quarter, fields, dim)
    sine, cosine = angles.sin().to(fields), angles.cos().to(fields)
    return fields + sine * once + (1 - cosine) * times(quarter, once, dim)


def times(matrix: Tensor, fields: Tensor, dim: int) -> Tensor:
    """A matrix applied along one axis."""
    return (fields.movedim(dim, -1) @ matrix.T.to(fields)).movedim(-1, dim)


def pooled(variances: Tensor, quarter: Tensor) -> Tensor:
    """The variances of the fields, with their mean for both of each pair that is turned."""
    flat, partners = variances.flatten(), quarter.abs()
    return ((flat + partners @ flat) / (1 + partners.sum(1))).view_as(variances)
