"""Searching subsets of atoms on a quadratic form of χ², where trying one costs almost nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.likelihood.fit import Linearised, Misfit, solved

Subset = frozenset[int]

INDEPENDENT = 1e-12
"""A column of which others leave less than this share of its square adds only rounding."""
BEAM = 40
DEEPEST = 10
MOST_SWAPPED = 40
"""A law of more atoms is no sparse one, and its single atoms are not worth weighing."""
PASSES = 4
KEPT_A_SIZE = 3


@dataclass
class Subsets:
    """The atoms are the first columns of `form`. One with a constant brings a partner column, its
    derivative by that constant, so that a rough value of the constant does not hide it."""

    form: Linearised
    misfit: Misfit
    weights: Array
    """Of each atom in the law about which χ² was linearised, whose atoms come first."""
    prices: Array
    partners: Array
    """The partner of each atom, or -1."""
    equations: Array
    """The first equation that each atom acts in."""
    required: Subset
    found: dict[Subset, tuple[float, float]] = field(default_factory=dict)
    """The cost and the χ² of the best subsets that were met."""

    def search(self, start: Subset, thorough: bool) -> None:
        """Take out an equation, all of them, or one atom, and grow the best replacement."""
        best, everything = start, np.arange(len(self.prices))
        self._regrow(best, everything[:0], 0)
        for _ in range(PASSES if thorough else 1):
            before = best
            for equation in np.unique(self.equations):
                own = self.equations == equation
                rest = frozenset(a for a in best if not own[a] or a in self.required)
                self._regrow(rest, everything[own], min(DEEPEST, len(best - rest) + 4))
                if len(best - rest) > DEEPEST - 4:
                    self._regrow(best, everything[own], 4)
                best = self._best() if thorough else best
            if thorough and len(best) <= DEEPEST - 2 and np.ptp(self.equations):
                self._regrow(self.required, everything, len(best) + 1)
            for atom in best - self.required if thorough and len(best) <= MOST_SWAPPED else ():
                self._regrow(self._best() - {atom}, everything, 1)
            if (best := self._best()) == before or len(best) > MOST_SWAPPED:
                break

    def solve(self, subset: Subset) -> Array:
        """The best weights of the sorted atoms, with their constants as they stand."""
        kept, (slopes, _) = sorted(subset), self._without(subset)
        step = solved(self.form.gram[np.ix_(kept, kept)], slopes[kept])
        return np.asarray(self.weights[kept] + step / self.form.lengths[kept])

    def _best(self) -> Subset:
        return min(self.found, key=self.found.__getitem__)

    @cached_property
    def _gram(self) -> Array:
        """With a last column of zeros, which is the partner of atoms that have none."""
        return np.pad(self.form.gram, (0, 1))

    @cached_property
    def _tags(self) -> Array:
        """Numbers whose sums tell subsets apart."""
        return np.random.default_rng(0).integers(1 << 56, size=len(self.prices))

    def _without(self, kept: Subset) -> tuple[Array, float]:
        """The slopes and χ² once the law has lost the atoms that are not kept."""
        lost = [a for a in np.flatnonzero(self.weights) if a not in kept]
        weights = self.weights[lost] * self.form.lengths[lost]
        slopes = np.append(self.form.slopes, 0) + weights @ self._gram[lost]
        return slopes, self.form.chi2 + weights @ (slopes[lost] + self.form.slopes[lost])

    def _regrow(self, kept: Subset, allowed: Array, depth: int) -> None:
        for subset, chi2, price in self._beam(kept, allowed, depth):
            self.found[subset] = float(self.misfit.cost(chi2) + price), float(chi2)

    def _beam(
        self, kept: Subset, allowed: Array, depth: int
    ) -> Iterator[tuple[Subset, float, float]]:
        """Add atoms one by one to each of the best subsets so far, by Cholesky's updates."""
        allowed = allowed[~np.isin(allowed, list(kept))]
        count, paired = len(allowed), bool((self.partners[allowed] >= 0).any())
        columns = np.concatenate([allowed, self.partners[allowed]]) if paired else allowed
        base = np.array([*kept, *(p for p in self.partners[list(kept)] if p >= 0)], int)
        slopes, total = self._without(kept)
        sizes, axes = np.linalg.eigh(self._gram[np.ix_(base, base)])
        whitening = (axes[:, sizes > INDEPENDENT / 100] / sizes[sizes > INDEPENDENT / 100] ** 0.5).T
        shared, explained = whitening @ self._gram[np.ix_(base, columns)], whitening @ slopes[base]

        chi2 = np.array([max(0.0, total - explained @ explained)])
        prices, tags = np.array([self.prices[list(kept)].sum()]), np.zeros(1, np.int64)
        slopes = (slopes[columns] - explained @ shared)[None]
        squares = (self._gram[columns, columns] - np.square(shared).sum(0))[None]
        if paired:
            own = (shared[:, :count] * shared[:, count:]).sum(0)
            crosses = (self._gram[allowed, columns[count:]] - own)[None]
        rows, members = np.zeros((1, 0, len(columns))), np.zeros((1, 0), int)
        yield kept, chi2[0], prices[0]
        least, stalled = np.inf, 0
        for level in range(min(depth, count)):
            pivots = np.where(squares[:, :count] > INDEPENDENT, squares[:, :count], np.inf)
            gains = np.square(slopes[:, :count]) / pivots
            if paired:
                rest = squares[:, count:] - np.square(crosses) / pivots
                along = slopes[:, count:] - crosses / pivots * slopes[:, :count]
                gains += np.square(along) / np.where(rest > INDEPENDENT, rest, np.inf)
            left, spent = (
                np.maximum(chi2[:, None] - gains, 0),
                prices[:, None] + self.prices[allowed],
            )
            costs = np.where(pivots < np.inf, self.misfit.cost(left) + spent, np.inf).ravel()
            order = np.argpartition(costs, min(3 * BEAM, len(costs) - 1))[: 3 * BEAM]
            order = order[np.argsort(costs[order])]
            order = order[np.isfinite(costs[order])]
            tags = tags[order // count] + self._tags[allowed[order % count]]
            distinct = np.sort(np.unique(tags, return_index=True)[1])[:BEAM]
            if not len(distinct):
                return
            (parent, added), tags = np.divmod(order[distinct], count), tags[distinct]
            chi2, prices = left[parent, added], spent[parent, added]
            members = np.c_[members[parent], allowed[added]]
            for index in range(min(KEPT_A_SIZE, len(members))):
                yield kept | set(members[index].tolist()), chi2[index], prices[index]
            stalled = 0 if costs[order[0]] < least else stalled + 1
            least = min(least, costs[order[0]])
            if level == depth - 1 or stalled > 1:
                return
            rows, slopes, squares = rows[parent], slopes[parent], squares[parent]
            crosses, each = crosses[parent] if paired else squares, np.arange(len(parent))
            for column in (added, added + count)[: 1 + paired]:
                pivot = squares[each, column]
                scale = np.where(pivot > INDEPENDENT, pivot, np.inf)[:, None] ** -0.5
                row = self._gram[np.ix_(columns[column], columns)] - shared[:, column].T @ shared
                row = (row - (rows[each, :, column][:, None] @ rows)[:, 0]) * scale
                slopes = slopes - row * (slopes[each, column][:, None] * scale)
                squares, rows = squares - np.square(row), np.concatenate([rows, row[:, None]], 1)
                if paired:
                    crosses = crosses - row[:, :count] * row[:, count:]
            squares[each, added] = 0
