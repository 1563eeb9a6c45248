"""Operator inference: a quadratic ODE or map in POD coordinates."""

from functools import partial

import numpy as np
import opinf

from .entries import Entry, integrated, iterated, timed

RANKS = (16, 24, 32, 48)
FIELD_RIDGES, RIDGES = np.geomspace(1e-6, 10, 8), np.geomspace(1e-6, 10, 22)
"""As shares of the mean squared norm of a state, which is the size of the quadratic terms."""


def entries(case):
    size, squared_norm = case.rows.shape[1], (case.rows**2).sum(1).mean()
    solver = {"svdsolver": "randomized", "max_vectors": max(RANKS)} if size > 256 else {}
    for rank in sorted({min(rank, size) for rank in RANKS}):
        basis, before = timed(opinf.basis.PODBasis(num_vectors=rank, **solver).fit, case.rows.T)
        for kind, fit, follow in (("ODE", _ode, _flow), ("map", _map, _iterates)):
            model, seconds = timed(fit, case, basis)
            # A fit takes as long with any ridge.
            for ridge in FIELD_RIDGES if case.periodic else RIDGES:
                model.solver.regularizer = ridge * squared_norm
                model.refit()
                forecast = partial(_forecast, basis, partial(follow, case, model))
                yield Entry(
                    f"quadratic {kind}", f"ridge {ridge:.2g}", rank, before + seconds, forecast
                )


def _ode(case, basis):
    latents = basis.compress(case.rows.T)
    model = opinf.models.ContinuousModel("cAH", solver=opinf.lstsq.L2Solver(RIDGES[0]))
    return model.fit(latents, opinf.ddt.ddt_uniform(latents, case.dt, order=6))


def _map(case, basis):
    model = opinf.models.DiscreteModel("cAH", solver=opinf.lstsq.L2Solver(RIDGES[0]))
    return model.fit(basis.compress(case.rows.T))


def _forecast(basis, follow, pasts):
    return basis.decompress(follow(basis.compress(pasts[:, -1].reshape(len(pasts), -1).T))).T


def _flow(case, model, columns):
    return integrated(lambda rows: _law(model, rows.T).T, columns.T, case.lead * case.dt).T


def _iterates(case, model, columns):
    return iterated(partial(_law, model), columns, case.lead)


def _law(model, columns):
    """`model.rhs`, for many states at once."""
    return sum(operator.apply(columns) for operator in model.operators)
