"""Rotation of a plane, with the fields that live on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symred.data.layout import FIELD_AXIS, Layout
from symred.errors import UserError
from symred.numerics.fourier import translate
from symred.symmetry.actions.action import HIGHEST_MODE, ContinuousAction
from symred.symmetry.actions.turning import Turning, pooled, quarter_turn, turned
from symred.symmetry.polar import PolarGrid, polar_grid
from symred.symmetry.slices import SliceMode

QUIET_CORNERS = 2.5e-3
"""Points outside the disc may hold this share of the variance, an error of 5%, and still pass for a
constant far field."""
FAINT_MODE = 3e-3
"""A mode with less than this share of the energy may be an error of interpolation. It would turn
smoothly, but not with the pattern."""


@dataclass(frozen=True, eq=False)
class PlaneRotation(ContinuousAction):
    """u(x) → R(φ) u(R(-φ) x), where the first R turns the components of each vector.

    The fields are interpolated to a polar grid, shifted there, and interpolated back. Only the
    largest disc about the centre can turn. Outside it, each field becomes its mean there.
    """

    turning: Turning

    is_exact = False

    def __post_init__(self) -> None:
        _ = self._quarter, self._grid.inside  # They refuse unknown fields, and too few points.

    @property
    def highest_mode(self) -> int:
        return HIGHEST_MODE

    def act(self, states: Tensor, angles: Tensor) -> Tensor:
        angles = angles.repeat_interleave(self.layout.order)
        return self._from_rings(translate(self._rings(states), angles, -1), states)

    def mean(self, states: Tensor) -> Tensor:
        rings = self._rings(states)
        return self._from_rings(rings.mean(-1, keepdim=True).expand_as(rings), states)

    def resolved(self, states: Tensor) -> Tensor:
        inside = self._grid.smooth(self._entries(states)[:, self._inside])
        # Most of white noise is gone, and the laws are checked on states of an ordinary size.
        return self._states(inside / inside.square().mean().sqrt(), 0 * states)

    def covered(self, values: Tensor, present: Tensor) -> Tensor:
        own, flat = replace(self, present=present), values.flatten(1)
        corners, disc = flat[:, own._outside], flat[:, own._inside]
        outside, inside = (
            (part - corners.mean((0, 3), keepdim=True)).square().sum((0, 1, 3))
            for part in (corners, disc)
        )
        if not (outside > QUIET_CORNERS * inside).any():
            return present
        return present.flatten().index_fill(0, own._outside.flatten(), False).view_as(present)

    def pooled(self, variances: Tensor) -> Tensor:
        return pooled(variances, self._quarter)

    def first_mode(self, actions: Sequence[ContinuousAction]) -> SliceMode:
        radii = torch.from_numpy(self._grid.radii)
        profile = torch.zeros(*self._inside.shape[:2], len(radii), dtype=torch.complex128)
        profile[:, 0] = radii * (1 - radii**2) ** 4
        return self._mode(profile, 1)

    def slice_modes(
        self, actions: Sequence[ContinuousAction], sample: Tensor, only: int | None
    ) -> Iterator[SliceMode]:
        """Each strong mode exp(-imθ), weighted across the rings by its leading profile."""
        radii = torch.from_numpy(self._grid.radii)
        roots = (radii * torch.gradient(radii)[0]).sqrt()  # Of the rings' areas.
        units = self.layout.by_field(self._scale.view(self.layout.field_shape)).view(-1, 1)
        modes = torch.fft.rfft(self._rings(sample)).movedim(-1, 0) * roots / units
        energies = modes.abs().square().flatten(1).sum(1)
        if (only or 0) > HIGHEST_MODE:
            raise UserError(f"A rotation is sliced on modes up to {HIGHEST_MODE}, not on {only}.")
        numbers = range(1, HIGHEST_MODE + 1)
        strong = [m for m in numbers if energies[m] >= FAINT_MODE * energies[1:].sum()]
        for mode in [only] if only else strong:
            for profile in _profiles(modes[mode]):
                yield self._mode(profile * roots / units, mode)

    def _mode(self, profile: Tensor, mode: int) -> SliceMode:
        """c = Σ profile · exp(-imθ) · u over the polar grid, as weights on a field's entries."""
        on_rings = profile[..., None] * torch.exp(-1j * mode * torch.from_numpy(self._grid.angles))
        with torch.enable_grad():
            fields = torch.zeros(2, *self.layout.field_shape, dtype=torch.float64)
            rings = self._rings(fields.requires_grad_())
            (weights,) = torch.autograd.grad(
                rings, fields, torch.stack([on_rings.real, on_rings.imag])
            )
        return SliceMode.of(torch.complex(*weights / weights.norm()), mode)

    def _rings(self, states: Tensor) -> Tensor:
        """(batch, other, field, ring, angle), with vectors as radial and azimuthal parts."""
        rings = self._grid.to_rings(self._entries(states)[:, self._inside])
        return self._with_turned_vectors(rings, -1)

    def _from_rings(self, rings: Tensor, like: Tensor) -> Tensor:
        return self._states(self._grid.to_points(self._with_turned_vectors(rings, 1)), like)

    def _with_turned_vectors(self, rings: Tensor, sign: int) -> Tensor:
        if not self.turning.vectors:
            return rings
        return turned(rings, sign * torch.from_numpy(self._grid.angles), self._quarter, 2)

    def _entries(self, states: Tensor) -> Tensor:
        """One flat row for each field or rate, free of the points' weights."""
        return states.reshape(-1, len(self._scale)) * self._scale.to(states)

    def _states(self, inside: Tensor, like: Tensor) -> Tensor:
        """The states with these values in the disc, and the far field of those `like` them."""
        entries = self._entries(like)
        is_scalar = ~self._quarter.any(1, keepdim=True)
        far = entries[:, self._outside].mean(-1, keepdim=True) * is_scalar
        values = torch.cat([inside, far.expand(-1, *self._outside.shape)], -1).flatten(1)
        places = torch.cat([self._inside, self._outside], -1).flatten()
        entries = torch.zeros_like(entries).index_copy(1, places, values)
        return (entries / self._scale.to(like)).view(like.shape)

    @cached_property
    def _scale(self) -> Tensor:
        scale = torch.ones((), dtype=torch.float64) if self.scale is None else self.scale
        return scale.expand(self.layout.field_shape).flatten()

    @cached_property
    def _quarter(self) -> Tensor:
        return quarter_turn(self.layout, self.turning.vectors)

    @cached_property
    def _plane(self) -> tuple[Tensor, Tensor]:
        """The present points (point, 2), and their places (other, field, point) in a flat field."""
        layout = self.layout
        names, points = _points_of(layout, self.turning)
        dims = [layout.dim(name) for name in (FIELD_AXIS, *names) if name in layout.names]
        places = torch.arange(len(self._scale)).view(layout.field_shape)
        places = places.movedim(dims, list(range(-len(dims), 0)))
        places = places.reshape(-1, len(self._quarter), len(points))
        if self.present is None:
            return points, places
        kept = self.present.flatten()[places].flatten(0, 1)
        if (kept != kept[0]).any():
            raise UserError("Cannot rotate: the fields or layers lack different points.")
        return points[kept[0]], places[..., kept[0]]

    @cached_property
    def _grid(self) -> PolarGrid:
        return polar_grid(self._plane[0], self.turning.radius or torch.inf)

    @cached_property
    def _inside(self) -> Tensor:
        return self._plane[1][..., self._grid.inside]

    @cached_property
    def _outside(self) -> Tensor:
        return self._plane[1][..., ~self._grid.inside]


def _points_of(layout: Layout, turning: Turning) -> tuple[list[str], Tensor]:
    """The axes that count the points of the plane, and those points (point, 2) about its centre."""
    names = [str(name) for name in turning.plane]
    if names[0] == names[1]:
        raise UserError(f"`rotate` needs two directions, and names '{names[0]}' twice.")
    if (cloud := layout.points) and set(names) & set(cloud.names):
        if len(cloud.names) != 2:
            raise UserError("Only points that lie in a plane can be rotated.")
        points = cloud.positions[:, [cloud.column(name) for name in names]]
        return [cloud.axis], points - points.new_tensor(turning.center or (0, 0))
    axes = [layout.axis(name) for name in names]
    center = turning.center or [axis.middle for axis in axes]
    lines = (torch.from_numpy(axis.positions - c) for axis, c in zip(axes, center, strict=True))
    return names, torch.cartesian_prod(*lines)


def _profiles(amplitudes: Tensor) -> Iterator[Tensor]:
    """Profiles (other, field, ring) along which the amplitudes (batch, ...) of a mode are large.

    The first is the best of all. A mirror keeps a slice only if its profile is real, and may give
    each field another sign, so the best real profile of each strong field follows.
    """
    shape, energies = amplitudes.shape[1:], amplitudes.abs().square().sum((0, 1, 3))
    yield _leading(amplitudes).conj().view(shape)
    for field in (energies >= 0.1 * energies.max()).nonzero()[:, 0]:
        own, profile = amplitudes[:, :, field], amplitudes.new_zeros(shape)
        profile[:, field] = _leading(torch.cat([own.real, own.imag])).view_as(own[0]).to(own)
        yield profile


def _leading(rows: Tensor) -> Tensor:
    return torch.as_tensor(torch.linalg.svd(rows.flatten(1), full_matrices=False)[2][0])
