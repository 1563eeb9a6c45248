"""One measure by which fits of any size, library and encoder are compared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from symred_plugins.sindy.search.joint_fit import JointFit
from symred_plugins.sindy.search.starts import Cloud

EXACT = 1e-9
"""Smaller residuals come from rounding the snapshots to single precision, and count as equal."""
TERMS_A_DECADE = 4.0
"""A tenfold smaller error is worth four terms. Terms that only absorb the encoder's errors gain a
factor of two or three between them, and a true one usually gains a hundred."""
NOISE_SHARE = 0.02
"""This share of the noise stays in a fit's error. On pure noise, a term then has to gain 1.5% of
the residual, several times what chance gives it in a thousand windows."""
NOISE_UNCERTAINTY = 0.1
"""A residual within this share of the estimated noise may be nothing but noise."""
CANDIDATE = 0.1
"""The cost of each candidate coefficient: a larger library offers more sparse forms by chance."""
SINES = 1.0
"""The cost of a library with sines, which at a small scale can stand in for powers."""
NOT_AT_REST = 0.1
"""The extra cost of a constant or a cosine, so that of two forms the one with sines is chosen."""
FEATURE = 0.01
"""The cost of each feature, so that the nonlinear encoder has to gain a factor of about three."""
SYMMETRIC = 1e-3
"""Under a symmetry, a smaller `Cloud.asymmetry` is an error of the fit, which averaging removes."""
FOLD_SLACK, FOLD_FLOOR = 1.5, 5e-4
"""Unfolded coordinates differ in `Cloud.loss` by about this factor, or by this much."""


@dataclass(frozen=True)
class Cost:
    """The number of terms, plus the error and the freedoms of a fit, counted in terms."""

    cloud: Cloud
    chance: float
    """By how much the residual exceeds the estimated noise only by chance; it may be negative."""
    unfolded: float
    """The `Cloud.loss` up to which coordinates count as unfolded."""

    @classmethod
    def among(cls, fits: Sequence[JointFit], cloud: Cloud) -> Self:
        """For these dense fits, and for the sparse ones that come from them."""
        best = min(fits, key=lambda fit: fit.residual)
        least = min(cloud.loss(fit.white_cloud) for fit in fits)
        chance = min(best.residual - best.noise, NOISE_UNCERTAINTY * best.noise)
        return cls(cloud, chance, FOLD_SLACK * least + FOLD_FLOOR)

    def __call__(self, fit: JointFit) -> float:
        return self.of_terms(fit, fit.mask) + self.without_terms(fit)

    def of_terms(self, fit: JointFit, mask: Tensor) -> float:
        """The cost of the terms in `mask`, from the library of `fit`."""
        at_origin = fit.library(0 * fit.states[0, :1])[0] != 0
        return float(mask.sum() + NOT_AT_REST * mask[at_origin].sum())

    def without_terms(self, fit: JointFit) -> float:
        """The cost of all but the terms, by which dense fits are ranked."""
        if not math.isfinite(fit.residual):
            return math.inf
        folding = max(1, self.cloud.loss(fit.white_cloud) / self.unfolded)
        asymmetry = 1 + self.cloud.asymmetry(fit.features.cloud @ fit.encoder) / SYMMETRIC
        freedom = CANDIDATE * fit.mask.numel() + SINES * fit.library.periodic
        freedom += FEATURE * len(fit.features)
        return self.of_error(fit) + TERMS_A_DECADE * math.log10(folding * asymmetry) + freedom

    def of_error(self, fit: JointFit) -> float:
        """The cost of the fit's `error`."""
        return TERMS_A_DECADE * math.log10(self.error(fit))

    def error(self, fit: JointFit) -> float:
        """The residual less the noise; never quite zero.

        Each fit's own noise is taken off, since a false term can lower the residual by letting the
        encoder pass less noise.
        """
        if not math.isfinite(fit.residual + fit.noise):
            return math.inf
        return max(0, fit.residual - fit.noise - self.chance) + NOISE_SHARE * fit.noise + EXACT

    def allowance(self, fit: JointFit, terms: float) -> float:
        """The rise in the fit's residual that costs as much as so many `terms`."""
        return self.error(fit) * math.expm1(math.log(10) * terms / TERMS_A_DECADE)
