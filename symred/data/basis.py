"""The near-lossless linear compression that everything after the chart works in."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from symred.data.layout import Layout
from symred.data.normalisation import Normalisation
from symred.errors import UserError
from symred.fitted import Fitted
from symred.numerics.pod import modes_needed, past_ties, pod
from symred.settings import Settings
from symred.symmetry.finite_group import FiniteGroup, Map

MOST_UNCOMPRESSED = 4096
FAR_FROM_ZERO = 30
"""A variable this many of its deviations from zero loses too many digits in single precision."""
ORDINARY_SIZES = (1e-6, 1e6)
"""Beyond these, powers of a variable could leave the range of single precision."""
ABOVE_NOISE = 1.3
ROUNDING = 5e-7
"""What single precision and a shift leave in a normalised pattern, even in a constant one."""


class BasisSettings(Settings):
    """The POD basis of the patterns, fitted before the reducer."""

    compress: bool = True
    """False keeps the patterns' own entries as coordinates."""
    tolerance: float = Field(default=1e-5, ge=0, lt=1)
    """The share of the variance that the basis may lose."""
    most_modes: PositiveInt = 256
    """A cap on the modes, whatever is lost. A few more stay if a symmetry ties them."""


class Basis(Fitted):
    """pattern = mean + coordinates @ modes / gains. At order 2, the rate's coordinates follow."""

    layout: Layout
    mean: Tensor
    modes: Tensor | None
    """Orthonormal rows; None stands for the identity."""
    gains: Tensor
    """Without modes, these and `mean` lead back from normalised patterns to the user's numbers."""
    origin: Tensor | None = None
    unit: Tensor | None = None
    """Without modes, the user's numbers are origin + unit · coordinates. These are None unless
    some variable is far from zero, or very large or small."""

    @classmethod
    def fit(
        cls,
        settings: BasisSettings,
        patterns: Tensor,
        derivatives: Tensor | None,
        layout: Layout,
        group: FiniteGroup,
        noise: Tensor,
        normalisation: Normalisation,
    ) -> Self:
        """Fit to the patterns, their derivatives, and all images under `group`, which then maps
        the span to itself. Modes that hold only `noise`, a deviation an entry, are left out."""
        mean = patterns.mean(0, keepdim=True, dtype=torch.float64)
        if (patterns == patterns[0]).all():
            raise UserError("All the snapshots have one pattern: there is nothing to model.")
        mean = layout.values(group.images(mean).mean(1)).flatten()
        if not settings.compress:
            if len(group) > 1 and layout.size > MOST_UNCOMPRESSED:
                raise UserError(f"States of over {MOST_UNCOMPRESSED} values need basis.compress.")
            return cls._uncompressed(layout, normalisation)

        room = 2 * settings.most_modes + len(group)
        parts, weights = _parts(patterns, derivatives, mean)
        # Narrow rows are decomposed through their covariance, wide ones through their Gram matrix.
        rows = len(patterns) if len(mean) <= 1536 else 512
        weighted = (b * w for p, w in zip(parts, weights, strict=True) for b in p.split(rows))
        energies, modes = pod(weighted, room)
        if len(group) > 1:
            # Images of the few weighted modes stand in for images of all the snapshots.
            factor = (energies.sqrt()[:, None] * modes).unflatten(1, layout.field_shape)
            states = factor if layout.order == 1 else torch.stack([factor, factor], 1)
            images = (layout.values(group.act_linearly(g, states)) for g in range(len(group)))
            energies, modes = pod((image.flatten(1) for image in images), room)
        variances = torch.tensor(weights[: layout.order]) ** 2 @ (noise.view(-1, len(mean)) ** 2)
        variances = variances + ROUNDING**2
        floor = len(group) * len(patterns) * modes.square() @ variances.double()
        edge = (1 + (len(mean) / len(patterns)) ** 0.5) ** 2  # Marchenko and Pastur (1967).
        audible = (energies > ABOVE_NOISE * edge * floor).nonzero()[:, 0].tolist() or [0]
        count = min(
            modes_needed(energies, settings.tolerance), settings.most_modes, audible[-1] + 1
        )
        kept = modes[: past_ties(energies, count)].float()
        return cls(layout=layout, mean=mean.float(), modes=kept, gains=torch.ones(len(mean)))

    @classmethod
    def _uncompressed(cls, layout: Layout, normalisation: Normalisation) -> Self:
        offset = layout.values(normalisation.offset.expand(1, *layout.shape)).flatten()
        sizes, scale = (
            values.expand(layout.field_shape).flatten()
            for values in (normalisation.sizes, normalisation.scale)
        )
        decade = 10 ** sizes.log10().floor()
        origin = torch.where(
            offset.abs() > FAR_FROM_ZERO * sizes, (offset / decade).round() * decade, 0
        )
        unit = decade.where(sizes != sizes.clamp(*ORDINARY_SIZES), 1)
        ordinary = not origin.any() and (unit == 1).all()
        return cls(
            layout=layout,
            mean=(origin - offset) / scale,
            modes=None,
            gains=scale / unit,
            origin=None if ordinary else origin,
            unit=None if ordinary else unit,
        )

    @property
    def lengths(self) -> Tensor:
        """The norm of the change in a pattern that each coordinate of its values stands for."""
        if self._synthesis is None:
            return self.gains.reciprocal()
        return self._synthesis.square().sum(1).sqrt()

    @property
    def size(self) -> int:
        """Coordinates of one pattern, the rate's included."""
        return self.layout.order * len(self.mean if self.modes is None else self.modes)

    def project(self, patterns: Tensor) -> Tensor:
        return self.project_linearly(patterns.flatten(1) - self._origin).to(patterns)

    def project_linearly(self, directions: Tensor) -> Tensor:
        """The projection without the mean, for derivatives."""
        return self._reduce(directions, self.gains).to(directions)

    def restrict(self, functionals: Tensor) -> Tensor:
        """Linear functionals of patterns, as functionals of coordinates."""
        return self._reduce(functionals, 1 / self.gains).to(functionals)

    def expand(self, coordinates: Tensor) -> Tensor:
        slots = coordinates.unflatten(1, (self.layout.order, -1))
        flat = slots / self.gains if self._synthesis is None else slots @ self._synthesis
        return (flat.flatten(1) + self._origin).to(coordinates).view(-1, *self.layout.shape)

    def action(self, group: FiniteGroup) -> "Action":
        """The group's action in these coordinates."""
        if len(group) == 1:
            return Action(matrices=torch.zeros(0), offsets=torch.zeros(0))
        elements = [partial(group.act, g) for g in range(len(group))]
        return self.action_of(elements).to(torch.float32)

    def action_of(self, maps: Sequence[Map]) -> "Action":
        """Affine maps of patterns in these coordinates, in double precision."""
        exact = self.to(torch.float64)
        corners = exact.expand(
            torch.cat([torch.zeros(1, self.size), torch.eye(self.size)]).double()
        )
        moved = torch.stack([exact.project(move(corners)) for move in maps])
        return Action(matrices=moved[:, 1:] - moved[:, :1], offsets=moved[:, 0])

    def _reduce(self, rows: Tensor, factors: Tensor) -> Tensor:
        slots = rows.reshape(len(rows), self.layout.order, len(self.mean)) * factors
        return (slots if self.modes is None else slots @ self.modes.T).flatten(1)

    @cached_property
    def _synthesis(self) -> Tensor | None:
        return None if self.modes is None else self.modes / self.gains

    @cached_property
    def _origin(self) -> Tensor:
        return torch.nn.functional.pad(self.mean, (0, self.layout.size - len(self.mean)))


class Action(Fitted):
    """Element g sends the coordinates c to c @ matrices[g] + offsets[g]."""

    matrices: Tensor
    offsets: Tensor

    def __call__(self, elements: Tensor, coordinates: Tensor, linearly: bool = False) -> Tensor:
        """Each row moved by its own element; `linearly` leaves out the offset, for derivatives."""
        moved = coordinates.clone()
        for g in set(elements.tolist()) - {0}:
            rows = elements == g
            moved[rows] = coordinates[rows] @ self.matrices[g] + (
                0 if linearly else self.offsets[g]
            )
        return moved


def _parts(
    patterns: Tensor, derivatives: Tensor | None, mean: Tensor
) -> tuple[list[Tensor], list[float]]:
    """Centred values, then each time derivative; and factors that make them weigh the same."""
    values, *rates = patterns.reshape(len(patterns), -1, len(mean)).unbind(1)
    if derivatives is not None:
        rates.append(derivatives.reshape(len(patterns), -1, len(mean))[:, -1])
    parts = [values - mean.float(), *rates]
    norms = [float(torch.linalg.vector_norm(part, dtype=torch.float64)) for part in parts]
    return parts, [norms[0] / norm if norm else 0.0 for norm in norms]
