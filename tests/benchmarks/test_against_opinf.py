"""Kuramoto-Sivashinsky beside opinf: at L = 22, and across lengths."""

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
AFFINE_RIDGES = (1.0, 2.0, 3.0, 5.0)
"""The same across lengths, where its laws blow up under the weaker ridges."""


def opinf_forecast(rival, basis, starts, steps):
    times, accuracy = DT * np.arange(steps + 1), {"rtol": 1e-8, "atol": 1e-10}
    with np.errstate(all="ignore"):
        paths = [rival.predict(z, times, **accuracy) for z in basis.compress(starts.T).T]
    # A path that blows up ends early, and so counts with its last state.
    return np.array([basis.decompress(path[:, -1:]).T for path in paths])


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

    models = [SimpleNamespace(forecast=partial(opinf_forecast, rival, basis)) for rival in rivals]
    own, *others = (field_sets.tracking_error(m, test, 80) for m in (model, *models))
    other = np.nanmin(others)
    print(
        f"\ne(20): pde {own:.1e} in {own_seconds:.1f} s, opinf {other:.1e} in {rival_seconds:.1f} s"
    )
    assert own <= min(1e-4, other)
    assert other < 1e-2


@pytest.mark.filterwarnings("ignore::symred.ModelWarning")
def test_a_parametric_law_beside_affine_operator_inference(field_sets):
    """opinf is told the true powers of the length in each operator, and symred is not."""
    opinf = pytest.importorskip("opinf")

    def runs(length, count):
        system = symred.system("kuramoto-sivashinsky", length=length)
        starts = system.starts(count, np.random.default_rng(round(10 * length))).double().numpy()
        return system.simulate(starts, 1399, DT)[:, 400:]

    lengths, between = [21.0, 22.0, 23.0, 24.0], [21.5, 22.5, 23.5]
    data, tests = [runs(length, 20) for length in lengths], [runs(n, 1)[0] for n in between]
    model = symred.fit(
        np.concatenate(data),
        DT,
        ["time", "x"],
        parameters={"L": np.repeat(lengths, 20)},
        reducer={"name": "pod", "dimension": 24},
        dynamics="quadratic",
    )

    basis = opinf.basis.PODBasis(num_vectors=24).fit(np.concatenate(data).reshape(-1, 64).T)
    latents = [[basis.compress(run.T) for run in own] for own in data]
    rates = [np.hstack([opinf.ddt.ddt_uniform(z, DT, order=6) for z in own]) for own in latents]

    def rival(ridge):
        operators = [
            opinf.operators.AffineLinearOperator(lambda n: (22 / n) ** np.array([2, 4]), 2),
            opinf.operators.AffineQuadraticOperator(lambda n: np.array([22 / n]), 1),
        ]
        law = opinf.models.ParametricContinuousModel(operators, opinf.lstsq.L2Solver(ridge))
        law.fit(lengths, list(map(np.hstack, latents)), rates)
        return lambda length: partial(opinf_forecast, law.evaluate(length), basis)

    def mean_error(forecast_at):
        models = (SimpleNamespace(forecast=forecast_at(length)) for length in between)
        return np.mean([*map(partial(field_sets.tracking_error, steps=80), models, tests)])

    own = mean_error(lambda length: partial(model.forecast, parameters={"L": length}))
    other = np.nanmin(others := [mean_error(rival(ridge)) for ridge in AFFINE_RIDGES])
    print(f"\ne(20) between the lengths: quadratic {own:.1e}, opinf {other:.1e} of {others}")
    assert own < 0.05
