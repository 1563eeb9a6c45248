"""PyDMD: DMD with and without delays, optimised DMD of a cycle, and the kernel method LANDO."""

from functools import partial
from itertools import product

import numpy as np
from pydmd import BOPDMD, DMD, LANDO
from pydmd.utils import pseudo_hankel_matrix
from pysindy import FiniteDifference

from .entries import Coordinates, Entry, integrated, timed

RANKS, DELAYS = (24, 96), (1, 4, 12)


def entries(case):
    for rank in sorted({min(rank, case.rows.shape[1]) for rank in RANKS}):
        coordinates, before = timed(Coordinates, case, rank)
        series = coordinates.train[case.settled :].T
        for delays, kept in product(DELAYS, (1 - 1e-4, 1 - 1e-10)):
            dmd, seconds = timed(_dmd, series, delays, kept)
            forecast = partial(_linear, coordinates, delays, dmd.modes, dmd.eigs**case.lead)
            method = "Hankel DMD" if delays > 1 else "DMD"
            yield Entry(method, f"{delays} delays", len(dmd.eigs), before + seconds, forecast)
        # Optimised DMD fits exponentials to the whole record, which suits no chaos.
        for delays, modes in ((1, 8), (4, 12), (12, 16)) if case.settled else ():
            dmd, seconds = timed(_optimised, series, delays, modes)
            forecast = partial(
                _linear, coordinates, delays, dmd.modes, np.exp(case.lead * dmd.eigs)
            )
            yield Entry("optimised DMD", f"{delays} delays", modes, before + seconds, forecast)
    # LANDO solves a system of the size of its dictionary for each snapshot, too dear for fields.
    for tolerance in () if case.periodic else (1e-4, 1e-8):
        lando, seconds = timed(_lando, case, tolerance)
        forecast = partial(_flow, case, lando)
        yield Entry("LANDO", f"tolerance {tolerance}", case.rows.shape[1], seconds, forecast)


def _dmd(series, delays, kept):
    return DMD(svd_rank=kept).fit(pseudo_hankel_matrix(series, delays))


def _optimised(series, delays, modes):
    stacked = pseudo_hankel_matrix(series, delays)
    return BOPDMD(modes, eig_constraints={"imag"}).fit(stacked, np.arange(stacked.shape[1]))


def _linear(coordinates, delays, modes, gains, pasts):
    stacked = coordinates.of(pasts[:, -delays:]).reshape(len(pasts), -1)
    later = (modes * gains) @ np.linalg.lstsq(modes, stacked.T)[0]
    return coordinates.states(later[-len(modes) // delays :].real.T)


def _lando(case, tolerance):
    np.random.seed(0)  # noqa: NPY002 - LANDO shuffles with the global generator.
    kernel = {"degree": 2, "coef0": 1.0, "gamma": 1.0}
    scales = 1 / np.abs(case.rows).max(0)
    lando = LANDO(kernel_metric="poly", kernel_params=kernel, x_rescale=scales, dict_tol=tolerance)
    return lando.fit(case.rows.T, FiniteDifference(order=8)(case.rows, case.dt).T)


def _flow(case, lando, pasts):
    return integrated(lambda rows: lando.f(rows.T).T, pasts[:, -1], case.lead * case.dt)
