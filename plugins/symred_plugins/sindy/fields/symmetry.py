"""The coefficients for which a field's equation commutes with a symmetry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from symred.numerics.compiled import Array
from symred.numerics.field_equations import Term
from symred.symmetry.finite_group import Map
from symred_plugins.sindy.fields.record import Record
from symred_plugins.sindy.fields.terms import Products

COMMUTES_WITHIN = 1e-6
"""A matrix that is typed with seven digits still counts as the rotation that it stands for."""
POINTS_A_COEFFICIENT = 4
"""Random points at which both sides are compared: enough that no accident makes them agree."""


class Generator(NamedTuple):
    """A map of states in the user's own numbers, and its matrix on rows of the controls."""

    move: Map
    on_controls: Tensor | None = None
    """None if it leaves them alone."""


def _alone(rates: Tensor) -> Tensor:
    return rates[:, None]


@dataclass(frozen=True)
class Symmetries:
    """What a law must commute with."""

    generators: Sequence[Generator] = ()
    images: Map = _alone
    """From a batch of rates to their images (batch, element, *state) under the finite group, each
    averaged over the continuous actions."""
    on_controls: Sequence[Tensor | None] = (None,)
    """The matrix of each of those elements."""


def commuting_projector(
    record: Record, terms: Sequence[Term], generators: Sequence[Generator]
) -> Array:
    """The projector on the coefficients of laws with F(g u, g c) = g F(u, c).

    Those are (scale, term, field, part), flattened, with two parts if the fields are complex.
    """
    sides, lengths = _both_sides(record, terms, [generator.move for generator in generators])
    actions = torch.stack([record.controls.on_scales(own) for _, own in generators])
    # Only scales that a generator exchanges are tied to each other, and many behave alike.
    labels = connected_components(actions.any(0).numpy(), directed=False)[1]
    scales, count = len(labels), len(lengths)
    projector, known = np.zeros((scales, count, scales, count)), dict[bytes, Array]()
    for label in np.unique(labels):
        tied = np.flatnonzero(labels == label)
        own = actions[:, tied][:, :, tied].numpy()
        if own.tobytes() not in known:
            defects = [
                np.kron(action, of_moved) - np.kron(np.eye(len(tied)), moved)
                for action, (of_moved, moved) in zip(own, sides, strict=True)
            ]
            known[own.tobytes()] = _onto_null(np.concatenate(defects), np.tile(lengths, len(tied)))
        block = known[own.tobytes()].reshape(len(tied), count, len(tied), count)
        projector[np.ix_(tied, np.arange(count), tied, np.arange(count))] = block
    return projector.reshape(scales * count, -1)


def _onto_null(defects: Array, lengths: Array) -> Array:
    _, values, axes = scipy.linalg.svd(defects, full_matrices=False)
    null = axes[values < COMMUTES_WITHIN]
    projector = null.T @ null
    projector = np.where(abs(projector) > 100 * COMMUTES_WITHIN, projector, 0)
    return np.asarray(projector * lengths / lengths[:, None])


def _both_sides(
    record: Record, terms: Sequence[Term], maps: Sequence[Map]
) -> tuple[list[tuple[Array, Array]], Array]:
    """For each map, F(g u) and g F(u) at random points (point, coefficient), for the law F that
    has only that coefficient. Each is divided by a length, and those are returned too."""
    grid, fields = record.grid, len(record.centres)
    parts = 1 + grid.layout.complex
    count = len(terms) * fields * parts
    centres = torch.tensor(record.centres, dtype=torch.float64).view(-1, *[1] * len(grid.sizes))
    seeded, size = torch.Generator().manual_seed(0), grid.layout.size
    batch = 1 + POINTS_A_COEFFICIENT * count // size
    # The probes hold only modes whose products a shift by a part of a cell moves exactly.
    smooth = (6 * grid.numbers.abs() < torch.tensor(grid.sizes)).all(1) | (
        grid.aliasing == "lattice"
    )
    noise = torch.randn(batch, *grid.layout.shape, generator=seeded, dtype=torch.float64)
    probes = grid.values(grid.modes(grid.fields(noise)) * smooth)
    sizes = record.power.sum(1).sqrt().view_as(centres)
    probes = grid.states(centres + probes / probes.std() * sizes.where(sizes > 0, 1))
    picks = torch.randperm(batch * size, generator=seeded)[: POINTS_A_COEFFICIENT * count]
    products = Products(grid, [term for term in terms if term])

    def rates(states: Tensor) -> Tensor:
        """(coefficient, batch, *state): the rates that each coefficient alone would give."""
        values = products(grid.modes(grid.fields(states) - centres))
        one = torch.ones_like(grid.fields(states)[:, 0])
        every = [grid.values(grid.modes(next(values))) if term else one for term in terms]
        units = torch.eye(fields, dtype=torch.float64).view(fields, 1, fields, *centres.shape[1:])
        return torch.stack(
            [
                grid.states(unit * value[:, None] * factor)
                for value in every
                for unit in units
                for factor in (1, 1j)[:parts]
            ]
        )

    own = rates(probes)
    lengths = own.flatten(1).norm(dim=1, keepdim=True) + 1e-150
    sides = []
    for move in maps:
        moved = move(
            own.flatten(0, 1) / lengths.repeat_interleave(batch).view(-1, *[1] * (own.ndim - 2))
        )
        moved = (moved - move(0 * probes[:1])).reshape(count, -1)
        of_moved = rates(move(probes)).flatten(1) / lengths
        sides.append((of_moved[:, picks].T.numpy(), moved[:, picks].T.numpy()))
    return sides, lengths[:, 0].numpy()
