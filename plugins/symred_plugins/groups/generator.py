"""One declared map of the states."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

import symred
from symred.data.layout import FIELD_AXIS, Layout
from symred.errors import unknown
from symred.numerics.fourier import translate
from symred.symmetry.actions.turning import field_index
from symred.symmetry.mirrors import Isometry, mirror, mirrored

Sign = Literal[-1, 1]


class Generator(symred.Settings):
    """Its parts apply in the order in which they are listed here."""

    name: str | None = None
    """A label for reports."""
    swap: tuple[str, str] | None = None
    """Two axes, or two coordinates of the points, to exchange."""
    reflect: list[str] = []
    """Axes to mirror: index i → -i mod N on a periodic one, reversal on any other. Coordinates of
    the points may be named too."""
    about: dict[str, float] = {}
    """For coordinates of the points: where the mirror lies, if not in the middle of the domain."""
    shift: dict[str, float] = {}
    """u(x) → u(x + fraction · period) for each axis; spectral if that is not whole cells."""
    permute: list[int | str] | None = None
    """For each field, the one whose values it takes: by index from 0, or by name."""
    matrix: list[list[float]] | None = None
    """Applied to the fields at each point or, at the state's size, to the flattened state."""
    conjugate: bool = False
    """Whether to take the complex conjugate."""
    sign: Sign | list[Sign] = 1
    """One, or one for each field."""
    center: float | list[float] = 0.0
    """The value that the map holds fixed: one, or one for each field."""
    parameters: dict[str, Sign | str] = {}
    """For a parameter that the map changes: -1, or the one whose value it takes, as "b" or "-b"."""
    inputs: dict[str, Sign | str] = {}
    """The same for inputs: a mirror that flips the force u has `inputs = {u = -1}`."""

    def on_controls(self, layout: Layout) -> Tensor:
        """The matrix that acts on rows of the parameters and the inputs."""
        names = layout.controls
        matrix = torch.eye(len(names), dtype=torch.float64)
        kinds = {
            "parameter": (self.parameters, layout.parameters),
            "input": (self.inputs, layout.inputs),
        }
        for kind, (changes, known) in kinds.items():
            for name, change in changes.items():
                source = change.removeprefix("-") if isinstance(change, str) else name
                if stranger := next((n for n in (name, source) if n not in known), None):
                    raise unknown(kind, stranger, known)
                matrix[:, names.index(name)] = 0
                matrix[names.index(source), names.index(name)] = 1 - 2 * str(change).startswith("-")
        if not matrix.any(1).all():
            raise symred.UserError(
                "Two parameters or inputs cannot take the value of the same one."
            )
        return matrix

    def check(self, layout: Layout) -> None:
        self.on_controls(layout)
        reflect, swap = self._of_axes(layout)
        for name in (*reflect, *(swap or ()), *self.shift):
            if layout.points and (name not in layout.names or layout.axis(name).points):
                raise unknown("coordinate of the points", name, layout.points.names)
            layout.axis(name)
        if self.isometry(layout) is None and self.about:
            raise symred.UserError("`about` is for mirrors in the coordinates of scattered points.")
        for axis in map(layout.axis, reflect):
            gaps = np.diff(axis.coordinates)
            if not np.allclose(gaps, gaps[::-1], 0.01, 0):
                raise symred.UserError(
                    f"Cannot reflect '{axis.name}': its points are not symmetric."
                )
        for name in self.shift:
            if not layout.axis(name).period:
                raise symred.UserError(f"Cannot shift along '{name}': it is not periodic.")
        if swap:
            first, second = (layout.axis(name) for name in swap)
            if first.size != second.size or not math.isclose(first.period or 0, second.period or 0):
                raise symred.UserError(f"Cannot swap {self.swap}: their sizes or periods differ.")
        if layout.complex and np.any(self.center):
            raise symred.UserError("`center` is for real fields only.")
        if self.conjugate and not layout.complex:
            raise symred.UserError("`conjugate` is for complex fields only.")
        fields = layout.field_count
        for key in ("permute", "sign", "center"):
            if isinstance(value := getattr(self, key), list) and len(value) != fields:
                raise symred.UserError(f"`{key}` has {len(value)} entries for {fields} field(s).")
        if self.permute and len(set(self._sources(layout))) < fields:
            raise symred.UserError("`permute` must name each field once.")
        if self.matrix is not None:
            size, sizes = len(self.matrix), sorted({fields, math.prod(layout.field_shape)})
            if size not in sizes or any(len(row) != size for row in self.matrix):
                raise symred.UserError(
                    f"`matrix` must be square, of size {' or '.join(map(str, sizes))}."
                )

    def apply(self, layout: Layout, fields: Tensor) -> Tensor:
        center = self._for_each_field(layout, self.center, fields)
        fields = fields - center
        reflect, swap = self._of_axes(layout)
        if (isometry := self.isometry(layout)) is not None:
            fields = mirrored(layout, isometry, fields)
        if swap:
            fields = fields.transpose(*map(layout.dim, swap))
        for name in reflect:
            dim = layout.dim(name)
            fields = fields.flip(dim).roll(1, dim) if layout.axis(name).period else fields.flip(dim)
        for name, fraction in self.shift.items():
            fields = _shift(fields, fraction, layout.dim(name))
        if self.permute and layout.field_count > 1:
            fields = fields.index_select(
                layout.dim(FIELD_AXIS), torch.tensor(self._sources(layout))
            )
        if self.matrix:
            fields = self._multiply(layout, fields)
        if self.conjugate:
            fields = fields * fields.new_tensor([1, -1])
        return self._for_each_field(layout, self.sign, fields) * fields + center

    def isometry(self, layout: Layout) -> Isometry | None:
        """How it moves points that lie on no grid; None if it does not."""
        of_axes, swap = self._of_axes(layout)
        reflect = [name for name in self.reflect if name not in of_axes]
        if not (layout.points and (reflect or swap != self.swap)):
            return None
        return mirror(layout.points, reflect, () if swap else self.swap or (), self.about)

    def _of_axes(self, layout: Layout) -> tuple[list[str], tuple[str, str] | None]:
        """`reflect` and `swap`, less what they do to coordinates of the points."""
        names = set(layout.points.names if layout.points else ())
        swap = None if names.intersection(self.swap or ()) else self.swap
        return [name for name in self.reflect if name not in names], swap

    def _multiply(self, layout: Layout, fields: Tensor) -> Tensor:
        matrix = self._matrix.to(fields)
        if len(matrix) == math.prod(layout.field_shape):
            return (fields.flatten(1) @ matrix.T).view(fields.shape)
        if len(matrix) == 1:
            return fields * matrix[0, 0]
        dim = layout.dim(FIELD_AXIS)
        return (fields.movedim(dim, -1) @ matrix.T).movedim(-1, dim)

    @property
    def _matrix(self) -> Tensor:
        return torch.tensor(self.matrix, dtype=torch.float64)

    def _sources(self, layout: Layout) -> list[int]:
        return [field_index(layout, source) for source in self.permute or ()]

    @staticmethod
    def _for_each_field(layout: Layout, value: object, like: Tensor) -> Tensor:
        tensor = torch.tensor(value, dtype=like.dtype)
        return (
            tensor.view(-1, *[1] * (-1 - layout.dim(FIELD_AXIS))) if tensor.numel() > 1 else tensor
        )


def _shift(fields: Tensor, fraction: float, dim: int) -> Tensor:
    cells = fraction * fields.shape[dim]
    if math.isclose(cells, round(cells), abs_tol=1e-9):
        return fields.roll(-round(cells), dim)
    phases = torch.full((len(fields),), -2 * math.pi * fraction, dtype=torch.float64)
    return translate(fields, phases, dim)
