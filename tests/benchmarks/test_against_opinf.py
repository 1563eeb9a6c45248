"""Kuramoto-Sivashinsky at L = 22: an equation from a few snapshots, and opinf from many."""

import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import symred

pytestmark = pytest.mark.benchmark
DT = 0.25
RIDGES = (1e-3, 1e-2, 1e-1)
"""opinf gets the best of these, and only one of its fits is timed."""


def test_an_equation_forecasts_better_than_operator_inference(field_sets):
    opinf = pytest.importorskip("opinf")
    system = symred.system("kuramoto-sivashinsky")
    starts = system.starts(37, np.random.default_rng(0)).double().numpy()
    test, *runs = system.simulate(starts, 2399, DT)[:, 400:]
    arguments = {"axes": ["time", "x"], "periodic": {"x": 22.0}, "dynamics": "pde"}
    symred.fit(runs[0][:200], DT, **arguments)  # Imports, and compiled code from its cache.

    started = time.perf_counter()
    model = symred.fit(runs[0], DT, **arguments)
    own_seconds = time.perf_counter() - started

    started = time.perf_counter()
    basis = opinf.basis.PODBasis(num_vectors=24).fit(np.concatenate(runs).T)
    pairs = [opinf.ddt.ddt_uniform(basis.compress(run.T), DT, order=6) for run in runs]
    latents = np.hstack([basis.compress(run.T) for run in runs])
    rivals = [opinf.models.ContinuousModel("cAH", solver=opinf.lstsq.L2Solver(r)) for r in RIDGES]
    rivals[0].fit(latents, np.hstack(pairs))
    rival_seconds = time.perf_counter() - started
    for rival in rivals[1:]:
        rival.fit(latents, np.hstack(pairs))

    def forecast(rival, starts, steps):
        times, accuracy = DT * np.arange(steps + 1), {"rtol": 1e-8, "atol": 1e-10}
        with np.errstate(all="ignore"):
            paths = [rival.predict(z, times, **accuracy) for z in basis.compress(starts.T).T]
        # A path that blows up ends early, and so counts with its last state.
        return np.array([basis.decompress(path[:, -1:]).T for path in paths])

    models = [SimpleNamespace(forecast=partial(forecast, rival)) for rival in rivals]
    own, *others = (field_sets.tracking_error(m, test, 80) for m in (model, *models))
    other = np.nanmin(others)
    print(
        f"\ne(20): pde {own:.1e} in {own_seconds:.1f} s, opinf {other:.1e} in {rival_seconds:.1f} s"
    )
    assert own <= min(1e-4, other)
    assert other < 1e-2
