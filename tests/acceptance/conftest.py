import json
from functools import cache

import numpy as np
import pytest
import sympy

import symred


@pytest.fixture(scope="session")
def full_run(tmp_path_factory):
    """Runs a preset at full size, once for each seed and overrides; gives model and metrics."""

    @cache
    def run(preset, seed, overrides):
        folder = tmp_path_factory.mktemp(f"{preset}-{seed}-")
        model = symred.run(preset, folder, json.loads(overrides), seed)
        return model, json.loads((folder / "metrics.json").read_text()) | {"folder": folder}

    return lambda preset, seed=0, overrides=None: run(preset, seed, json.dumps(overrides or {}))


@pytest.fixture
def right_form(equilibrium_eigenvalues):
    def lorenz(model, rho=28, within=0.02):
        x, y, z = sympy.symbols("x y z")
        sides = (10 * (y - x), x * (rho - z) - y, x * y - 8 * z / 3)
        time = sympy.Symbol("t")
        true = [
            sympy.Eq(sympy.Derivative(v, time), side, evaluate=False)
            for v, side in zip((x, y, z), sides, strict=True)
        ]
        found, expected = equilibrium_eigenvalues(model.equations()), equilibrium_eigenvalues(true)
        return (
            model.dynamics.equations.terms == 7
            and found.shape == expected.shape
            and np.allclose(abs(found[:, None] / expected - 1).min(0), 0, atol=within)
        )

    def spiral(model, frequency=0.90824, within=0.005):
        found = equilibrium_eigenvalues(model.equations())
        linear = all(
            sympy.Poly(e.rhs, *e.rhs.atoms(sympy.Function)).total_degree() == 1
            for e in model.equations()
        )
        return (
            model.dynamics.equations.terms == 2
            and linear
            and abs(abs(found[0].imag) / frequency - 1) < within
        )

    def pendulum(model, a=1, within=0.02):
        (equation,) = model.equations()
        ratio = equation.rhs / sympy.sin(equation.lhs.args[0])
        return ratio.is_number and abs(ratio / -a - 1) < within

    return {"lorenz": lorenz, "reaction-diffusion": spiral, "pendulum": pendulum}
