"""Latents on which a finite group acts linearly: φ(g·x) = φ(x) ρ(g).

The search runs on the data and all its images, and finds latents that nearly obey this. The
matrices ρ(g) are fitted to those and made an exact representation. Averaging over the group then
makes the encoder and the decoder obey it exactly, on and off the data.
"""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.data.basis import Action
from symred.data.charted import ChartedData
from symred.errors import UserError
from symred.fitted import Fitted
from symred.symmetry.finite_group import Map

AVERAGINGS = 12
"""Each squares the error of a near representation, so a few reach double precision."""
NEARLY_WHOLE = 0.1
"""Entries of ρ this near to whole numbers are taken for them, if that gives a representation."""


class LatentSymmetry(Fitted):
    """A finite group's action on the basis coordinates and on the latents, the identity first."""

    coordinates: Action
    latents: Tensor
    """ρ: (element, latent, latent)."""

    @classmethod
    def fit(cls, action: Action, latents: Tensor) -> Self:
        """From the latents (element, point, latent) of the images of some points."""
        table, matrices = _table(action), linear_action(latents)[0]

        def represents(matrices: Tensor) -> bool:
            products = matrices[:, None] @ matrices
            return torch.allclose(matrices[table], products, atol=1e-11) and bool(
                torch.allclose(matrices[0], torch.eye(len(matrices[0])).to(matrices))
            )

        whole = matrices.round()
        if (whole - matrices).abs().max() < NEARLY_WHOLE and represents(whole):
            return cls(coordinates=action, latents=whole)
        # ρ(g) ← the mean over h of ρ(gh) ρ(h)⁻¹ (Kazhdan 1982).
        for _ in range(AVERAGINGS):
            matrices = (matrices[table] @ torch.linalg.inv_ex(matrices)[0]).mean(1)
        if not represents(matrices):
            raise UserError(
                f"`sindy-ae` found no {latents.shape[2]} latents on which the symmetry acts "
                "linearly. Choose another `dimension`, or the chart `fundamental`."
            )
        return cls(coordinates=action, latents=matrices)

    def encode(self, encoder: Map, coordinates: Tensor) -> Tensor:
        """The mean over g of φ(g·x) ρ(g)⁻¹."""
        latents = encoder(images_of(coordinates, self.coordinates).flatten(0, 1))
        inverses = self.latents.inverse().to(latents)
        return torch.mean(latents.unflatten(0, (len(inverses), -1)) @ inverses, 0)

    def decode(self, decoder: Map, latents: Tensor) -> Tensor:
        """The mean over g of g⁻¹·ψ(z ρ(g))."""
        images = decoder((latents @ self.latents.to(latents)).flatten(0, 1))
        images = images.unflatten(0, (len(self.latents), -1))
        moved = images - self.coordinates.offsets[:, None].to(images)
        return torch.mean(moved @ self._inverses.to(images), 0)

    def on_states(self, order: int) -> Action:
        """The action of all but the identity on the latents, followed at order 2 by their rates."""
        matrices = torch.stack([torch.block_diag(*[m] * order) for m in self.latents[1:].double()])
        return Action(matrices=matrices, offsets=0 * matrices[:, 0])

    @cached_property
    def _inverses(self) -> Tensor:
        return self.coordinates.matrices.double().inverse()


def images_of(rows: Tensor, action: Action) -> Tensor:
    """(row, coordinate) → (element, row, coordinate)."""
    return rows @ action.matrices.to(rows) + action.offsets[:, None].to(rows)


def action_on_values(data: ChartedData) -> Action:
    """The identity and the maps that the model must commute with, on coordinates without rates."""
    size = data.basis.size // data.basis.layout.order
    identity = torch.eye(size, dtype=torch.float64)[None]
    if not (maps := data.commuting):
        return Action(matrices=identity, offsets=0 * identity[:, 0])
    matrices = torch.cat([identity, maps.matrices[:, :size, :size]])
    return Action(matrices=matrices, offsets=pad(maps.offsets[:, :size], (0, 0, 1, 0)))


def with_images(data: ChartedData) -> ChartedData:
    """The trajectories, followed by their images under each map in `data.commuting`."""
    if not data.commuting:
        return data
    maps, copies = data.commuting.to(torch.float32), len(data.commuting.matrices) + 1
    rates, controls = data.derivatives, data.controls
    if controls is not None and data.commuting_controls is not None:
        controls = torch.cat([controls, *(controls @ data.commuting_controls)])
    return data.replace(
        lengths=data.lengths * copies,
        coordinates=torch.cat([data.coordinates, *images_of(data.coordinates, maps)]),
        derivatives=None if rates is None else torch.cat([rates, *(rates @ maps.matrices)]),
        controls=controls,
        elements=data.elements.repeat(copies),
        phases=data.phases.repeat(copies, 1),
    )


def linear_action(latents: Tensor) -> tuple[Tensor, float]:
    """ρ by least squares, from the latents (element, point, latent) of the images of some points.

    Also returns the share of the latents' variance that ρ misses.
    """
    matrices = torch.linalg.pinv(latents[0]) @ latents
    missed = (latents - latents[0] @ matrices).square().mean((0, 1))
    return matrices, float((missed / latents.flatten(0, 1).var(0)).mean())


def _table(action: Action) -> Tensor:
    """At [g, h], the element that moves a generic point as g and then h do."""
    point = torch.arange(1, action.offsets.shape[1] + 1, dtype=torch.float64).sin()
    once = images_of(point[None], action)[:, 0]
    twice = images_of(once, action).transpose(0, 1)
    return torch.cdist(twice, once[None]).argmin(2)
