"""Every atom that a law may hold, and the price of each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from symred.errors import UserError
from symred_plugins.sindy.laws.families import Families, Terms
from symred_plugins.sindy.laws.law import (
    Atom,
    Entry,
    Factor,
    Law,
    Term,
    adjustable,
    rates_known,
    with_factors,
)
from symred_plugins.sindy.laws.symmetry import Symmetry
from symred_plugins.sindy.laws.wishes import Wishes
from symred_plugins.sindy.libraries import MOST_COEFFICIENTS
from symred_plugins.sindy.measurements.record import Record

PRICE_OF_COMPLEXITY = 2.5
"""Each further factor makes a term 3.5 times less likely beforehand: there are more such terms."""
PLAIN_DEGREE = 3


@dataclass(frozen=True)
class Shelf:
    """The atoms of one library. A `plain` one is always searched, and the others as needed."""

    atoms: list[Atom]
    plain: bool

    @cached_property
    def adjustable(self) -> int:
        """How many of the atoms hold constants."""
        return sum(map(bool, map(adjustable, self.atoms)))

    @property
    def columns(self) -> int:
        """The size of a linearisation in these atoms."""
        return len(self.atoms) + self.adjustable


@dataclass(frozen=True)
class Dictionary:
    """The libraries on one record, under the user's wishes and a symmetry."""

    record: Record
    libraries: Sequence[Terms]
    wishes: Wishes = field(default_factory=Wishes)
    symmetry: Symmetry | None = None
    equations: Sequence[int] | None = None
    """Those to be found; by default, all that are not known."""
    whole: Dictionary | None = None
    """That of the whole record, if this is for a part."""
    _complexities: dict[tuple[str, ...], float] = field(default_factory=dict)

    @cached_property
    def unknown(self) -> list[int]:
        """The equations to be found. At order 2 these are the rates'."""
        if self.equations is not None:
            return list(self.equations)
        size, idle = self.record.size, self.record.constant & (not self.record.discrete)
        first = size - size // self.record.order
        return [i for i in range(first, size) if i not in self.wishes.settled and not idle[i]]

    @cached_property
    def shelves(self) -> list[Shelf]:
        """One for each library that is small enough, and always one for the first."""
        if self.whole:
            return self.whole.shelves
        families, shelves = Families(self.record), list[Shelf]()
        offered = dict.fromkeys(
            [*self.wishes.offered, *(e.term for e in self.wishes.required)], 1.0
        )
        size = int(np.count_nonzero(~self.record.constant[: self.record.size]))
        for library in self.libraries:
            most = MOST_COEFFICIENTS / max(1, len(self.unknown)) if shelves else math.inf
            if math.comb(size + library.degree, size) > most:
                continue
            terms = families.terms(library) | offered
            if len(terms) > most:
                continue
            for term, complexity in terms.items():
                self._complexities.setdefault(_texts(term), complexity)
            waves = (library.sines or library.cosines) and not self.record.turns.any()
            plain = library.degree <= PLAIN_DEGREE and not (library.functions or waves)
            entries = (Entry(term, equation) for term in terms for equation in self.unknown)
            atoms = self._atoms(entry for entry in entries if entry not in self.wishes.forbidden)
            if not any(set(atoms) <= set(shelf.atoms) for shelf in shelves):
                shelves.append(Shelf(atoms, plain or not shelves))
        return shelves

    @cached_property
    def widest(self) -> list[Shelf]:
        """The shelves without those that a larger one, searched as often, holds."""
        sets = [set(shelf.atoms) for shelf in self.shelves]
        return [
            shelf
            for shelf, own in zip(self.shelves, sets, strict=True)
            if not any(
                own < atoms and other.plain >= shelf.plain
                for other, atoms in zip(self.shelves, sets, strict=True)
            )
        ]

    @property
    def plain(self) -> list[Shelf]:
        """The widest of those that are always searched."""
        return [shelf for shelf in self.widest if shelf.plain]

    @cached_property
    def simplest(self) -> Law:
        """The law that holds only what is known or required."""
        known = self.wishes.known + rates_known(self.record.size, self.record.order)
        if self.symmetry and known and not self.symmetry.keeps(known):
            raise UserError("The equations in dynamics.known break the declared symmetry.")
        atoms: dict[Atom, None] = {}
        for entry in self.wishes.required:
            holders = (a for a in self.shelves[0].atoms if entry[:2] in (e[:2] for e in a))
            if not (holder := next(holders, None)):
                raise UserError(
                    "A term in dynamics.required is forbidden, breaks the declared symmetry, or "
                    "stands in an equation that is known."
                )
            atoms[holder] = None
        return Law(tuple(atoms), np.zeros(len(atoms)), known)

    def on(self, part: Record) -> Self:
        """The same atoms for a part of the record."""
        return replace(self, record=part, whole=self)

    def nearest(self, entries: Sequence[Entry]) -> Law:
        """The law of those entries that the libraries, the wishes and the symmetry admit."""
        given = {entry[:2]: entry.weight for entry in entries}
        atoms = (atom for shelf in self.shelves for atom in shelf.atoms)
        kept = [a for a in atoms if all(entry[:2] in given for entry in a)]
        kept = list(dict.fromkeys([*self.simplest.atoms, *kept]))
        weights = np.array([given.get(atom[0][:2], 0.0) / atom[0].weight for atom in kept])
        return replace(self.simplest, atoms=tuple(kept), weights=weights)

    def complexity(self, atom: Atom) -> float:
        """That of its most complex term: the degree, for a monomial."""
        return max(self._complexities.get(_texts(entry.term), 6.0) for entry in atom)

    def price(self, atom: Atom) -> float:
        """In χ², without its constants: log N for its weight, and twice the log of the choice."""
        return self._base_price + PRICE_OF_COMPLEXITY * max(self.complexity(atom), 0.5)

    def price_of_constants(self, factor: Factor | None) -> float:
        return len(factor.constants) * self._log_count if factor else 0.0

    def total(self, law: Law) -> float:
        """The price of a whole law. A term that an equation has chosen is plain to the others:
        what one variable loses, another often gains."""
        total, seen = sum(map(self.price_of_constants, law.factors)), set()
        for atom in law.atoms:
            surplus = max(0.0, self.complexity(atom) - 1) if atom[0].term in seen else 0.0
            total += self.price(atom) - PRICE_OF_COMPLEXITY * surplus
            seen.add(atom[0].term)
        return total

    def sharing(self, law: Law, shelf: Shelf) -> list[Atom]:
        """The shelf's atoms with the constants that the law has fitted already."""
        atoms: list[Atom] = []
        for fitted in law.factors:
            alike = [(a, f) for a in shelf.atoms if (f := adjustable(a)) and f.text == fitted.text]
            atoms += [with_factors(a, {f: fitted}) for a, f in alike if f == alike[0][1]]
        return atoms

    def _atoms(self, entries: Iterable[Entry]) -> list[Atom]:
        return self.symmetry.atoms(list(entries)) if self.symmetry else [(e,) for e in entries]

    @cached_property
    def _log_count(self) -> float:
        return math.log(max(20, self.record.measured.sum()))

    @cached_property
    def _base_price(self) -> float:
        return self._log_count + 2 * math.log(max(1, len(self.unknown)) * len(self.record.centre))


def _texts(term: Term) -> tuple[str, ...]:
    return tuple(factor.text for factor in term)
