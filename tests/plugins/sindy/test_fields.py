"""Equations of fields: found from planted data, honest about it, and usable as a solver."""

import numpy as np
import pytest
import sympy

import symred
from symred.io.objects import recording_of
from symred_plugins.sindy.fields.discovery import discover


@pytest.fixture(scope="module")
def cells(field_sets):
    return field_sets.kuramoto_sivashinsky(count=600)


@pytest.fixture(scope="module")
def run(field_sets, cells, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pde") / "run"
    arguments = cells.arguments() | {"symmetry": field_sets.MIRROR}
    symred.fit(cells.data, dynamics="pde", out=folder, **arguments)
    return folder


def equations_of(case, data):
    trajectories = recording_of(data, case.arguments()).whole(case.dt)
    return discover(trajectories, np.random.default_rng(0)).equations


@pytest.mark.parametrize(
    "name", ["kuramoto_sivashinsky", "korteweg_de_vries", "ginzburg_landau", "lorenz_96"]
)
def test_the_true_terms_are_identified_under_noise(field_sets, name):
    case = getattr(field_sets, name)()
    equations = equations_of(case, case.noisy(0.05))
    assert field_sets.worst_error(equations, case.truth) < 0.01
    assert equations.identified


@pytest.mark.parametrize("seed", range(3))
def test_a_field_without_a_local_law_is_not_identified(cells, seed):
    rng = np.random.default_rng(seed)
    mixed = np.fft.rfft(cells.data)[:, np.r_[0, 1 + rng.permutation(8), 9:33]]
    assert not equations_of(cells, np.fft.irfft(mixed)).identified


def test_a_saved_model_keeps_its_equation_and_forecasts(field_sets, cells, run):
    model = symred.load(run)
    (equation,) = model.equations()
    assert len(sympy.Add.make_args(equation.rhs)) == 3
    assert model.verdict.equations == "identified"
    assert field_sets.tracking_error(model, cells.data, 80) < 1e-3
    assert "u_xxxx" in (run / "report.html").read_text(encoding="utf-8")


def test_the_equation_holds_on_a_longer_domain(field_sets, run):
    longer = field_sets.kuramoto_sivashinsky(128, 50.0, count=41)
    system = symred.load(run).to_system({"x": 128}, {"x": 50.0})
    assert abs(system.simulate(longer.data[0], 40, 0.25) - longer.data).max() < 1e-3


def test_the_equation_gives_more_training_data(field_sets, cells, run, tmp_path):
    config = {
        "system": {"name": "found", "path": str(run)},
        "data": {"snapshots": 800, "length": 200, "test_trajectories": 1, "test_length": 200},
        "reducer": {"name": "pod", "dimension": 20},
        "dynamics": "quadratic",
    }
    assert field_sets.tracking_error(symred.run(config, tmp_path / "run"), cells.data, 20) < 0.05


def test_any_fit_mentions_an_equation_that_explains_the_data(cells):
    model = symred.fit(cells.data, reducer="pod", dynamics="linear", **cells.arguments())
    assert "u_xxxx" in str(model.verdict)


def test_walls_are_refused(cells):
    with pytest.raises(symred.UserError, match="'x' is not periodic"):
        symred.fit(cells.data, 0.25, ["time", "x"], dynamics="pde")
