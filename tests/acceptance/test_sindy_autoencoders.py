"""The three SINDy autoencoder presets at full size, over ten seeds."""

import numpy as np
import pytest
import torch

from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

pytestmark = pytest.mark.acceptance
SEEDS = range(10)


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
    starts = Pipeline(resolve(preset)).trajectories("test").sample(4)
    forecast = torch.from_numpy(model.forecast(starts, 50)[:, -1])
    moved = torch.from_numpy(model.forecast(group.act(1, starts), 50)[:, -1])
    assert (moved - group.act(1, forecast)).norm() <= tolerance * forecast.norm()
