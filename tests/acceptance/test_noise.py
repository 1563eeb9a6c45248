"""Noisy snapshots without derivatives, at default settings. Each seed draws new data and noise."""

import numpy as np
import pytest
import sympy

import symred

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(
    ("preset", "noise", "within", "needed"),
    [
        ("lorenz", 0.05, 0.05, 9),
        ("lorenz", 0.01, 0.05, 9),
        ("lorenz", 0, 0.02, 10),
        ("lorenz", 0.1, 0.05, 9),
        ("pendulum", 0.05, 0.02, 10),
        ("reaction-diffusion", 0.05, 0.005, 8),
    ],
)
def test_the_right_form(fit, right_form, preset, noise, within, needed):
    # The decoder is trained after the equations are settled, so it is left out.
    noisy = {"data.noise": noise, "data.exact_derivatives": False, "reducer.refinement.steps": 0}
    models = [fit(noisy | {"seed": seed, "data.seed": seed}, preset) for seed in range(10)]
    right = [bool(right_form[preset](model, within=within)) for model in models]
    terms = [model.dynamics.equations.terms for model in models]
    print(f"\n{preset} at {noise:.0%}: {sum(right)} of 10 {right}; terms {terms}", flush=True)
    assert sum(right) >= needed


def test_kolmogorov_flow(full_run):
    noisy = {"data.noise": 0.05, "data.exact_derivatives": False, "evaluation.exponents": 0}
    figures = [
        (
            metrics["noise"],
            metrics["dimension_estimate"]["high"],
            metrics["tracking"]["aligned"]["20"],
            metrics["distributions"]["power input, dissipation"]["model"],
        )
        for _, metrics in (full_run("kolmogorov", seed, noisy) for seed in range(3))
    ]
    print(f"\nnoise found, dimension, e(20), (I, D) distance: {figures}")
    assert (np.median(figures, 0) <= [0.055, 12, 0.06, 0.08]).all()


@pytest.mark.shared
def test_the_measured_pendulums_angle_alone(shared):
    from scipy.io import loadmat

    angles = [cell[0] for cell in loadmat(shared / "data" / "pendulum.mat")["Y_id"].ravel()]
    (equation,) = symred.fit(angles, 0.001).equations()
    print(f"\n{equation}")
    assert float(equation.rhs.coeff(sympy.sin(equation.lhs.args[0]))) == pytest.approx(64, rel=0.03)
