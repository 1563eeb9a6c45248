import json

import numpy as np
import pytest
import sympy

import symred

LORENZ = {
    "system.points": 12,
    "data": {"snapshots": 4000, "length": 100, "test_trajectories": 3, "test_length": 60},
    "reducer.refinement.steps": 200,
}
PENDULUM = {
    "system": {"pixels": 25, "a": 2.0, "amplitude": 1e-3},
    "data": {"snapshots": 3000, "dt": 0.1, "length": 60, "test_trajectories": 2, "test_length": 30},
    "reducer.refinement.steps": 50,
}


@pytest.mark.parametrize("exact", [True, False])
def test_lorenz_is_found_with_seven_terms(fit, equilibrium_eigenvalues, exact):
    model = fit(LORENZ | {"data.exact_derivatives": exact, "reducer.dimension": None}, "lorenz")
    assert model.dynamics.equations.terms == 7
    expected = [-22.83, -13.85, -13.85, -2.667, *[0.094 - 10.19j] * 2, *[0.094 + 10.19j] * 2, 11.83]
    np.testing.assert_allclose(equilibrium_eigenvalues(model.equations()), expected, atol=0.03)


def test_the_report_gives_the_equations_in_true_coordinates(tmp_path):
    symred.run("lorenz", tmp_path, LORENZ)
    found = json.loads((tmp_path / "metrics.json").read_text())["equations"]
    assert found["true_coordinates"] == [
        "x' = -10.0*x + 10.0*y",
        "y' = -1.0*x*z + 28.0*x - 1.0*y",
        "z' = 1.0*x*y - 2.667*z",
    ]
    assert found["errors"]["test"]["latent_derivative"] < 1e-8
    assert found["errors"]["test"]["state"] < min(0.01, found["errors"]["out-of-range"]["state"])
    assert (tmp_path / "figures" / "equations.png").exists()


def test_the_pendulum_is_found_in_a_dim_video(fit):
    (equation,) = fit(PENDULUM, "pendulum").equations()
    z = sympy.Function("z1")(sympy.Symbol("t"))
    assert equation.lhs == z.diff(sympy.Symbol("t"), 2)
    assert float(equation.rhs / sympy.sin(z)) == pytest.approx(-2, rel=0.01)
