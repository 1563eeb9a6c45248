"""A law as a weighted sum of atoms, in the light form that the search works on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from symred.numerics.compiled import Array


class Factor(NamedTuple):
    """A formula in the variables x0, x1, … and in constants k0, k1, …, which are fitted."""

    text: str
    constants: tuple[float, ...] = ()

    @property
    def variable(self) -> int | None:
        """Its index, if the factor is a bare variable."""
        return int(self.text[1:]) if self.text[1:].isdigit() else None


Term = tuple[Factor, ...]
"""A product of sorted factors, of which at most one has constants."""


class Entry(NamedTuple):
    """A multiple of a term in one equation."""

    term: Term
    equation: int
    weight: float = 1.0


Atom = tuple[Entry, ...]
"""What one coefficient multiplies: a term in one equation, or several that a symmetry ties."""


def product(*terms: Iterable[Factor]) -> Term:
    """The term with all these factors."""
    return tuple(sorted(factor for term in terms for factor in term))


def adjustable(atom: Atom) -> Factor | None:
    """The atom's factor with constants, if it has one."""
    return next((factor for factor in atom[0].term if factor.constants), None)


def with_factors(atom: Atom, changes: dict[Factor, Factor]) -> Atom:
    """The atom with some factors exchanged."""
    return tuple(e._replace(term=tuple(changes.get(f, f) for f in e.term)) for e in atom)


def form_of(atom: Atom) -> tuple[object, ...]:
    """What is left of an atom without the values of its constants."""
    return tuple((tuple(f.text for f in entry.term), entry.equation) for entry in atom)


def rates_known(size: int, order: int) -> Atom:
    """At order 2, the equations that make the later variables the rates of the earlier ones."""
    half = size - size // order
    return tuple(Entry((Factor(f"x{half + i}"),), i) for i in range(half))


@dataclass(frozen=True, eq=False)
class Law:
    """f(x) = known(x) + Σ weights[a] · atoms[a](x)."""

    atoms: tuple[Atom, ...]
    weights: Array
    known: Atom = ()

    @cached_property
    def factors(self) -> list[Factor]:
        """Those with constants."""
        return list(dict.fromkeys(filter(None, map(adjustable, self.atoms))))

    @cached_property
    def parameters(self) -> Array:
        """The weights, and then the constants."""
        return np.concatenate([self.weights, *(factor.constants for factor in self.factors)])

    @cached_property
    def form(self) -> frozenset[object]:
        """Equal for laws that differ only in their parameters."""
        return frozenset([*map(form_of, self.atoms), (len(self.atoms), len(self.parameters))])

    def with_parameters(self, parameters: Array) -> Self:
        constants = iter(parameters[len(self.atoms) :].tolist())
        changes = {
            factor: Factor(factor.text, tuple(next(constants) for _ in factor.constants))
            for factor in self.factors
        }
        atoms = tuple(with_factors(atom, changes) for atom in self.atoms) if changes else self.atoms
        return replace(self, atoms=atoms, weights=parameters[: len(self.atoms)])
