"""Equations with parameters and inputs, their branches, and pysindy and opinf on the same data."""

import numpy as np
import pysindy
import pytest
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from scipy.io import loadmat

import symred

pytestmark = pytest.mark.acceptance
THRESHOLDS = (0.01, 0.03, 0.1, 0.3)
"""pysindy gets the best of these on the test itself, and opinf the best of as many ridges."""


def miss(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true) if found.shape == true.shape else 9.0


def pysindy_runs(runs, controls, dt, degree, start, later):
    """Its number of terms and its forecast under the controls `later`, at each threshold."""
    times = dt * np.arange(len(later))
    for threshold in THRESHOLDS:
        rival = pysindy.SINDy(
            pysindy.STLSQ(threshold),
            pysindy.PolynomialLibrary(degree),
            pysindy.SmoothedFiniteDifference(),
        ).fit(runs, t=dt, u=controls)
        powers, weights, u = (
            rival.feature_library.powers_,
            rival.coefficients(),
            CubicSpline(times, later),
        )

        def rates(t, x, powers=powers, weights=weights, u=u):
            return weights @ (np.append(x, u(t)) ** powers).prod(1)

        path = solve_ivp(rates, times[[0, -1]], start, t_eval=times, rtol=1e-7, atol=1e-10).y.T
        yield np.count_nonzero(weights), path


@pytest.mark.parametrize("seed", range(3))
def test_lorenz_from_six_short_runs(driven, seed):
    model = symred.fit(
        driven.noisy_lorenz(seed), 0.01, fields=list("xyz"), parameters={"rho": driven.RHOS}
    )
    equations = model.dynamics.equations
    assert (equations.terms, [t for t in equations.term_names if "rho" in t]) == (7, ["rho*x"])
    found = {b.kind: b.value for b in symred.find_branches(model, "rho", most=3).bifurcations}
    print(found)
    assert found["pitchfork"] == pytest.approx(1, abs=0.05)
    assert found["hopf"] == pytest.approx(470 / 19, rel=0.01)


def test_lorenz_at_an_unseen_value_beside_pysindy_and_opinf(driven):
    opinf = pytest.importorskip("opinf")
    runs, true = driven.noisy_lorenz(0), driven.lorenz(24.0, [1.0, 2.0, 20.0], 200)
    model = symred.fit(runs, 0.01, parameters={"rho": driven.RHOS})
    ours = miss(model.forecast(true[0], 199, parameters={"rho": 24.0}), true)
    controls = [np.full(500, rho) for rho in driven.RHOS]
    tried = pysindy_runs(runs, controls, 0.01, 2, true[0], np.full(200, 24.0))
    sparse = min((miss(path, true), terms) for terms, path in tried)

    def inferred(ridge):
        terms = [opinf.operators.AffineLinearOperator(lambda p: [1, p[0]], nterms=2)]
        terms.append(opinf.operators.QuadraticOperator())
        rival = opinf.models.ParametricContinuousModel(terms, opinf.lstsq.L2Solver(ridge))
        states, rates = zip(*(opinf.ddt.ord6(run.T, 0.01) for run in runs), strict=True)
        rival.fit([np.array([rho]) for rho in driven.RHOS], states, rates)
        return miss(
            rival.predict(np.array([24.0]), true[0], 0.01 * np.arange(200), rtol=1e-7).T, true
        )

    dense = min(map(inferred, (1e-3, 0.1, 1.0, 10.0)))
    print("Lorenz: symred", ours, "pysindy", sparse, "opinf", dense)
    assert ours < min(sparse[0], dense)


def test_duffing_under_another_force_beside_pysindy(driven):
    (states, force), (true, other) = (
        driven.duffing(driven.three_tones, 2000),
        driven.duffing(driven.two_tones, 1000),
    )
    states = states + 0.01 * states.std() * np.random.default_rng(0).standard_normal(states.shape)
    model = symred.fit(states, 0.05, inputs={"u": force})
    ours = miss(model.forecast(true[0], 999, inputs={"u": other}), true)
    tried = pysindy_runs(states, force, 0.05, 3, true[0], other)
    sparse = min((miss(path, true), terms) for terms, path in tried)
    print("Duffing: symred", ours, "pysindy", sparse)
    assert model.dynamics.equations.terms == 5
    assert ours < min(0.01, sparse[0])


@pytest.mark.shared
def test_the_silverbox_runs_free_within_half_a_millivolt(shared):
    held = loadmat(shared / "data" / "silverbox.mat")
    (u, later), (y, true) = (
        (held[n][0, 40650:127400], held[n][0, 100:40575]) for n in ("V1", "V2")
    )
    model = symred.fit(y, 1 / 610.35, fields=["y"], inputs={"u": u})
    start = model.estimate(true[:50], inputs={"u": later[:50]})[-1]
    run = model.forecast(start, len(true) - 50, inputs={"u": later[49:]})[1:, 0, 0]
    millivolts = 1000 * np.sqrt(np.mean((run - true[50:]) ** 2))
    print("Silverbox:", millivolts, "mV", model.equations())
    assert "y^3" in model.dynamics.equations.term_names
    assert millivolts <= 0.5


def test_the_quiescent_orbit_of_kolmogorov_flow_folds_in_the_model(full_run):
    folder = full_run("kolmogorov-reynolds")[1]["folder"]
    found = symred.find_branches(folder, along="reynolds").bifurcations
    assert any(b.kind == "fold" and abs(b.value - 14.352) < 0.05 for b in found)
    assert "Bifurcation diagram" in (folder / "report.html").read_text(encoding="utf-8")
