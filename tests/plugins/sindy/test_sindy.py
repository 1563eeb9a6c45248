import json

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

import symred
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
