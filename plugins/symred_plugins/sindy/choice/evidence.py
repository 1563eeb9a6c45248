"""Whether the data singles a law out: its residual, its excitation and its rivals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.choice.improvement import AS_GOOD, Improvement
from symred_plugins.sindy.laws.dictionary import PLAIN_DEGREE
from symred_plugins.sindy.laws.law import Atom, Law, adjustable, form_of
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.likelihood.fit import solved
from symred_plugins.sindy.likelihood.paths import Paths

SOLVER_ERROR = 1e-4
"""A miss of this share of the spread is put down to whatever computed the data."""
PINNED = 0.05
"""The largest relative standard error: two of these make a coefficient 10% off."""
HIDDEN = 0.3
"""How uncertain the rates may be, as a share of their size, within the box around the data."""
SIMPLE = 2
"""Terms up to this complexity are so common that the data must be able to rule them out."""
SAME_FUNCTION = 1e-3
POINTS = 400
MOST_RIVALS = 3


@dataclass(frozen=True)
class Evidence:
    """What a finished `search` shows, with the law as it was `fitted` to all the data."""

    search: Improvement[Paths]
    fitted: Improvement[Paths]

    @cached_property
    def covariance(self) -> Array:
        """Of the law's parameters, widened where the residual is more than noise."""
        paths, fit = self.fitted.likelihood, self.fitted.best
        form = paths.linearise(fit)
        inverse = solved(form.gram, np.eye(len(form.gram))) / form.lengths / form.lengths[:, None]
        return np.asarray(paths.misfit.inflation(fit.chi2) * inverse)

    @cached_property
    def errors(self) -> Array:
        """The standard error of each parameter."""
        return np.asarray(np.sqrt(abs(self.covariance.diagonal())))

    @cached_property
    def miss(self) -> float:
        """The rms distance of the paths from the samples, as a share of the spread."""
        return self.fitted.likelihood.miss(self.fitted.best)

    @property
    def only_noise(self) -> bool:
        return self.miss < SOLVER_ERROR or self.search.explains

    @cached_property
    def vague(self) -> list[Atom]:
        """The atoms whose weight or constants the data does not pin down."""
        law = self.fitted.best.law
        loose = self.errors > PINNED * abs(law.parameters)
        owners = [factor for factor in law.factors for _ in factor.constants]
        factors = {f for f, bad in zip(owners, loose[len(law.atoms) :], strict=True) if bad}
        return [a for i, a in enumerate(law.atoms) if loose[i] or adjustable(a) in factors]

    @cached_property
    def hidden(self) -> float:
        """The largest change of the rates around the data, over their size, that simple terms can
        make without showing in the samples. It is huge on a lone cycle."""
        dictionary, fit = self.search.dictionary, self.search.best
        plain = (atom for shelf in dictionary.shelves if shelf.plain for atom in shelf.atoms)
        simple = [
            atom for atom in plain if self._easily_imitated or dictionary.complexity(atom) <= SIMPLE
        ]
        if not (atoms := list(dict.fromkeys([*fit.law.atoms, *simple]))):
            return 0.0
        program, count = Program(atoms, (), dictionary.record.centre), len(atoms)
        form, design = (
            self.search.likelihood.linearise(fit, program),
            program.design(None, self._box),
        )
        fields = np.zeros((design.width, *self._box.shape))
        parts = design.values[design.rows] * design.factors[:, None]
        np.add.at(fields, (design.columns, design.equations), parts)
        columns = (fields / self._sizes).reshape(len(fields), -1)[:count] / form.lengths[
            :count, None
        ]
        spread = solved(form.gram[:count, :count], columns @ columns.T / POINTS)
        inflation = self.search.likelihood.misfit.inflation(fit.chi2)
        return float(np.sqrt(inflation * abs(np.linalg.eigvals(spread)).max()))

    @cached_property
    def rivals(self) -> list[Law]:
        """Other laws, of at most one more term, that are about as probable; the likeliest first."""
        own = set(map(form_of, self.search.best.law.atoms))
        return [
            law
            for law, excess in self._others
            if excess < AS_GOOD
            and len(law.atoms) <= len(own) + 1
            and not own < set(map(form_of, law.atoms))
        ][:MOST_RIVALS]

    @cached_property
    def sparser(self) -> list[tuple[int, float]]:
        """The count of terms and the miss, to first order, as the least useful atoms go in turn."""
        fit, found = self.search.best, []
        form, sizes = self.search.likelihood.linearise(fit), [len(atom) for atom in fit.law.atoms]
        inverse, chi2 = solved(form.gram, np.eye(len(form.gram))), fit.chi2 + 1e-300
        weights, kept = fit.parameters * form.lengths, list(range(len(sizes)))
        while True:
            terms = sum(sizes[index] for index in kept)
            found.append((terms, min(2.0, self.miss * float(chi2 / (fit.chi2 + 1e-300)) ** 0.5)))
            if not kept:
                return found[::-1]
            least = kept.pop(int((weights**2 / abs(inverse.diagonal()))[kept].argmin()))
            shares = inverse[least] / inverse[least, least]
            chi2 += weights[least] ** 2 / abs(inverse[least, least])
            weights, inverse = (
                weights - shares * weights[least],
                inverse - np.outer(shares, inverse[least]),
            )

    def inclusion(self, atom: Atom) -> float:
        """The probability of the laws that hold the atom, among all that were tried."""
        odds = [(law, np.exp(-excess / 2)) for law, excess in self._others]
        held = sum(odd for law, odd in odds if form_of(atom) in map(form_of, law.atoms))
        return round(float((1 + held) / (1 + sum(odd for _, odd in odds))), 2)

    @cached_property
    def _others(self) -> list[tuple[Law, float]]:
        """Each law that was tried and is another function, with its cost over the best one's."""
        search, found = self.search, []
        for fit in sorted(search.tried.values(), key=search.cost):
            gap = (fit.program.field(fit.parameters, self._box) - self._field) / self._sizes
            rewritten = (
                abs(fit.chi2 - search.best.chi2) < 1
                and np.sqrt(np.square(gap).mean()) < SAME_FUNCTION
            )
            if fit.law.form != search.best.law.form and not rewritten:
                found.append((fit.law, search.cost(fit) - search.cost(search.best)))
        return found

    @cached_property
    def _easily_imitated(self) -> bool:
        """Whether the law has functions or high powers, or a single variable, which only ever
        crosses its range once. Many laws look alike then, so it must also be told apart from any
        cubic, and in a box twice as wide."""
        terms = [entry.term for atom in self.search.best.law.atoms for entry in atom]
        unusual = (len(t) > PLAIN_DEGREE or any(f.variable is None for f in t) for t in terms)
        return self.search.dictionary.record.size == 1 or any(unusual)

    @cached_property
    def _box(self) -> Array:
        """States (variable, point) that fill the box around the data."""
        states = self.search.likelihood.path(self.search.best)
        middle, reach = (states.min(0) + states.max(0)) / 2, np.ptp(states, axis=0) / 2
        draws = np.random.default_rng(0).uniform(-1, 1, (len(middle), POINTS))
        return np.asarray(middle[:, None] + (1 + self._easily_imitated) * reach[:, None] * draws)

    @cached_property
    def _field(self) -> Array:
        return self.search.best.program.field(self.search.best.parameters, self._box)

    @cached_property
    def _sizes(self) -> Array:
        """Of each rate in the box. One that is zero is measured by what would show in the data."""
        record = self.search.likelihood.record
        duration = record.step * record.longest
        slowest = record.ranges / (1 if record.discrete else duration)
        return np.asarray(np.maximum(np.sqrt(np.square(self._field).mean(1)), slowest)[:, None])
