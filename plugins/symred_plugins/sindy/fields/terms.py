"""The candidate terms of a field's equation, and their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations_with_replacement, product

import torch
from torch import Tensor

from symred.data.grid import Grid
from symred.numerics.field_equations import Factor, Term

Atom = dict[Term, float]
"""A sum of terms with fixed weights, which has one coefficient: ∇²u is u_xx + u_yy."""

REACH = 2
"""The farthest neighbour on a lattice, as in the system of Lorenz (1996)."""


@dataclass(frozen=True)
class Products:
    """Terms, as a function of the modes of the fields."""

    grid: Grid
    terms: Sequence[Term]

    @cached_property
    def factors(self) -> list[Factor]:
        """Each factor once."""
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    def factor_values(self, modes: Tensor) -> list[Tensor]:
        """Each factor (batch, *points) on the grid of products, from modes (batch, field, mode)."""
        if not self.factors:
            return []
        fields, symbols = self._operators
        values = self.grid.values(modes.index_select(1, fields) * symbols.to(modes), True).unbind(1)
        return [v.conj() if f.conjugate else v for f, v in zip(self.factors, values, strict=True)]

    def __call__(self, modes: Tensor) -> Iterator[Tensor]:
        """Each term (batch, *points) in turn. None of them may be the constant."""
        values = self.factor_values(modes)
        return (reduce(torch.mul, (values[index] for index in term)) for term in self._indices)

    @cached_property
    def _indices(self) -> list[list[int]]:
        places = {factor: index for index, factor in enumerate(self.factors)}
        return [[places[factor] for factor in term] for term in self.terms]

    @cached_property
    def _operators(self) -> tuple[Tensor, Tensor]:
        fields = torch.tensor([factor.field for factor in self.factors])
        return fields, torch.stack([symbol_of(factor, self.grid) for factor in self.factors])


def symbol_of(factor: Factor, grid: Grid) -> Tensor:
    """What the factor's operator multiplies each mode by: (ik)ⁿ, over -|k|² for a potential."""
    k, orders = grid.wavenumbers, torch.tensor(factor.orders, dtype=torch.float64)
    if factor.lattice:
        turns = grid.numbers.double() @ (orders / torch.tensor(grid.sizes))
        return torch.exp(2j * torch.pi * turns)
    symbol: Tensor = 1j ** sum(factor.orders) * (k**orders).prod(1) + 0j
    return symbol * (-1 / k.square().sum(1)).nan_to_num(0, 0, 0) if factor.potential else symbol


def differential_atoms(grid: Grid, degree: int, highest: int) -> list[Atom]:
    """Powers of the fields up to `degree`, derivatives up to order `highest`, and the products of
    fields and slopes that transport and nonlinear diffusion give."""
    count, axes = len(grid.names), range(len(grid.axes))
    kinds = list(product(range(count), (False, True)[: 1 + grid.layout.complex]))
    # In one dimension the inverse Laplacian is rare, and in more it gives the velocity.
    potentials = (False, True)[: 1 + (len(axes) > 1 and not grid.layout.complex)]

    def d(kind: tuple[int, bool], *along: int, potential: bool = False) -> Factor:
        orders = tuple(along.count(axis) for axis in axes)
        return Factor(field=kind[0], conjugate=kind[1], orders=orders, potential=potential)

    plain = [d(kind) for kind in kinds]
    sums: list[list[tuple[float, list[Factor]]]] = [
        [(1, list(powers))] for n in range(degree + 1) for powers in _multisets(plain, n)
    ]
    for f in kinds:
        for n in range(1, highest + 1 if len(axes) == 1 else min(highest, 3) + 1):
            sums += [[(1, [d(f, *along)])] for along in _multisets(axes, n)]
        for n in range(1, highest // 2 + 1) if len(axes) > 1 else ():
            sums.append([(1, [d(f, *along, *along)]) for along in product(axes, repeat=n)])
        if potentials[-1]:
            sums += [[(1, [d(f, *a, potential=True)])] for n in (0, 1) for a in _multisets(axes, n)]
    for f, g in product(kinds, repeat=2) if degree > 1 else ():
        sums += [[(1, [d(f), d(g, a)])] for a in axes]
        sums.append([(1, [d(f), d(g, a, a)]) for a in axes])
        sums.append([(1, [d(f, a), d(g, a)]) for a in axes])
        for a, b in _multisets(axes, 2) if potentials[-1] else ():
            # The Jacobian ψ_a ω_b - ψ_b ω_a is advection, and ψ_a ω_a a drift down a potential.
            first, second = ([d(f, i, potential=True), d(g, j)] for i, j in ((a, b), (b, a)))
            sums += (
                [[(1, first)], [(1, second)], [(1, first), (-1, second)]]
                if a != b
                else [[(1, first)]]
            )
    for (f, g), h in product(_multisets(kinds, 2), kinds) if degree > 2 and len(kinds) <= 2 else ():
        sums += [[(1, [d(f), d(g), d(h, a)])] for a in axes]
    for f in kinds if degree > 2 and not grid.layout.complex else ():
        parts = ((3, [d(f), d(f), d(f, a, a)], 6, [d(f), d(f, a), d(f, a)]) for a in axes)
        sums.append([pair for p in parts for pair in (p[:2], p[2:])])  # ∇²(u³), of Cahn-Hilliard.
    return _distinct(sums)


def lattice_atoms(grid: Grid, degree: int) -> list[Atom]:
    """Products of the fields at nearby sites: pairs within `REACH`, and triples of neighbours."""
    count, size = len(grid.names), len(grid.axes)
    kinds = list(product(range(count), (False, True)[: 1 + grid.layout.complex]))

    def near(reach: int) -> list[Factor]:
        offsets = product(range(-reach, reach + 1), repeat=size)
        return [
            Factor(field=field, conjugate=conjugate, orders=offset, lattice=True)
            for offset in sorted(offsets, key=lambda o: sum(map(abs, o)))
            if sum(map(abs, offset)) <= reach and 2 * max(map(abs, offset)) < min(grid.sizes)
            for field, conjugate in kinds
        ]

    # Higher powers, more fields and more axes each multiply the terms, so they reach less far.
    reaches = [max(0, REACH - max(0, n - 2) - (n > 1) * (size + len(kinds) - 2)) for n in range(9)]
    powers = (p for n in range(degree + 1) for p in _multisets(near(reaches[n]), n))
    return _distinct([[(1, list(factors))] for factors in powers])


def _multisets(items: Sequence, size: int) -> list[tuple]:  # type: ignore[type-arg]
    return list(combinations_with_replacement(items, size))


def _distinct(sums: list[list[tuple[float, list[Factor]]]]) -> list[Atom]:
    def rank(factor: Factor) -> tuple[object, ...]:
        return factor.field, factor.conjugate, factor.potential, factor.orders

    atoms: dict[frozenset[Term], Atom] = {}
    for parts in sums:
        atom: Atom = {}
        for weight, factors in parts:
            term = tuple(sorted(factors, key=rank))
            atom[term] = atom.get(term, 0) + weight
        atoms.setdefault(frozenset(atom), atom)
    return list(atoms.values())
