"""From dense fits to the sparsest equations, while the encoder can still bend."""

from dataclasses import replace

import numpy as np

from symred.numerics.equations import WELL_FITTED
from symred_plugins.sindy.regression import sparse_path
from symred_plugins.sindy.search.cost import TERMS_A_DECADE, Cost
from symred_plugins.sindy.search.forms import Form, sparser_forms
from symred_plugins.sindy.search.joint_fit import JointFit

PROMISING = 3 * WELL_FITTED
"""Where a dense law leaves more than this besides noise, no coordinates give a sparse one."""
NEARLY_LINEAR = 1e-5
"""A linear law with this residual needs no finer test of its terms. Bending further would only
hide a slow transient from the latents, at the decoder's expense."""
MOST_ATTEMPTS, MOST_FITS, FITS_AN_ATTEMPT, FORMS_A_ROUND = 4, 21, 12, 3
"""These bound the time. Most searches end in the first attempt's second round."""
LATER = 2.0
"""In terms. Sines wait their turn: they admit only shifts, and so have fewer sparse forms."""
FEWEST_TERMS = 2
"""For each equation. A law is seldom sparser, so another attempt is made only for a longer one."""
UNLIKELY = 1000.0
"""A form is not tried if it is expected to raise the error by more than this factor."""
NEAR = 4.0
"""A round goes on from a sparse fit whose error costs at most so many terms more than the dense."""
UNNOTICED, OTHER_COORDINATES = 1e-6, 0.02
"""Coordinates are one of several if a bend of OTHER_COORDINATES, which shows in a plot, costs under
one term, or misses under UNNOTICED more of the derivatives, which no forecast shows."""


def sparse_fits(attempts: list[JointFit], cost: Cost, rng: np.random.Generator) -> list[JointFit]:
    """All the sparse fits that were made from these dense ones, the best first."""
    fits = _thresholded(attempts[0], cost)
    ordered = sorted(attempts, key=lambda f: cost.without_terms(f) + LATER * f.library.periodic)
    for dense in ordered[:MOST_ATTEMPTS]:
        hope = cost.without_terms(dense) + FEWEST_TERMS * dense.dimension + 1
        promising = dense.residual - dense.noise < PROMISING
        if promising and (dense is ordered[0] or hope < cost(fits[0])):
            most = min(FITS_AN_ATTEMPT, MOST_FITS - len(fits))
            fits = sorted(fits + _descent(dense, cost, most, rng), key=cost)
    return fits


def ambiguity(fits: list[JointFit], cost: Cost) -> list[str]:
    """A sentence if the coordinates of the first of these fits are only one of several."""
    best = fits[0]
    # A linear law is given by its eigenvalues, which are the same in all coordinates.
    if not (0 < best.residual < PROMISING and best.mask[best.is_nonlinear].any()):
        return []
    rivals = [best.bend_from(fit) for fit in fits[1:] if cost(fit) < cost(best) + 1]
    bend = max(best.softest_bend(max(cost.allowance(best, 1), UNNOTICED)), *rivals, 0)
    if bend < OTHER_COORDINATES:
        return []
    return [
        f"The latent coordinates are only one of several: bent by {min(bend, 1):.0%}, they obey "
        "equations that are as sparse and fit as well. Rely on what no change of coordinates "
        "alters, such as periods and exponents, rather than on single terms."
    ]


def is_linear_law(fit: JointFit) -> bool:
    """Whether the library is linear, and fits so well that the encoder should bend no further."""
    return not fit.is_nonlinear.any() and fit.residual < NEARLY_LINEAR


def _fitted(form: Form, dense: JointFit, goal: float) -> JointFit:
    """The encoder fitted to the form's terms; for a linear law, only its affine change."""
    features = dense.features
    if not is_linear_law(dense):
        return JointFit.of(features, dense.library, form.encoder, form.mask).refined(goal=goal)
    encoder = features.whitened(dense.encoder) @ (dense.anchor.T @ form.encoder)
    encoder[-1] = form.encoder[-1]
    return JointFit.of(features, dense.library, encoder, form.mask)


def _thresholded(fit: JointFit, cost: Cost) -> list[JointFit]:
    """The best choice of terms in the fit's own coordinates."""
    masks = [fit.mask, *sparse_path(fit.theta, fit.targets, ("stlsq", "frols"))]
    fits = (replace(fit, mask=mask) for mask in masks if mask.any())
    return [min(fits, key=lambda f: cost.of_terms(f, f.mask) + cost.of_error(f))]


def _descent(dense: JointFit, cost: Cost, most: int, rng: np.random.Generator) -> list[JointFit]:
    """Rounds of guessing sparser forms, and fitting the encoder to the likeliest of them."""
    base, best, lowest = dense, dense, cost(dense)
    fits: list[JointFit] = []
    tried: set[bytes] = set()
    error, floor = cost.error(dense), cost.without_terms(dense)

    def expected(form: Form) -> float:
        # Half the price, and nothing for small rises, since the guesses are pessimistic.
        rise = TERMS_A_DECADE / 2 * np.log10(3 + form.excess / error)
        return cost.of_terms(dense, form.mask) + float(rise) + form.strain

    idle = 0
    while len(fits) < most:
        count, previous = len(fits), best
        for form in sorted(sparser_forms(base, error, rng), key=expected):
            room = lowest - floor - cost.of_terms(dense, form.mask)
            key = form.mask.numpy().tobytes()
            if room < 0.5 or form.excess > UNLIKELY * error or key in tried or not form.mask.any():
                continue
            if base is best is not dense and form.mask.sum() == best.terms:
                continue
            tried.add(key)
            goal = dense.residual + cost.allowance(dense, min(room, 2 * NEAR))
            fits.append(_fitted(form, dense, goal))
            if (price := cost(fits[-1])) < lowest:
                best, lowest = fits[-1], price
                if cost.without_terms(best) < floor + NEAR:
                    base = best
            if len(fits) == count + FORMS_A_ROUND:
                break
        idle = idle + 1 if best is previous else 0
        if len(fits) == count or idle == 2:
            break
        if base is best is not previous:
            tried.clear()
    return fits
