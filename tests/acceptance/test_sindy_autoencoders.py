"""The three SINDy autoencoder presets at full size, over ten seeds."""

import numpy as np
import pytest
import sympy
import torch

pytestmark = pytest.mark.acceptance
SEEDS = range(10)


@pytest.fixture
def right_form(equilibrium_eigenvalues):
    def lorenz(model, rho=28):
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
            and np.allclose(abs(found[:, None] / expected - 1).min(0), 0, atol=0.02)
        )

    def spiral(model, frequency=0.90824):
        found = equilibrium_eigenvalues(model.equations())
        linear = all(
            sympy.Poly(e.rhs, *e.rhs.atoms(sympy.Function)).total_degree() == 1
            for e in model.equations()
        )
        return (
            model.dynamics.equations.terms == 2
            and linear
            and abs(abs(found[0].imag) / frequency - 1) < 0.005
        )

    def pendulum(model, a=1):
        (equation,) = model.equations()
        ratio = equation.rhs / sympy.sin(equation.lhs.args[0])
        return ratio.is_number and abs(ratio / -a - 1) < 0.02

    return {"lorenz": lorenz, "reaction-diffusion": spiral, "pendulum": pendulum}


@pytest.mark.parametrize(
    ("preset", "needed", "limits"),
    [
        ("lorenz", 10, (1.3e-5, 2.3e-4, 3.3e-4)),
        ("reaction-diffusion", 10, (2e-3, 2e-3, 1e-3)),
        ("pendulum", 9, (1.6e-4, 1.9e-4, 1e-2)),
    ],
)
def test_ten_seeds(full_run, right_form, preset, needed, limits):
    runs = [full_run(preset, seed) for seed in SEEDS]
    right = sum(bool(right_form[preset](model)) for model, _ in runs)
    errors = [metrics["equations"]["errors"] for _, metrics in runs]
    medians = {
        split: np.median([list(e[split].values()) for e in errors], 0) for split in errors[0]
    }
    print(f"\n{preset}: right form in {right} of {len(runs)}; median errors {medians}", flush=True)
    assert right >= needed
    assert (medians["test"] <= limits).all()


@pytest.mark.parametrize(
    ("preset", "overrides", "truth"),
    [
        ("lorenz", {"system.rho": 35, "system.amplitude": 1e-3, "data.seed": 1}, {"rho": 35}),
        ("lorenz", {"system.amplitude": 1e3, "reducer": {"dimension": None}}, {}),
        ("pendulum", {"system.a": 2, "system.amplitude": 1e3, "data.seed": 1}, {"a": 2}),
        ("pendulum", {"system.amplitude": 1e-3, "reducer": {"dimension": None}}, {}),
        ("reaction-diffusion", {"system.amplitude": 1e-3, "reducer": {"dimension": None}}, {}),
    ],
)
def test_other_parameters_units_and_an_unstated_dimension(
    full_run, right_form, preset, overrides, truth
):
    assert right_form[preset](full_run(preset, 0, overrides)[0], **truth)


@pytest.mark.parametrize(
    ("preset", "tolerance"), [("lorenz", 1e-4), ("reaction-diffusion", 0), ("pendulum", 0)]
)
def test_the_fundamental_chart_is_equivariant(full_run, preset, tolerance):
    model = full_run(preset, 0, {"chart": "fundamental"})[0]
    group = model.chart.symmetry.finite
    noise = np.random.default_rng(0).standard_normal((4, model.layout.order * model.dimension))
    latents = torch.from_numpy(noise / 2).float()
    starts = model.basis.expand(model.reducer.decode_state(latents, model.layout.order))
    forecast = torch.from_numpy(model.forecast(starts, 50)[:, -1])
    moved = torch.from_numpy(model.forecast(group.act(1, starts), 50)[:, -1])
    assert (moved - group.act(1, forecast)).norm() <= tolerance * forecast.norm()
