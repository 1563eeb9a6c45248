import json

import numpy as np
import pytest
import sympy
import torch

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
    given = {"data.exact_derivatives": exact, "reducer.dimension": None if exact else 3}
    model = fit(LORENZ | given, "lorenz")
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


@pytest.mark.parametrize(
    ("preset", "small", "terms", "signs"),
    [("lorenz", LORENZ, 7, [-1, -1, 1]), ("pendulum", PENDULUM, 1, [-1])],
)
def test_the_equivariant_chart_gives_a_linear_action(fit, tmp_path, preset, small, terms, signs):
    fit(small | {"chart": "equivariant", "reducer.refinement.steps": 20}, preset).save(
        tmp_path / "m"
    )
    model = symred.load(tmp_path / "m")
    flip = model.reducer.symmetry.latents[1]
    assert sorted(flip.diagonal().tolist()) == signs
    assert model.dynamics.equations.terms == terms
    assert not model.reducer.equations.doubts or preset == "pendulum"

    group, latents = model.chart.symmetry.finite, torch.linspace(-1, 1.5, 12)
    latents = latents.view(-1, model.layout.order * model.dimension)
    starts = model.basis.expand(model.reducer.decode_state(latents, model.layout.order))
    starts = model.normalisation.undo(starts + 0.01 * starts.roll(1, -1))
    forecast = torch.from_numpy(model.forecast(starts, 10)[:, -1])
    moved = torch.from_numpy(model.forecast(group.act(1, starts), 10)[:, -1])
    assert (moved - group.act(1, forecast)).norm() < 1e-4 * forecast.norm()
