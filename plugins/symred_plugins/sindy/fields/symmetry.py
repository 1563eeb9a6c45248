"""The coefficients for which a field's equation commutes with a symmetry."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import torch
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


@dataclass(frozen=True)
class Symmetries:
    """What a law must commute with, as maps of states in the user's own numbers."""

    maps: Sequence[Map] = ()
    """Maps that generate the group."""
    invariant_part: Map = torch.clone
    """The mean of a batch of rates over the group."""


def commuting_projector(record: Record, terms: Sequence[Term], maps: Sequence[Map]) -> Array:
    """The projector on the coefficients (term, field, 2) of laws with F(g u) = g F(u), flattened.

    `maps` act on states in the user's own numbers.
    """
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
    defects = []
    for move in maps:
        moved = move(
            own.flatten(0, 1) / lengths.repeat_interleave(batch).view(-1, *[1] * (own.ndim - 2))
        )
        moved = (moved - move(0 * probes[:1])).reshape(count, -1)
        defects.append((rates(move(probes)).flatten(1) / lengths - moved)[:, picks].T)
    _, values, axes = scipy.linalg.svd(torch.cat(defects).numpy(), full_matrices=False)
    null, scale = axes[values < COMMUTES_WITHIN], lengths.numpy()
    projector = null.T @ null
    return np.asarray(
        np.where(abs(projector) > 100 * COMMUTES_WITHIN, projector, 0) * scale.T / scale
    )
