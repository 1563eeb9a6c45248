"""What the two likelihoods share: the cost of a misfit, and the fit of a law's parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from symred.numerics.compiled import Array
from symred_plugins.sindy.laws.law import Law
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.measurements.record import Record

RIDGE = 1e-14
DAMPINGS = (RIDGE, 1e-10, 1e-7, 1e-5, 1e-3, 0.03, 1.0, 30.0)
"""Of Levenberg and Marquardt, on columns of unit length."""
MOST_STEPS = 25
SETTLED = 0.2
"""A fit stops once a step gains less than this cost, of which a term's price is some tens."""


@dataclass(frozen=True)
class Misfit:
    """Turns χ² into a cost, which is -2 log likelihood as long as the residual is noise.

    What exceeds the noise is the law's own error, and counts by its logarithm, as `patience`
    independent observations would: its many samples all tell the same story.
    """

    noise: float
    """The largest χ² that noise explains."""
    unit: float
    """The χ² that one unit of cost takes: above 1 for samples more precise than is believed."""
    patience: float
    gross: float = np.inf
    """An error also costs its χ² over this. By its logarithm alone, no law at all would be cheaper
    than a true one of many terms."""

    def cost(self, chi2: Any) -> Any:
        excess = (chi2 - self.noise) / self.unit
        beyond = self.patience * np.log1p(np.maximum(excess, 0) / self.patience)
        return np.minimum(excess, 0) + beyond + np.maximum(chi2 - self.noise, 0) / self.gross

    def inflation(self, chi2: float) -> float:
        """The factor on all variances that makes up for a residual that is more than noise."""
        return self.unit + max(0.0, chi2 - self.noise) / self.patience


@dataclass(frozen=True, eq=False)
class Fit:
    """A law with its weighted residuals, and the states (variable, ...) at which it was taken."""

    law: Law
    program: Program
    parameters: Array
    states: Array
    residuals: Array

    @property
    def chi2(self) -> float:
        return float(np.vdot(self.residuals, self.residuals))


@dataclass(frozen=True)
class Linearised:
    """χ²(δ) = chi2 - 2 δ·slopes + δ·gram·δ, for a change δ / lengths in the parameters."""

    gram: Array
    slopes: Array
    chi2: float
    lengths: Array
    responses: Array
    """How the best starts (path, variable, ·) follow each parameter, and last the residual."""

    @classmethod
    def of(cls, products: Array, responses: Array) -> Self:
        """From the inner products of the columns and, last, the residual."""
        products = np.nan_to_num(products, posinf=0, neginf=0)
        lengths = np.sqrt(np.maximum(products.diagonal()[:-1], 1e-300))
        gram = products[:-1, :-1] / lengths / lengths[:, None]
        return cls(gram, products[:-1, -1] / lengths, products[-1, -1], lengths, responses)

    def step(self, damping: float) -> Array:
        """The δ of least χ²."""
        return solved(self.gram, self.slopes, damping)


def solved(gram: Array, right: Array, damping: float = RIDGE) -> Array:
    """The solution of normal equations whose columns have unit length."""
    damped = gram + damping * np.eye(len(gram))
    try:
        return np.asarray(np.linalg.solve(damped, right))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.lstsq(damped, right)[0])


class Likelihood(ABC):
    """The χ² of any law on a record."""

    record: Record
    misfit: Misfit

    @abstractmethod
    def evaluate(self, law: Law, like: Fit | None = None) -> Fit:
        """The law as it stands, along states near those of `like`."""

    @abstractmethod
    def linearise(self, fit: Fit, candidates: Program | None = None) -> Linearised:
        """χ² as a quadratic in the law's parameters, or in the columns of the `candidates`."""

    @abstractmethod
    def moved(self, fit: Fit, change: Array, form: Linearised) -> Fit:
        """The fit after a change of its parameters."""

    @abstractmethod
    def calibrated(self, fit: Fit) -> tuple[Self, Fit]:
        """This likelihood with the noise that the fit leaves, and the law evaluated in it."""

    @abstractmethod
    def is_noise(self, fit: Fit) -> bool:
        """Whether the residual is only noise, or too small to mean anything."""

    def fit(self, law: Law, like: Fit | None = None, bar: float = np.inf) -> Fit:
        """The law with its best parameters. It gives up if its cost will not fall to `bar`."""
        return self.refined(self.evaluate(law, like), bar)

    def refined(self, fit: Fit, bar: float = np.inf) -> Fit:
        """Levenberg-Marquardt from a fit."""
        cost, level = self.misfit.cost, 0
        for step in range(MOST_STEPS):
            form, before = self.linearise(fit), cost(fit.chi2)
            hoped = cost(max(0.0, form.chi2 - form.slopes @ form.step(RIDGE)))
            if before - hoped < SETTLED or (step > 1 and hoped > bar):
                break
            for tried in range(max(0, level - 1), len(DAMPINGS)):
                trial = self.moved(fit, form.step(DAMPINGS[tried]) / form.lengths, form)
                if trial.chi2 < fit.chi2:
                    fit, level = trial, tried
                    break
            gain = before - cost(fit.chi2)
            arrived = cost(fit.chi2) - hoped < SETTLED and gain < 100 * SETTLED
            hopeless = step > 2 and cost(fit.chi2) - gain * (MOST_STEPS - step) > bar
            if gain < SETTLED / 4 or arrived or hopeless:
                break
        law = fit.law.with_parameters(fit.parameters)
        return replace(fit, law=law)

    def program(self, law: Law) -> Program:
        return Program(law.atoms, law.known, self.record.centre)
