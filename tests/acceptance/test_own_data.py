"""Users' files with default settings."""

import json

import numpy as np
import pytest
import sympy

import symred
from symred.io.inspection import survey

pytestmark = pytest.mark.acceptance

MIRROR = {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]}
SYMMETRIES = {
    "ks_travelling.mat": MIRROR,
    "ks_bursting.mat": MIRROR,
    "ks_endpoint.mat": MIRROR,
    "nls.mat": {"translate": ["x"], "phase": True, "generators": [{"reflect": ["x"]}]},
    "pendulum.mat": {"generators": [{"sign": -1, "center": [np.pi, 0]}]},
    "cylinder_pod.dat": {},
    "temperature.nc": {},
}


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    """Fits Kuramoto-Sivashinsky flow at L = 22, given as a file of one trajectory."""
    system, folder = symred.system("kuramoto-sivashinsky"), tmp_path_factory.mktemp("front")
    states = system.simulate(system.starts(1, np.random.default_rng(3))[0].numpy(), 51_000, 0.25)[
        1001:
    ]

    def run(chart, seed, scale=1.0, **overrides):
        np.save(folder / f"{scale}.npy", scale * states.T)
        (folder / "front.toml").write_text(
            f'[system]\nname = "files"\npath = "{scale}.npy"\naxes = ["x", "time"]\ndt = 0.25\n'
            f"periodic = {{ x = 22.0 }}"
        )
        out = folder / f"{chart}-{seed}-{scale}"
        settings = {"symmetry": MIRROR, "chart": chart, "evaluation.times": [20]} | overrides
        symred.run(folder / "front.toml", out, settings, seed)
        return json.loads((out / "metrics.json").read_text())

    return run


ESTIMATE_ALONE = {"reducer.polishing.steps": 0, "dynamics": "linear"}


@pytest.mark.parametrize(("chart", "dimension"), [("none", 8), ("fundamental", 7)])
def test_the_dimension_of_kuramoto_sivashinsky(from_file, chart, dimension):
    found = [from_file(chart, seed, **ESTIMATE_ALONE)["dimension"] for seed in range(1, 5)]
    whole, scaled = from_file(chart, 0), from_file(chart, 0, 1e-3)
    errors = [metrics["tracking"]["unaligned"]["20"] for metrics in (whole, scaled)]
    print(
        f"\n{chart}: dimensions {[whole['dimension'], *found]}, scaled {scaled['dimension']}; "
        f"e(20) {errors}"
    )
    assert [whole["dimension"], *found].count(dimension) >= 4
    assert scaled["dimension"] == dimension
    assert max(errors) <= 0.1
    if chart == "fundamental":
        assert whole["equivariance"]["finite"]["error"] < 1e-12


@pytest.mark.parametrize("amplitude", [1, 1e-3])
def test_the_same_rule_gives_three_for_lorenz(fit, amplitude):
    assert (
        fit(
            {"reducer": "irmae-wd", "system.amplitude": amplitude} | ESTIMATE_ALONE, "lorenz"
        ).dimension
        == 3
    )


def run_public(shared, folder, name):
    (folder / "config.toml").write_text(survey([str(shared / "data" / name)]), encoding="utf-8")
    model = symred.run(folder / "config.toml", folder / "run", {"symmetry": SYMMETRIES[name]})
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    print(f"\n{name}: {model.verdict}", metrics["tracking"]["unaligned"])
    return model, metrics


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "dimension", "lost", "error"),
    [
        ("ks_travelling.mat", 2, 1e-3, 0.02),
        # The held-out block of the breather barely moves, so its variance is a strict measure.
        ("nls.mat", 2, 1e-2, 0.1),
        ("cylinder_pod.dat", 2, 1e-3, 0.02),
    ],
)
def test_a_public_file_gives_a_sound_model(shared, tmp_path, name, dimension, lost, error):
    model, metrics = run_public(shared, tmp_path, name)
    assert model.verdict.warnings == []
    assert model.dimension <= dimension
    assert metrics["reconstruction"]["relative"] < lost
    assert max(metrics["tracking"]["unaligned"].values()) < error


@pytest.mark.shared
def test_no_forecast_of_the_bursts_freezes(shared, tmp_path):
    _, metrics = run_public(shared, tmp_path, "ks_bursting.mat")
    assert metrics["forecasts"]["frozen"] == metrics["forecasts"]["out_of_range"] == 0
    assert metrics["tracking"]["aligned"]["2"] < 0.01  # The timing of later bursts is delicate.


@pytest.mark.shared
def test_the_measured_pendulum_gives_its_law(shared, tmp_path):
    angle, speed = run_public(shared, tmp_path, "pendulum.mat")[0].equations()
    assert float(speed.rhs.coeff(sympy.sin(angle.lhs.args[0]))) == pytest.approx(64, rel=0.02)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["ks_endpoint.mat", "temperature.nc"])
def test_a_public_file_without_a_small_attractor_is_called_poor(shared, tmp_path, name):
    model, metrics = run_public(shared, tmp_path, name)
    assert metrics["reconstruction"]["relative"] > 0.1
    assert "Reconstruction loses" in model.verdict.headline


@pytest.mark.parametrize("seed", [0, 1])
def test_forecasts_stay_on_a_torus(seed):
    x, t = np.linspace(-1, 1, 24), 0.1 * np.arange(3000)[:, None, None]
    r, p = np.hypot(x[:, None], x), np.arctan2(x, x[:, None]) - 0.7 * t - 0.4 * np.sin(1.13 * t)
    second = 4 * r**2 * (1 + 0.5 * np.cos(1.13 * t)) * np.cos(2 * p - 3 * r)
    data = np.exp(-4 * r**2) * (3 * r * np.cos(p - 6 * r) + second + 0.3 * np.sin(1.13 * t))
    model = symred.fit(data, 0.1, ["time", "x", "y"], seed=seed)
    largest = max(np.linalg.norm(b, axis=(2, 3)).max() for b in model.stream(data[::600], 10_000))
    ratio = largest / np.linalg.norm(data, axis=(1, 2)).max()
    print(f"\nTorus: dimension {model.dimension}, largest norm {ratio:.3f} of the data's")
    assert model.dimension in (3, 4)  # A curved surface in three, or a flat one in four.
    assert ratio < 1.1
    assert model.verdict.warnings == []
