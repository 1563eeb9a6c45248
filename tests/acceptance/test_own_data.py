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
def flame_front(tmp_path_factory):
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
def test_the_dimension_of_the_flame_front(flame_front, chart, dimension):
    found = [flame_front(chart, seed, **ESTIMATE_ALONE)["dimension"] for seed in range(1, 5)]
    whole, scaled = flame_front(chart, 0), flame_front(chart, 0, 1e-3)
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


@pytest.mark.shared
@pytest.mark.parametrize("name", SYMMETRIES)
def test_a_public_file_goes_from_inspect_to_a_report(shared, tmp_path, name):
    (tmp_path / "config.toml").write_text(survey([str(shared / "data" / name)]), encoding="utf-8")
    model = symred.run(tmp_path / "config.toml", tmp_path / "run", {"symmetry": SYMMETRIES[name]})
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    print(
        f"\n{name}:",
        *(metrics[key] for key in ("dimension", "reconstruction", "warnings")),
        metrics["tracking"]["unaligned"],
    )
    assert (tmp_path / "run" / "report.html").stat().st_size > 100_000
    if name == "pendulum.mat":
        angle, speed = model.equations()
        assert float(speed.rhs.coeff(sympy.sin(angle.lhs.args[0]))) == pytest.approx(64, rel=0.02)
