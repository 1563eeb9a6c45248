"""Improving a law: linearise χ² in every candidate, search subsets on that, and try the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from symred_plugins.sindy.choice.subsets import MOST_SWAPPED, Subsets
from symred_plugins.sindy.laws.dictionary import Dictionary, Shelf
from symred_plugins.sindy.laws.law import Law, adjustable, form_of
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.likelihood.fit import Fit, Likelihood

TRIED_A_SHELF = 3
MOST_FAILURES = 8
"""Laws that a round may fit in vain."""
AS_GOOD = 7.0
"""Laws whose costs differ by less than this are within odds of about 30 to 1."""
CLEARLY_BETTER = 0.3
ROUGH_CONSTANT = 1e-4
"""The share of the signal's square that a term may miss merely because its constant is rough."""


@dataclass
class Improvement[Kind: Likelihood]:
    """The best law so far, and all that were tried against it under the same noise."""

    likelihood: Kind
    dictionary: Dictionary
    best: Fit
    tried: dict[frozenset[object], Fit] = field(default_factory=dict)
    settled: bool = False
    """Whether the last round found nothing better."""

    def cost(self, fit: Fit) -> float:
        """The misfit plus the price of the terms: -2 log of the law's probability, but for a
        constant."""
        return float(self.likelihood.misfit.cost(fit.chi2)) + self.dictionary.total(fit.law)

    @property
    def explains(self) -> bool:
        """Whether the best law leaves only noise."""
        return self.likelihood.is_noise(self.best)

    def calibrate(self) -> None:
        """Take the noise from the best law's residual. Earlier costs then no longer compare."""
        likelihood, fit = self.likelihood.calibrated(self.best)
        if likelihood is not self.likelihood:
            self.likelihood, self.best, self.tried = likelihood, likelihood.refined(fit), {}

    def attempt(self, law: Law) -> bool:
        """Fit a law, and keep it if it is the best."""
        if law.form in self.tried or law.form == self.best.law.form:
            return False
        bar = self.cost(self.best) + AS_GOOD - self.dictionary.total(law)
        self.tried[law.form] = fit = self.likelihood.fit(law, self.best, bar)
        if self.cost(fit) > self.cost(self.best) - CLEARLY_BETTER / 10:
            return False
        self.tried[self.best.law.form], self.best = self.best, fit
        return True

    def improve(self, shelves: Sequence[Shelf], rounds: int) -> None:
        """Search until a round finds nothing better."""
        for _ in range(rounds):
            before = self.cost(self.best)
            proposals = [found for shelf in shelves for found in self._proposals(shelf)]
            failures = 0
            for hoped, law in sorted(proposals, key=lambda proposal: proposal[0]):
                # Close calls matter only as rivals of a law that explains the data and stays best.
                margin = AS_GOOD if self.explains and self.cost(self.best) > before - AS_GOOD else 0
                if hoped < self.cost(self.best) + margin and failures < MOST_FAILURES:
                    failures += not self.attempt(law)
            self.settled = self.cost(self.best) > before - CLEARLY_BETTER
            if self.settled:
                return
            self.calibrate()

    def _proposals(self, shelf: Shelf) -> Iterator[tuple[float, Law]]:
        """The shelf's most promising laws, each with the cost that it may reach."""
        law, dictionary, misfit = self.best.law, self.dictionary, self.likelihood.misfit
        shared = set(sharing := dictionary.sharing(law, shelf)) - set(law.atoms)
        atoms = list(dict.fromkeys([*law.atoms, *sharing, *shelf.atoms]))
        if not atoms:
            return
        form = self.likelihood.linearise(self.best, Program(atoms, (), dictionary.record.centre))
        factors = [adjustable(atom) for atom in atoms]
        bent = np.array([factor is not None for factor in factors])
        partners = np.where(bent, len(atoms) + np.cumsum(bent) - 1, -1)
        prices, paid = np.array([dictionary.price(atom) for atom in atoms]), set()
        for index in np.flatnonzero(bent):
            if atoms[index] in shared or (index < len(law.atoms) and factors[index] in paid):
                partners[index] = -1
            else:
                prices[index] += dictionary.price_of_constants(factors[index])
                paid.add(factors[index])
        needed = set(map(form_of, dictionary.simplest.atoms))
        subsets = Subsets(
            form,
            misfit,
            np.pad(law.weights, (0, len(atoms) - len(law.atoms))),
            prices,
            partners,
            np.array([atom[0].equation for atom in atoms]),
            frozenset(i for i, atom in enumerate(law.atoms) if form_of(atom) in needed),
        )
        subsets.search(frozenset(range(len(law.atoms))), thorough=shelf.plain)

        signal = np.square(law.weights * form.lengths[: len(law.atoms)]).sum()
        seen, bar = {law.form, *self.tried}, self.cost(self.best) + AS_GOOD
        count, sizes, most = 0, set(), TRIED_A_SHELF if len(law.atoms) <= MOST_SWAPPED else 1
        for subset, (cost, chi2) in sorted(subsets.found.items(), key=lambda item: item[1]):
            chosen = sorted(subset)
            # Once its constants are fitted a law may leave only noise, so try one of each size.
            close = chi2 < form.chi2 + ROUGH_CONSTANT * signal and len(chosen) not in sizes
            if rough := close and (partners[chosen] >= 0).any():
                least = min(chi2, form.chi2, misfit.noise)
                cost = float(misfit.cost(least) + prices[chosen].sum())
            if cost > bar or (count == most and not rough):
                continue
            found = Law(tuple(atoms[a] for a in chosen), subsets.solve(subset), law.known)
            if found.form not in seen:
                seen.add(found.form)
                count += not rough
                sizes |= {len(chosen)} if rough else set()
                yield cost, found
