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


@pytest.mark.parametrize(
    ("preset", "small", "encoder", "terms"),
    [
        ("lorenz-paper", {"system.points": 12}, [64, 32, 3], 20),
        ("pendulum-paper", {"system.pixels": 15}, [128, 64, 32, 1], 12),
        ("reaction-diffusion-paper", {"system.grid": 12, "data.test_transient": 9.0}, [256, 2], 12),
    ],
)
def test_the_paper_presets_threshold_from_ones(fit, preset, small, encoder, terms):
    brief = small | {
        "data.snapshots": 100,
        "reducer.training.epochs": 4,
        "reducer.refinement.epochs": 2,
    }
    reducer = fit(brief, preset).reducer
    assert [len(bias) for bias in reducer.encoder.biases] == encoder
    np.testing.assert_allclose(
        reducer.equations.coefficients, np.ones((terms, encoder[-1])), atol=0.01
    )
    cut = fit(brief | {"reducer.threshold": 1.0, "reducer.threshold_epochs": 4}, preset).reducer
    assert cut.equations.terms < reducer.equations.terms


def test_the_published_loss_finds_a_planted_oscillator(planted):
    from symred_plugins.sindy.autoencoder import SindyAe

    time, radii = np.arange(80) * 0.1, np.linspace(0.3, 1, 10)[:, None, None]
    runs = radii * np.stack([np.cos(2 * time), np.sin(2 * time), np.cos(2 * time + 1)], -1)
    training = {"steps": 600, "batch": 200, "rate": 0.03, "optimizer": "soap"}
    settings = SindyAe.Settings.parse(
        {
            "search": False,
            "dimension": 2,
            "encoder": [8],
            "decoder": [8],
            "libraries": [{"degree": 1}],
        }
        | {"weights": {"latent_rate": 0.01, "sparsity": 1e-3}, "threshold_epochs": 100}
        | {"training": training, "refinement": training | {"steps": 200}}
    )
    xi = SindyAe.fit(settings, planted(runs), symred.Job()).equations.coefficients
    np.testing.assert_allclose(abs(np.linalg.eigvals(xi[1:]).imag), 2, rtol=0.02)
