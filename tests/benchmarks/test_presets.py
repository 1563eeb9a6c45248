"""What a preset costs, beside the training that its paper describes."""

import json

import pytest

pytestmark = pytest.mark.benchmark

# The true number of terms, and the error in the state that Champion et al. (2019) report.
EQUATIONS = {"lorenz": (7, 2.7e-5), "reaction-diffusion": (2, 1.6e-2), "pendulum": (1, 3.3e-4)}


@pytest.mark.parametrize(
    ("preset", "steps", "goal"),
    [
        ("kolmogorov", 800, 80),
        ("lorenz", 130, 150),
        ("reaction-diffusion", 20, 150),
        ("pendulum", 100, 150),
    ],
)
def test_cost(timed, tmp_path, published_training, preset, steps, goal):
    seconds, gigabytes = timed("run", preset, "--out", tmp_path / "run")
    published = published_training(f"{preset}-paper", steps)
    print(
        f"\n{preset}: {seconds:.0f} s in {gigabytes:.1f} GB; published training "
        f"{published / 3600:.1f} h; ratio {published / seconds:.0f} (goal {goal})"
    )
    assert gigabytes <= 4
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["forecasts"]["diverged"] == 0
    if preset in EQUATIONS:
        terms, published_error = EQUATIONS[preset]
        assert metrics["equations"]["terms"] == terms
        assert metrics["equations"]["errors"]["test"]["state"] <= published_error
    else:
        assert metrics["forecasts"]["frozen"] == 0
        # The acceptance tests hold medians to 5e-5 and 0.01. One seed may be a little worse.
        assert metrics["reconstruction"]["mse"] <= 6e-5
        assert metrics["tracking"]["aligned"]["20"] <= 0.012
