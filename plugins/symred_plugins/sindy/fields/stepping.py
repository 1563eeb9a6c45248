"""Found equations as a semilinear system, for the exponential integrator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from symred.data.grid import Grid
from symred.errors import UserError
from symred.numerics.field_equations import FieldEquations
from symred.numerics.semilinear import Semilinear, etdrk4, etdrk4_weights
from symred_plugins.sindy.fields.terms import Products, symbol_of

MOST_SUBSTEPS = 128
"""Equations that need more steps between two snapshots blow up, or are far too stiff."""


@dataclass(frozen=True)
class Integrator:
    """Steps the equations on a grid, which need not be the one that they were found on."""

    equations: FieldEquations
    grid: Grid

    @cached_property
    def semilinear(self) -> Semilinear:
        """v' = Lv + N(v) for the modes v, where L holds each field's terms in itself alone."""
        equations, grid = self.equations, self.grid
        weights = torch.view_as_complex(equations.coefficients.clone())
        symbol = torch.zeros(len(equations.names), len(grid.numbers), dtype=torch.complex128)
        forcing = self._forcing()
        for term, row in zip(equations.terms, weights, strict=True):
            if not term:
                forcing += row[:, None] * ~grid.numbers.any(1)
                row.zero_()
            elif len(term) == 1 and not term[0].conjugate:
                symbol[term[0].field] += row[term[0].field] * symbol_of(term[0], grid)
                row[term[0].field] = 0
        products = Products(
            grid, [t for t, row in zip(equations.terms, weights, strict=True) if row.any()]
        )
        used = weights[weights.any(1)] if grid.layout.complex else weights[weights.any(1)].real
        rows = used.view(*used.shape, *[1] * len(grid.sizes)).unbind()
        centres = torch.tensor(equations.centres, dtype=torch.float64).view(
            -1, *[1] * len(grid.sizes)
        )

        def nonlinear(modes: Tensor) -> Tensor:
            total = None
            for row, values in zip(rows, products(modes), strict=True):
                total = (
                    values[:, None] * row if total is None else total.addcmul(values[:, None], row)
                )
            return forcing.expand_as(modes) if total is None else grid.modes(total) + forcing

        return Semilinear(
            symbol,
            nonlinear,
            lambda states: grid.modes(grid.fields(states.double()) - centres),
            lambda modes: grid.states(grid.values(modes) + centres),
        )

    def advance(
        self,
        modes: Tensor,
        dt: float,
        substeps: int,
        push: Callable[[Tensor, float], Tensor] | None = None,
    ) -> Tensor:
        """The modes (batch, field, mode) after `dt`. Fixed steps make it the same in any batch.

        A `push` gives further rates, from the modes and the share of `dt` that has passed.
        """
        own, weights = self.semilinear.nonlinear, self._weights(dt / substeps)

        def nonlinear(shares: Iterator[float], v: Tensor) -> Tensor:
            return own(v) + push(v, next(shares)) if push else own(v)

        shares = _stage_times(substeps)
        first = nonlinear(shares, modes)
        later: Tensor = etdrk4(nonlinear, shares, modes, first, weights, substeps, False)[0]
        return later

    @cached_property
    def _weights(self) -> Callable[[float], list[Tensor]]:
        symbol = self.semilinear.symbol
        return lru_cache(32)(lambda step: etdrk4_weights(symbol, step, symbol))

    def _forcing(self) -> Tensor:
        equations, grid = self.equations, self.grid
        unit = grid.wavenumbers[(grid.numbers == 1).all(1)][0]
        numbers = equations.waves / unit
        if ((numbers - numbers.round()).abs() > 1e-6).any():
            raise UserError("The waves of the equations' forcing do not fit into this domain.")
        # A wave that the grid cannot hold is left out, as any other such mode is.
        held = (numbers.abs().round() <= grid.numbers.amax(0)).all(1)
        steps = [torch.arange(n, dtype=torch.float64) * 2 * torch.pi / n for n in grid.sizes]
        points = torch.cartesian_prod(*steps).view(-1, len(steps)) / unit + grid.origin
        waves = torch.exp(1j * equations.waves[held] @ points.T.to(torch.complex128))
        values = (torch.view_as_complex(equations.amplitudes[held]).T @ waves).unflatten(
            1, grid.sizes
        )
        return grid.modes(values if grid.layout.complex else values.real)


def substeps_for(
    advance: Callable[[int], Tensor], modes: Tensor, tolerance: float, most: int = MOST_SUBSTEPS
) -> int:
    """The fewest steps in which `advance` errs, from these modes, by this share of the change."""
    counts = _growing(most)
    count = next(counts)
    coarse = advance(count)
    for more in counts:
        fine = advance(more)
        # The error falls as the fourth power of the step.
        error = (fine - coarse).abs().square().sum().sqrt() / (1 - (count / more) ** 4)
        if error <= tolerance * (fine - modes).abs().square().sum().sqrt():
            break
        count, coarse = more, fine
    return count


def _stage_times(substeps: int) -> Iterator[float]:
    """When `etdrk4` asks for rates: at the start, and twice each at a step's middle and end."""
    yield 0.0
    for half_step in range(1, 2 * substeps + 1):
        yield from [half_step / (2 * substeps)] * 2


def _growing(most: int) -> Iterator[int]:
    """1, 2, 3, 4, 6, 9 and so on."""
    count = 1
    while count <= most:
        yield count
        count += max(1, count // 2)
