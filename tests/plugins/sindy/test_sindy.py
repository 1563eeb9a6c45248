import json

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import symred
from symred.interfaces import Conditions
from symred_plugins.reducers.none import NoReducer
from symred_plugins.sindy.dynamics import Sindy


def van_der_pol():
    def field(_, s):
        return [s[1], (1 - s[0] ** 2) * s[1] - s[0]]

    starts, times = np.random.default_rng(0).uniform(-3, 3, (10, 2)), np.arange(200) * 0.05
    return np.stack(
        [solve_ivp(field, (0, 10), s, t_eval=times, rtol=1e-9, atol=1e-9).y.T for s in starts]
    )


def fitted(charted, **settings):
    reducer = NoReducer(dimension=2, labels=["x", "v"])
    return Sindy.fit(
        Sindy.Settings(**settings), symred.LatentData(charted, reducer, None), symred.Job()
    )


def coefficients(sindy):
    return [
        {str(term): float(c) for term, c in e.rhs.as_coefficients_dict().items()}
        for e in sindy.equations.symbolic()
    ]


@pytest.mark.parametrize("optimizer", ["stlsq", "frols", "sr3", "ssr"])
def test_each_optimizer_finds_van_der_pol_from_snapshots_alone(planted, optimizer):
    found = coefficients(
        fitted(planted(van_der_pol(), 0.05), optimizers=[optimizer], libraries=[{"degree": 3}])
    )
    assert found[0] == pytest.approx({"v(t)": 1}, rel=2e-3)
    assert found[1] == pytest.approx({"x(t)": -1, "v(t)": 1, "v(t)*x(t)**2": -1}, rel=2e-3)


def test_a_small_variable_keeps_its_terms_under_noise(planted):
    runs = van_der_pol() + np.random.default_rng(1).normal(0, 0.01, (10, 200, 2))
    found = coefficients(fitted(planted(runs * [1e-5, 1e3], 0.05)))
    assert found[0] == pytest.approx({"v(t)": 1e-8}, rel=0.02)
    assert found[1] == pytest.approx({"x(t)": -1e8, "v(t)": 1, "v(t)*x(t)**2": -1e10}, rel=0.02)


def test_a_phase_gets_its_own_equation(planted):
    runs = van_der_pol()
    charted = planted(runs, 0.05).replace(
        phases=torch.from_numpy(3 * runs[..., :1]).flatten(0, 1),
        phase_action=torch.ones(1, 1, 1).double(),
    )
    sindy = fitted(charted)
    assert coefficients(sindy)[2] == pytest.approx({"v(t)": 3}, rel=2e-3)
    later, drift = sindy.step(torch.from_numpy(runs[:, 7]))
    np.testing.assert_allclose(later, runs[:, 8], atol=1e-3)
    np.testing.assert_allclose(drift, 3 * (runs[:, 8, :1] - runs[:, 7, :1]), atol=1e-3)


def test_the_summary_says_when_no_sparse_model_fits(command, small, tmp_path):
    swaps = ["--set", "reducer=pod", "--set", "reducer.dimension=3", "--set", "dynamics=sindy"]
    status, printed = command("run", small, "--out", tmp_path, *swaps)
    assert status == 0
    assert "No sparse model fits" in printed
    assert "z1' =" not in printed
    assert not json.loads((tmp_path / "metrics.json").read_text())["equations"]["trusted"]


def test_backward_elimination_goes_all_the_way_down(lorenz):
    only = {"name": "sindy", "optimizers": ["ssr"], "libraries": [{"degree": 4}]}
    assert symred.fit(lorenz, 0.01, dynamics=only).dynamics.equations.terms == 7


def test_the_settings_hold_over_a_reducers_equations(planted):
    charted = planted(van_der_pol(), 0.05)
    given = fitted(charted).equations.replace(doubts=["The coordinates are one of several."])
    data = symred.LatentData(
        charted, NoReducer(dimension=2, labels=["x", "v"], equations=given), None
    )
    kept, linear = (
        Sindy.fit(Sindy.Settings(**settings), data, symred.Job()).equations
        for settings in ({}, {"libraries": [{"degree": 1}]})
    )
    assert kept.term_names == given.term_names
    assert kept.doubts == given.doubts
    assert set(linear.term_names) <= {"1", "x", "v"}


def test_many_runs_of_three_samples_suffice(planted):
    runs = van_der_pol()[:, :198].reshape(-1, 3, 2)[::4]
    assert coefficients(fitted(planted(runs, 0.05)))[1] == pytest.approx(
        {"x(t)": -1, "v(t)": 1, "v(t)*x(t)**2": -1}, rel=1e-3
    )


def test_a_loose_solver_adds_no_terms(planted):
    def field(_, s):
        return [s[1], (1 - s[0] ** 2) * s[1] - s[0]]

    run = solve_ivp(field, (0, 40), [0.1, 0], t_eval=np.arange(800) * 0.05).y.T
    assert fitted(planted(run[None], 0.05)).equations.terms == 4


def test_pure_noise_is_not_identified(planted):
    equations = fitted(planted(np.random.default_rng(0).normal(size=(1, 300, 2)))).equations
    assert not (equations.terms or equations.identified or equations.trusted)


def test_a_part_of_a_step_can_be_differentiated(planted):
    runs = (np.sqrt(4 - 0.1 * np.arange(30)) - 0.5)[None, :, None] * [1, 0] + [0, 1]
    sindy, start = fitted(planted(runs)), torch.tensor([[1.5, 1.0]], dtype=torch.float64)
    half = Conditions(0.05, 0.5)
    slopes = torch.func.jacrev(lambda z: sindy.advance(z, half)[0][0, 0])(start)
    assert float(sindy.advance(start, half)[0][0, 0]) == pytest.approx(3.95**0.5 - 0.5, rel=1e-5)
    assert float(slopes[0, 0]) == pytest.approx(2 / 3.95**0.5, rel=1e-4)
