"""Choosing the terms of one field's equation, by the likelihood of its weak form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import scipy.linalg
import torch
from torch import Tensor

from symred.numerics.compiled import Array
from symred_plugins.sindy.choice.subsets import Subset, Subsets
from symred_plugins.sindy.fields.forcing import Forcing
from symred_plugins.sindy.fields.unseen import beyond_noise
from symred_plugins.sindy.likelihood.fit import Linearised, Misfit, solved

STEPPING_ERROR = 1e-3
"""A miss of this share of a mode's rate is put down to the time steps that computed the data."""
NOISE_KNOWN_TO = 1.25
"""The level of the noise is an estimate, and one draw of it gives the χ² that it explains."""
OVERLAP = 4.0
"""Windows overlap, and errors in neighbouring modes are related, so rows count for less."""
PATIENCE = 40.0
"""Where the residual is more than noise, a term must lower it by about two fifths to stay."""
EXPLORING = 2000.0
"""The patience of a first search, which goes on through terms that help only together."""
MOST_NOISE = 0.8
"""The largest share of a combination of columns that is put down to noise."""


@dataclass(frozen=True)
class Regression:
    """The rate of one field against atoms, in rows (window, mode) that weigh by their noise."""

    columns: Tensor
    """(window, mode, ·): the atoms, and last the rate."""
    noise: Tensor
    """A draw of the noise in those."""
    tolerated: float
    """A factor on that noise, for errors of the data that are put down to its solver."""
    deviations: Tensor
    """Of the residual in each mode."""
    allowed: Tensor
    """The variance that noise and tolerated errors give the residual in each mode."""
    forcing: Forcing
    """The modes that have amplitudes of their own."""

    @classmethod
    def of(cls, columns: Tensor, noise: Tensor, tolerated: float, forcing: Forcing) -> Self:
        """Find the weights of the modes, and which are forced, from a first choice of atoms."""
        rates, allowed = (
            part[..., -1].abs().square().mean(0) for part in (columns, tolerated * noise)
        )
        # Before any fit, a mode is taken to err by a tenth of its rate and of the mean rate.
        first = (allowed + (rates + rates.mean()) / 100 + torch.finfo().tiny).sqrt()
        rough = cls(columns, noise, tolerated, first, allowed, forcing)
        for _ in range(2):
            subset = rough.search()[0]
            rough = rough._reweighted(subset)
        deviations = rough.deviations * math.sqrt(OVERLAP)
        return replace(rough, forcing=forcing.narrowed(rough.residuals(subset), deviations))

    def search(self, without: int | None = None) -> list[Subset]:
        """Subsets of the atoms, the likeliest first."""
        count = self.columns.shape[2] - 1
        prices = np.where(np.arange(count) == without, 1e6, self.price)
        zeros = np.zeros(count, int)
        best, found = frozenset[int](), dict[Subset, float]()
        for patience in (EXPLORING, PATIENCE):
            misfit = replace(self.misfit, patience=patience)
            subsets = Subsets(
                self._form, misfit, zeros + 0.0, prices, zeros - 1, zeros, frozenset()
            )
            subsets.search(best, thorough=True)
            found |= {
                subset: round(float(self.misfit.cost(chi2)) + prices[list(subset)].sum(), 3)
                for subset, (_, chi2) in subsets.found.items()
            }
            best = min(found, key=found.__getitem__)
        ranked = sorted(found, key=lambda subset: (found[subset], sorted(subset)))
        enough = (subset for subset in self._parts_of(best) if self._suffices(subset, best))
        return list(dict.fromkeys([next(enough, best), *ranked]))

    def solve(self, subset: Subset) -> Array:
        """The weight of every atom: zero outside the subset."""
        form, kept = self._form, sorted(subset)
        weights = np.zeros(len(form.slopes))
        weights[kept] = (
            solved(form.gram[np.ix_(kept, kept)], form.slopes[kept]) / form.lengths[kept]
        )
        return weights

    def residuals(self, subset: Subset) -> Tensor:
        """(window, mode): the rates less the atoms, and so with any forcing."""
        return self.columns @ self._combination(subset)

    def amplitudes(self, subset: Subset) -> Tensor:
        """(mode, scale): those of the forcing."""
        deviations = self.deviations * math.sqrt(OVERLAP)
        return self.forcing.clear_amplitudes(self.residuals(subset), deviations)

    def chi2(self, subset: Subset) -> float:
        """What the subset leaves, in units in which noise leaves about one for each row."""
        form = self._form
        return max(0.0, form.chi2 - float(self.solve(subset) * form.lengths @ form.slopes))

    def cost(self, subset: Subset) -> float:
        """-2 log likelihood, with the price of the atoms."""
        return float(self.misfit.cost(self.chi2(subset))) + self.price * len(subset)

    def unexplained(self, subset: Subset) -> tuple[float, float]:
        """The shares of the rates' mean square that are missed, and that noise accounts for.

        Each mode counts by its precision, and tolerated errors count as noise.
        """
        missed, allowed = self._variances(subset)
        total = float((self.columns[..., -1].abs().square().mean(0) / allowed).sum()) + 1e-300
        return float((missed / allowed).sum()) / total, len(allowed) / total

    def unseen(self, subset: Subset, carried: float) -> float:
        """The share of the rates' mean square that a further term could hold (`beyond_noise`)."""
        rates = self.columns[..., -1].abs().square().mean(0)
        return beyond_noise(*self._variances(subset), rates, len(self.columns), carried)

    def relative_errors(self, subset: Subset) -> Array:
        """The standard error of each weight of the sorted subset, over that weight."""
        form, kept = self._form, sorted(subset)
        inverse = solved(form.gram[np.ix_(kept, kept)], np.eye(len(kept)))
        variances = abs(inverse.diagonal()) * self.misfit.inflation(self.chi2(subset))
        return np.asarray(np.sqrt(variances) / abs(self.solve(subset) * form.lengths)[kept])

    @property
    def price(self) -> float:
        """Of one atom: 2 log N, as for equations in a few variables."""
        return 2 * math.log(max(self.rows, 100))

    @cached_property
    def misfit(self) -> Misfit:
        """How χ² turns into a cost."""
        return Misfit(NOISE_KNOWN_TO * self._allowed_chi2, OVERLAP, PATIENCE)

    @property
    def rows(self) -> int:
        """The real numbers that the regression explains."""
        return 2 * self.columns.shape[0] * self.columns.shape[1]

    @property
    def _allowed_chi2(self) -> float:
        return self.rows * float((self.allowed / self.deviations.square()).mean())

    def _parts_of(self, whole: Subset) -> list[Subset]:
        """The best part of each size, the smallest first. Some atoms can only leave in pairs."""
        parts = [whole]
        while parts[-1]:
            size = len(parts[-1]) - 1
            smaller = [frozenset(kept) for part in parts[-2:] for kept in combinations(part, size)]
            parts.append(min(smaller, key=self.chi2))
        return parts[:0:-1]

    def _suffices(self, subset: Subset, larger: Subset) -> bool:
        """Whether the subset's residual holds too little of the `larger` one's atoms to pay for
        them (a score test). Atoms that only cancel each other's noise lower χ², but fail here."""
        whole, noise = self._moments
        both, lengths = sorted(subset | larger), np.sqrt(whole.diagonal()) + 1e-150
        scores = ((whole - noise) @ np.append(-self.solve(subset), 1) / lengths)[both]
        gain = scores @ solved((whole / lengths / lengths[:, None])[np.ix_(both, both)], scores)
        costs = [float(self.misfit.cost(self.chi2(larger) + more)) for more in (0, gain)]
        return costs[1] - costs[0] < self.price * (len(larger) - len(subset))

    def _combination(self, subset: Subset) -> Tensor:
        return torch.from_numpy(np.append(-self.solve(subset), 1)).to(self.columns)

    def _reweighted(self, subset: Subset) -> Self:
        """By what noise does to the residual, or by the residual itself where that is more."""
        missed, allowed = self._variances(subset)
        return replace(self, deviations=allowed.maximum(missed).sqrt(), allowed=allowed)

    def _variances(self, subset: Subset) -> tuple[Tensor, Tensor]:
        """In each mode: that of the residual, and that which noise and tolerated errors allow."""
        residuals, noise = self.residuals(subset), self.noise @ self._combination(subset)
        parts = (self.forcing.removed(residuals[..., None])[..., 0], noise, self.columns[..., -1])
        missed, noise, rates = (part.abs().square().mean(0) for part in parts)
        allowed = self.tolerated**2 * noise + STEPPING_ERROR**2 * rates
        return missed, allowed + 1e-12 * allowed.max() + torch.finfo().tiny

    @cached_property
    def _form(self) -> Linearised:
        """The columns' products less those of their noise, which would bias weights to zero."""
        whole, noise = self._moments
        lengths = np.sqrt(whole.diagonal()) + 1e-150
        scaled, share = (part / lengths / lengths[:, None] for part in (whole, noise))
        # Where a combination of atoms is nearly all noise, what is left of it could be negative.
        ridged = scaled[:-1, :-1] + 1e-10 * np.eye(len(scaled) - 1)
        shares, axes = scipy.linalg.eigh(share[:-1, :-1], ridged)
        back = ridged @ axes
        share[:-1, :-1] -= (back * (shares - MOST_NOISE).clip(0)) @ back.T
        products = whole - share * lengths * lengths[:, None]
        products[-1, -1] += self._allowed_chi2
        return Linearised.of(products, np.zeros(0))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self._products(self.columns), self._products(self.noise)

    def _products(self, columns: Tensor) -> Array:
        centred = self.forcing.removed(columns)
        rows = (centred * (2**0.5 / self.deviations[:, None])).flatten(0, 1)
        return np.asarray((rows.mH @ rows).real.numpy())


def rivals_of(
    regression: Regression, best: Subset, spans: Sequence[frozenset[object]]
) -> list[Subset]:
    """Subsets that lack a part of the best one, have at most one more atom, and fit as well.

    `spans` holds the terms of each atom, so that another way to write one law is no rival.
    """

    def terms(subset: Subset) -> frozenset[object]:
        return frozenset().union(*(spans[atom] for atom in subset))

    enough = regression.cost(best) + 1.5 * regression.price
    found = {subset for atom in best for subset in regression.search(without=atom)[:3]}
    close = [s for s in found if len(s) <= len(best) + 1 and regression.cost(s) <= enough]
    return sorted((s for s in close if not terms(best) <= terms(s)), key=regression.cost)
