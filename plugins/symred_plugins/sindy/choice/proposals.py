"""First laws, from the weak form: a search over subsets, helped by pysindy's optimisers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from symred_plugins.sindy.choice.improvement import Improvement
from symred_plugins.sindy.laws.dictionary import Dictionary, Shelf
from symred_plugins.sindy.laws.law import Atom, Entry, Law, adjustable
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.likelihood.increments import Increments
from symred_plugins.sindy.regression import Optimizer, sparse_path

FEW_SAMPLES = 1500
"""So short a record may hide a function behind a polynomial, and is quick to search widely."""
QUADRATIC = 2
"""No polynomial of so low a degree imitates another function to the precision of clean data."""
FEW_TERMS = 6
"""The search over subsets finds so short a law by itself. It builds longer ones greedily, and there
the optimisers, which take a second to import, may do better."""


def propose(
    increments: Increments, dictionary: Dictionary, optimizers: Sequence[Optimizer], widely: bool
) -> Law:
    """The best law by the weak form, found for each equation alone unless a symmetry ties some."""
    searches = [
        _searched(increments.only(equations), dictionary, optimizers, widely)
        for equations in _tied(dictionary)
    ]
    # What one variable loses another often gains, so each equation is offered the others' terms.
    terms = [atom[0].term for search in searches for atom in search.best.law.atoms]
    for search in searches if widely and not dictionary.symmetry else ():
        entries = (Entry(term, search.likelihood.equations[0]) for term in terms)
        atoms: list[Atom] = [
            (entry,) for entry in entries if entry not in dictionary.wishes.forbidden
        ]
        if not search.explains or search.best.law.factors or len(search.best.law.atoms) > 3:
            search.improve([Shelf(atoms, plain=True)], rounds=2)
    laws = [search.best.law for search in searches]
    return replace(
        dictionary.simplest,
        atoms=tuple(atom for law in laws for atom in law.atoms),
        weights=np.array([weight for law in laws for weight in law.weights]),
    )


def _searched(
    likelihood: Increments, dictionary: Dictionary, optimizers: Sequence[Optimizer], widely: bool
) -> Improvement[Increments]:
    def own(atoms: Iterable[Atom]) -> list[Atom]:
        return [atom for atom in atoms if atom[0].equation in likelihood.equations]

    def law(atoms: Iterable[Atom]) -> Law:
        kept = tuple(dict.fromkeys([*own(dictionary.simplest.atoms), *atoms]))
        return replace(dictionary.simplest, atoms=kept, weights=np.zeros(len(kept)))

    search = Improvement(likelihood, dictionary, likelihood.fit(law(())))
    plain = [Shelf(own(shelf.atoms), True) for shelf in dictionary.shelves if shelf.plain]
    plain.sort(key=lambda shelf: len(shelf.atoms))
    richest = plain[-2:] if widely else plain[-1:]
    search.improve(richest, rounds=1 + widely)
    if not search.explains and (widely or len(search.best.law.atoms) > FEW_TERMS):
        proposed = _of_optimizers(likelihood, plain[-1].atoms, optimizers)
        if sum(search.attempt(law(atoms)) for atoms in proposed):
            search.improve(richest, rounds=1 + widely)
    shelves = [Shelf(own(shelf.atoms), shelf.plain) for shelf in dictionary.shelves]
    if widely and not search.explains:
        search.improve([shelf for shelf in shelves if not shelf.adjustable], rounds=2)
    may_imitate = len(likelihood.record) < FEW_SAMPLES and any(
        dictionary.complexity(atom) > QUADRATIC for atom in search.best.law.atoms
    )
    if widely and (not search.explains or may_imitate):
        _search_widely(search, law(()), shelves)
    return search


def _search_widely(search: Improvement[Increments], start: Law, shelves: Sequence[Shelf]) -> None:
    """Each library from scratch, so that a good imitation from one does not hide the true law in
    another; and then all together."""
    likelihood, dictionary = search.likelihood, search.dictionary
    for shelf in shelves:
        alone = Improvement(likelihood, dictionary, likelihood.fit(start))
        alone.improve([shelf], rounds=3 if shelf.adjustable else 1)
        search.best = min(search.best, alone.best, key=search.cost)
    if not search.explains or search.best.law.factors:
        search.improve(shelves, rounds=2)


def _of_optimizers(
    likelihood: Increments, atoms: Sequence[Atom], optimizers: Sequence[Optimizer]
) -> list[list[Atom]]:
    atoms = [atom for atom in atoms if not adjustable(atom)]
    if not (atoms and optimizers):
        return []
    design = Program(atoms, (), likelihood.record.centre).design(None, likelihood.states)
    theta, targets = likelihood.columns(design), likelihood.weighted_targets[:, None]
    masks = sparse_path(torch.from_numpy(theta), torch.from_numpy(targets), optimizers)
    return [[atoms[index] for index in mask[:, 0].nonzero()[:, 0]] for mask in masks]


def _tied(dictionary: Dictionary) -> list[list[int]]:
    """The equations, in groups that share atoms."""
    groups = {equation: {equation} for equation in dictionary.unknown}
    for shelf in dictionary.shelves if dictionary.symmetry else ():
        for atom in shelf.atoms:
            joined = set().union(*(groups[entry.equation] for entry in atom))
            groups |= dict.fromkeys(joined, joined)
    return sorted(map(list, {tuple(sorted(group)) for group in groups.values()}))
