"""Does a symmetry fit the data? The witness of a local equation, for fields on periodic grids.

If one local law u_t = F(u, u_x, ...) explains the data, its images under a true symmetry obey
that law too, however far from the data they lie.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.layout import FIELD_AXIS
from symred.data.trajectories import Trajectories, chunk_length, spread
from symred.interfaces import Finding
from symred.numerics.differences import DIFFERENCES
from symred.numerics.fourier import wavenumbers
from symred.numerics.library import Candidates, Library
from symred.numerics.pod import affine_fit
from symred.symmetry.finite_group import Map

SNAPSHOTS, POINTS = 200, 12_000
"""About a hundred points for each term of the largest library, from well-spread times."""
HIGHEST_DERIVATIVE = 4
"""That of the Kuramoto-Sivashinsky and the Swift-Hohenberg equation."""
MOST_FIELDS = 3
"""With more, the library outgrows the points."""
EXPLAINS, FAILS = 0.01, 0.1
"""Shares of the rates' mean square that an equation may miss, and that refute it. Between them the
question stays open."""


@dataclass(frozen=True)
class LocalEquation:
    """A least-squares fit of u_t to products of the fields and their derivatives."""

    data: Trajectories

    def of_generator(self, law: str, act: Map) -> Finding | None:
        """None if no local law explains the data, or its images leave the question open."""
        if self._stencils is None or (own := _missed(*self._own)) > EXPLAINS:
            return None
        moved = self._terms(act(self._stencils.flatten(0, 1)).view_as(self._stencils))
        joint = _missed(*(torch.cat(pair) for pair in zip(self._own, moved, strict=True)))
        detail = (
            f"a local equation misses {own:.1e} of the data's rate of change, and {joint:.1e} "
            "with its images"
        )
        if joint > max(FAILS, 30 * own):
            return Finding(law, False, detail)
        weight, bias = affine_fit(*self._own)
        missed = (moved[0] @ weight + bias - moved[1]).square().sum() / moved[1].square().sum()
        return Finding(law, True, detail) if missed <= EXPLAINS / 10 else None

    @cached_property
    def _stencils(self) -> Tensor | None:
        """(sample, time, *state), or None for data that this witness does not suit."""
        data, layout, width = self.data, self.data.layout, len(DIFFERENCES[3])
        spatial = [axis for axis in layout.axes if axis.name != FIELD_AXIS]
        fields = layout.size // max(1, torch.tensor([axis.size for axis in spatial]).prod().item())
        starts = data.runs.starts(width - 1)
        suits = (
            spatial
            and all(axis.period for axis in spatial)
            and layout.order == 1
            and fields <= MOST_FIELDS
        )
        if not (suits and len(starts)):
            return None
        starts = starts[spread(len(starts), min(SNAPSHOTS, max(8, chunk_length(layout) // 4)))]
        indices = starts[:, None] + torch.arange(width)
        stencils = data.read(indices.flatten()).double().view(*indices.shape, *layout.shape)
        return stencils if stencils.isfinite().all() else None

    @cached_property
    def _own(self) -> tuple[Tensor, Tensor]:
        assert self._stencils is not None
        return self._terms(self._stencils)

    def _terms(self, stencils: Tensor) -> tuple[Tensor, Tensor]:
        """At sample points: derivatives, times up to two fields; and the fields' rates."""
        assert self._stencils is not None
        layout = self.data.layout
        # In the data's own offset and size, since products of large numbers would all look alike.
        level = layout.by_field(self._stencils.mean((0, 1)))
        sizes = layout.by_field((self._stencils - level).square().mean((0, 1))).sqrt()
        stencils = (stencils - level) / sizes.where(sizes > 0, 1)
        fields = stencils[:, stencils.shape[1] // 2]
        spatial = [axis for axis in layout.axes if axis.name != FIELD_AXIS]
        dims = [layout.dim(axis.name) for axis in spatial]

        def at_points(values: Tensor) -> Tensor:
            rows = values.movedim(dims, list(range(1, 1 + len(dims)))).flatten(0, len(dims))
            return rows[spread(len(rows), POINTS)].reshape(min(len(rows), POINTS), -1)

        derivatives = [at_points(fields)]
        for axis, dim in zip(spatial, dims, strict=True):
            k, modes = (
                wavenumbers(axis.size, 1.0).view(-1, *[1] * (-1 - dim)),
                torch.fft.fft(fields, dim=dim),
            )
            orders = range(1, HIGHEST_DERIVATIVE + 1)
            derivatives += [
                at_points(torch.fft.ifft(modes * (1j * k) ** n, dim=dim).real) for n in orders
            ]
        products = Library.of(Candidates(degree=2), derivatives[0].shape[1])(derivatives[0])
        terms = (products[:, :, None] * torch.cat(derivatives, 1)[:, None]).flatten(1)
        return terms, at_points(
            stencils.movedim(1, -1) @ torch.tensor(DIFFERENCES[3], dtype=torch.float64)
        )


def _missed(terms: Tensor, rates: Tensor) -> float:
    """The share of the rates that a fit to half of the points misses on the other half."""
    weight, bias = affine_fit(terms[::2], rates[::2])
    return float(
        (
            (terms[1::2] @ weight + bias - rates[1::2]).square().sum() / rates[1::2].square().sum()
        ).nan_to_num(1)
    )
