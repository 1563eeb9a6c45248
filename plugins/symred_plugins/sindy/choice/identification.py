"""From a record to its best law: proposals, then paths over ever longer stretches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from symred_plugins.sindy.choice.evidence import SOLVER_ERROR
from symred_plugins.sindy.choice.improvement import Improvement
from symred_plugins.sindy.choice.proposals import FEW_SAMPLES, propose
from symred_plugins.sindy.laws.dictionary import PLAIN_DEGREE, Dictionary, Shelf
from symred_plugins.sindy.laws.law import Law
from symred_plugins.sindy.likelihood.calibration import MATTERS, USELESS
from symred_plugins.sindy.likelihood.increments import NODES, Increments
from symred_plugins.sindy.likelihood.paths import Paths
from symred_plugins.sindy.measurements.record import Record
from symred_plugins.sindy.regression import Optimizer

CLEAN = 1e-3
"""Noise below this share of the range leaves the weak form precise enough to choose functions."""
VISIBLE = 3e-4
"""The share of the range by which a term must move the paths, if the law is inexact anyway. Below
it lie the small faults of any instrument."""
WORTH_TERMS = 0.75
"""A law of many terms is harder to read and more apt to diverge, so it must miss this much less."""
FREE_RUN = 50
"""In time scales. Even a lightly damped oscillator forgets its start in some eight cycles."""
FEW_VARIABLES = 6
"""Functions other than powers are a last resort only up to this many: more are modal amplitudes."""
CHEAP, COSTLY = 6e8, 2e10
"""Multiplications that one linearisation may take: in any case, and if the law is in doubt."""


def proposals(dictionary: Dictionary, optimizers: Sequence[Optimizer]) -> list[Law]:
    """The laws that the weak form gives, on short windows.

    Under noise it also takes long ones, and very short ones without smoothing for fast motion.
    """
    record = dictionary.record
    if record.discrete:
        return [propose(Increments.of(record, 1), dictionary, optimizers, widely=True)]
    clean, scale = _is_clean(record), record.time_scale
    narrow = Increments.of(record, max(3, scale // (4 if clean else 2)), NODES if clean else 4)
    found = [propose(narrow, dictionary, optimizers, widely=clean)]
    if not clean:
        wide = Increments.of(record, max(5, 2 * scale), 4)
        raw = Increments.of(replace(record, guess=record.filled), 3, 6 if record.even else 2)
        simple = [t for t in dictionary.libraries if t.degree < PLAIN_DEGREE and not t.functions]
        simpler = replace(dictionary, libraries=simple or dictionary.libraries, whole=None)
        found += [
            propose(wide, dictionary, (), widely=False),
            propose(raw, simpler, (), widely=False),
        ]
    return found


def identify(dictionary: Dictionary, laws: Sequence[Law]) -> Improvement[Paths]:
    """The best law by its paths, from the best proposal or, if that is cheap, from each."""
    searches = started(dictionary, laws)
    best = _followed(searches[0])
    for search in searches[1:] if _is_small(dictionary) else ():
        if _is_exact(best, 0):
            break
        other = _followed(search)
        if other.explains and not best.explains:
            best = other
        elif best.attempt(other.best.law):
            best.calibrate()
            if not best.likelihood.approximating:
                _widen(best)
    if best.explains and not best.settled:  # Its rivals have not been tried yet.
        _widen(best)
    return _running_freely(_simplified(best))


def _followed(search: Improvement[Paths]) -> Improvement[Paths]:
    """The best law on ever longer stretches, which show ever smaller terms.

    They are lengthened once in any case, to three time scales, and from there on for as long as
    the law misses little more than before.
    """
    dictionary, first, widened = search.dictionary, True, False
    search.calibrate()
    search.improve(dictionary.plain, rounds=3)
    while (first or not _is_exact(search)) and (found := search.likelihood.lengthened(search.best)):
        longer = Improvement(found[0], dictionary, found[1])
        longer.calibrate()
        longer.improve(dictionary.plain, rounds=4)
        widened = not longer.explains and not _rescued(longer, first)
        slight = _miss(longer) < MATTERS and _is_small(dictionary)
        if widened and not slight and _miss(longer) * WORTH_TERMS > _miss(search):
            return longer if first else search
        search, first = longer, False
    if first and not search.explains:
        widened = not _rescued(search, first)
    if not (widened or search.likelihood.approximating):
        _widen(search)
    return search


def _running_freely(search: Improvement[Paths]) -> Improvement[Paths]:
    """An inexact law with inputs, improved on stretches long enough to forget their starts.

    Inputs hold such a system on its course, so what counts is the error of a long, free run.
    """
    dictionary, record = search.dictionary, search.dictionary.record
    while record.space.inputs and not search.explains:
        enough = search.likelihood.length >= FREE_RUN * record.time_scale
        if enough or not (found := search.likelihood.lengthened(search.best)):
            break
        search = Improvement(found[0], dictionary, found[1])
        search.calibrate()
        search.improve(dictionary.plain, rounds=2)
    return search


def _rescued(search: Improvement[Paths], afresh: bool) -> bool:
    """Look harder for a law that leaves only noise: among all functions, and with many terms."""
    dictionary, record = search.dictionary, search.dictionary.record
    if search.likelihood.approximating:
        return False
    windows = Increments.of(record, 1 if record.discrete else max(3, record.time_scale), 4)
    if len(dictionary.widest) > len(dictionary.plain) and len(dictionary.unknown) <= FEW_VARIABLES:
        unsearched = afresh and not (record.discrete or _is_clean(record))
        if unsearched and search.attempt(propose(windows, dictionary, (), widely=True)):
            search.calibrate()
        _widen(search)
    if search.explains:
        return True

    dense = Improvement(replace(search.likelihood, approximating=True), dictionary, search.best)
    dense.calibrate()
    patience = dense.likelihood.misfit.patience / len(dictionary.unknown or [0])
    windows = replace(
        windows, misfit=replace(windows.misfit, patience=max(patience, windows.misfit.patience))
    )
    if dense.attempt(propose(windows, dictionary, (), widely=False)):
        dense.calibrate()
    dense.improve(dictionary.plain, rounds=2)
    needed = WORTH_TERMS if _miss(search) < USELESS else 1
    if dense.explains or _miss(dense) < needed * _miss(search):
        search.likelihood, search.best, search.tried = dense.likelihood, dense.best, dense.tried
    if search.explains:
        search.likelihood = replace(search.likelihood, approximating=False)
        search.calibrate()
        _widen(search)
    return search.explains


def _is_small(dictionary: Dictionary) -> bool:
    return len(dictionary.record) < FEW_SAMPLES and len(dictionary.unknown) <= FEW_VARIABLES


def _miss(search: Improvement[Paths]) -> float:
    return search.likelihood.miss(search.best)


def _is_clean(record: Record) -> bool:
    noise = np.sqrt(record.noise.variances(record.guess + record.centre).mean(0))
    return bool(np.median((noise / record.ranges)[: record.size]) < CLEAN)


def started(dictionary: Dictionary, laws: Sequence[Law]) -> list[Improvement[Paths]]:
    """Each law fitted on the shortest stretches, the best first, without any that is worse than
    standing still."""
    paths, searches = Paths.of(dictionary.record), []
    for law in {law.form: law for law in reversed(laws)}.values():
        resolved, fit = paths.resolving(law)
        searches.append(Improvement(resolved, dictionary, resolved.refined(fit)))
    still = Improvement(paths, dictionary, paths.fit(dictionary.simplest))
    searches = [search for search in searches if search.best.chi2 <= still.best.chi2]
    return sorted(searches, key=lambda search: search.cost(search.best)) or [still]


def _simplified(search: Improvement[Paths]) -> Improvement[Paths]:
    """Where no law is exact, the best without terms that change the paths too little to see."""
    record = search.dictionary.record
    if (
        search.explains
        or search.likelihood.approximating
        or record.precision >= VISIBLE
        or not SOLVER_ERROR < _miss(search) < MATTERS
    ):
        return search
    rough = search.dictionary.on(replace(record, precision=VISIBLE))
    paths = replace(search.likelihood, record=rough.record)
    simpler = Improvement(paths, rough, search.best)
    simpler.calibrate()
    _widen(simpler)
    if simpler.best.law.form == search.best.law.form:
        return search
    found = Improvement(
        search.likelihood, search.dictionary, search.likelihood.fit(simpler.best.law, simpler.best)
    )
    found.calibrate()
    return found


def on_all(search: Improvement[Paths], record: Record) -> Improvement[Paths]:
    """The law that a part of the record gave, fitted to the whole in stretches about as long."""
    paths = replace(Paths.of(record), substeps=search.likelihood.substeps)
    paths, fit = paths.calibrated(paths.fit(search.best.law))
    fit = paths.refined(fit)
    while 2 * paths.length < search.likelihood.length and (longer := paths.lengthened(fit)):
        paths, fit = longer
    whole = Improvement(paths, search.dictionary, fit)
    whole.calibrate()
    return whole


def _is_exact(search: Improvement[Paths], fewest: int = FEW_SAMPLES) -> bool:
    """Whether many samples are fitted to their precision, so that no term is left to be found."""
    paths, record = search.likelihood, search.dictionary.record
    precise = paths.misfit.unit > record.measured.sum() / 100
    return bool(precise and len(record) > fewest and search.explains)


def _widen(search: Improvement[Paths]) -> None:
    """Search the other libraries too: all that are cheap, and more while the law is in doubt."""
    dictionary, atoms = search.dictionary, search.best.law.atoms
    complex_ = any(dictionary.complexity(atom) > PLAIN_DEGREE for atom in atoms)
    limit = COSTLY if complex_ or not search.explains else CHEAP

    def affordable(shelf: Shelf) -> bool:
        return shelf.plain or dictionary.record.values.size * shelf.columns**2 <= limit

    search.improve([*filter(affordable, dictionary.widest)], rounds=3)
