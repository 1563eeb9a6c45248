"""The chosen law as stored equations, with all that the evidence says about them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from symred.numerics.compiled import Array
from symred.numerics.equations import Equations
from symred_plugins.sindy.choice.evidence import HIDDEN, PINNED, Evidence
from symred_plugins.sindy.laws.law import Atom, Law
from symred_plugins.sindy.laws.translation import equations_of
from symred_plugins.sindy.likelihood.increments import Increments

PRINTED_WITHIN = 1e-3
"""Rounding the printed numbers may change a rate by this share of its size."""
MOSTLY_SIGNAL = 0.7
"""Paths that miss by more of the spread than this explain too little to be worth reading."""
MOST_SUMS = 20_000


def described(evidence: Evidence, names: Sequence[str], phases: Law, count: int) -> Equations:
    """The equations of the latents, and then those of `count` phases."""
    law, record = evidence.fitted.best.law, evidence.search.likelihood.record
    whole = replace(law, known=law.known + phases.known)
    equations = equations_of(whole, record, names, evidence.errors, count)

    def located(atom: Atom) -> list[tuple[int, str]]:
        """The equation and the name of each of the atom's terms."""
        alone = equations_of(Law((atom,), np.ones(1)), record, names)
        return [(j, alone.term_names[i]) for i, j in alone.coefficients.nonzero().tolist()]

    inclusion: list[dict[str, float]] = [{} for _ in names]
    for atom in law.atoms:
        for equation, term in located(atom):
            inclusion[equation][term] = evidence.inclusion(atom)
    vague = [f"{term} in {equations.sides[j]}" for a in evidence.vague for j, term in located(a)]
    return equations.replace(
        doubts=_doubts(evidence, vague),
        rivals=[equations_of(rival, record, names) for rival in evidence.rivals],
        inclusion=inclusion,
        conserved=_conserved(equations, record.constant[: record.size]),
        digits=_digits(evidence),
        residual=_residual(evidence),
        only_noise=evidence.only_noise and evidence.miss < MOSTLY_SIGNAL,
        path=evidence.sparser,
        turns=torch.from_numpy(record.turns[: record.size]) if record.turns.any() else None,
        lows=torch.from_numpy(record.lows[: record.size]) if record.turns.any() else None,
    )


def _doubts(evidence: Evidence, vague: Sequence[str]) -> list[str]:
    listed = ", ".join(vague[:4]) + " and others" * (len(vague) > 4)
    doubts = {
        f"Their paths miss the samples by {100 * evidence.miss:.2g}% of the spread, and by more "
        "than noise explains.": not evidence.only_noise,
        "They explain little of the variation in the samples.": evidence.miss > MOSTLY_SIGNAL,
        f"The data does not pin down {listed} to within {PINNED:.0%}.": bool(vague),
        "The data does not excite every term: laws that differ near the data, but not on it, "
        "cannot be told apart. Trajectories from other starts would help.": evidence.hidden
        > HIDDEN,
        "Another law of like size fits as well.": bool(evidence.rivals),
    }
    return [sentence for sentence, applies in doubts.items() if applies]


def _residual(evidence: Evidence) -> float:
    """The share of the derivatives' mean square that the law misses, in the weak form."""
    fit, dictionary = evidence.fitted.best, evidence.search.dictionary
    record = dictionary.record
    windows = Increments.of(record, 1 if record.discrete else max(3, record.time_scale), 4)
    found = windows.integrals @ fit.program.field(fit.parameters, windows.states).T
    shares = np.square(found - windows.targets.T).sum(0) / (
        np.square(windows.targets).sum(1) + 1e-300
    )
    return float(np.minimum(shares, 1)[dictionary.unknown].sum() / max(1, len(dictionary.unknown)))


def _digits(evidence: Evidence) -> int:
    """The fewest, from four on, with which the printed law has the rates of the fitted one."""
    fit = evidence.fitted.best
    states = evidence.search.likelihood.record.guess.T.copy()
    rates = fit.program.field(fit.parameters, states)
    for digits in range(4, 15):
        rounded = np.array([float(f"{value:.{digits}g}") for value in fit.parameters])
        misses = np.linalg.norm(fit.program.field(rounded, states) - rates, axis=1)
        if (misses <= PRINTED_WITHIN * np.linalg.norm(rates, axis=1)).all():
            break
    return digits


def _conserved(equations: Equations, constant: Array) -> list[list[int]]:
    """Independent sums of the variables, with small whole weights, whose rates cancel within three
    standard errors in every term."""
    count = len(equations.names)
    largest = min(4, int((MOST_SUMS ** (1 / count) - 1) / 2))
    if equations.order > 1 or equations.discrete or not largest or equations.errors is None:
        return []
    values, errors = (
        part[:, :count].numpy() for part in (equations.coefficients, equations.errors)
    )
    sums = np.array([*itertools.product(range(largest, -largest - 1, -1), repeat=count)])
    sums = sums[: len(sums) // 2]
    sums = sums[((sums != 0).sum(1) > 1) & ~sums[:, constant | ~values.any(0)].any(1)]
    sizes = abs(sums) @ abs(values.T)
    allowed = np.minimum(3 * np.sqrt(sums**2 @ errors.T**2), PINNED * sizes)
    found: list[list[int]] = []
    for weights in sorted(sums[(abs(sums @ values.T) <= allowed).all(1)].tolist(), key=_length):
        if np.linalg.matrix_rank([*found, weights]) > len(found):
            found.append(weights)
    return found


def _length(weights: Sequence[int]) -> float:
    return math.hypot(*weights)
