import math

import numpy as np
import pytest
import xarray

import symred


def typed(*equations, dt=0.1, **sections):
    system = {"name": "equations", "equations": list(equations), "parameters": {"mu": 0.0}}
    return {"system": system, "data": {"dt": dt}, **sections}


def found(branches):
    return [(b.kind, pytest.approx(b.value, abs=2e-5)) for b in branches.bifurcations]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr("symred.analysis.branches.seeds.STEPS", 350)
    monkeypatch.setattr("symred.analysis.branches.search.SHARES", (0.29, 0.98))


def test_a_closed_branch_is_followed_once_through_both_its_folds():
    (circle,) = branches = symred.find_branches(typed("x' = 1 - mu^2 - x^2"), "mu", (-2, 1.5))
    assert found(branches) == [("fold", -1), ("fold", 1)]
    x = circle.states[:, 0]
    np.testing.assert_allclose(x**2 + circle.values**2, 1, atol=1e-7)
    np.testing.assert_allclose(circle.multipliers[:, 0], np.exp(-2 * x), rtol=1e-4)
    assert (circle.stable == (x > 0))[abs(x) > 1e-3].all()


@pytest.mark.parametrize("symmetry", [{}, {"generators": [{"sign": [-1]}]}])
def test_the_arms_of_a_pitchfork_count_once_if_the_symmetry_is_declared(symmetry):
    config = typed("x' = mu*x + x^3 - x^5", symmetry=symmetry)
    branches = symred.find_branches(config, "mu", (-1, 1))
    arms = 1 if symmetry else 2
    assert found(branches) == [("fold", -0.25)] * arms + [("pitchfork", 0)]
    assert len(branches) == 1 + arms


def test_the_rounding_of_a_branch_at_zero_is_not_magnified():
    (panel,) = symred.find_branches(typed("x' = mu*x - x^3"), "mu", (-2, -1)).plot().axes
    assert np.ptp(panel.get_ylim()) > 1e-7


def test_branches_that_cross_without_a_symmetry_make_no_pitchfork():
    branches = symred.find_branches(typed("x' = mu*x - x^2"), "mu", (-1, 1))
    assert found(branches) == [("transcritical", 0)]


def test_cycles_are_followed_from_a_hopf_point_to_a_torus():
    # A cycle of radius √mu and period π, about which (u, v) spirals out once mu passes 0.5.
    plane = "x' = (mu - x^2 - y^2)*x - 2*y", "y' = (mu - x^2 - y^2)*y + 2*x"
    across = "u' = (x^2 + y^2 - 0.5)*u - 0.7*v - u^3", "v' = (x^2 + y^2 - 0.5)*v + 0.7*u"
    branches = symred.find_branches(typed(*plane, *across), "mu", (-1, 0.7), most=2)
    assert found(branches) == [("hopf", 0), ("torus", 0.5)]
    cycle = branches[1]
    np.testing.assert_allclose(cycle.periods, math.pi, rtol=1e-5)
    np.testing.assert_allclose((cycle.states**2).sum(1), cycle.values, atol=1e-5)


def test_a_band_with_half_a_twist_doubles_its_period():
    # On the unit circle, (u, v) turns by π in a period, and one axis grows at the rate mu.
    plane = "x' = (1 - x^2 - y^2)*x - y", "y' = (1 - x^2 - y^2)*y + x"
    u = "u' = (mu - 0.5 - u^2 - v^2)*u + 0.5*(x*u + y*v - v)"
    v = "v' = (mu - 0.5 - u^2 - v^2)*v + 0.5*(y*u - x*v + u)"
    branches = symred.find_branches(typed(*plane, u, v), "mu", (-0.2, 0.1), most=3)
    assert found(branches) == [("period-doubling", 0)]
    assert branches[2].periods == pytest.approx(4 * math.pi, rel=1e-5)


def test_a_double_multiplier_gives_a_branch_along_each_mirror_of_a_square():
    square = {"generators": [{"sign": [-1, 1]}, {"matrix": [[0, 1], [1, 0]]}]}
    config = typed("x' = (mu - x^2 - 2*y^2)*x", "y' = (mu - y^2 - 2*x^2)*y", symmetry=square)
    _, *arms = branches = symred.find_branches(config, "mu", (-1, 1))
    assert found(branches) == [("pitchfork", 0)]
    ends = sorted(sorted(abs(arm.states[arm.values.argmax()])) for arm in arms)
    np.testing.assert_allclose(ends, [[0, 1], [3**-0.5] * 2], atol=1e-5)


def test_under_rotations_a_hopf_point_gives_a_travelling_wave():
    plane = "x' = (mu - x^2 - y^2)*x - 2*y", "y' = (mu - x^2 - y^2)*y + 2*x"
    config = typed(*plane, symmetry={"rotate": ["x", "y"]})
    _, wave = branches = symred.find_branches(config, "mu", (-1, 0.015), most=2)
    assert (found(branches), wave.kind, wave.ends[0]) == (
        [("hopf", 0)],
        "travelling wave",
        "from hopf",
    )
    np.testing.assert_allclose(wave.speeds, 2, rtol=1e-4)


def test_solutions_that_are_not_isolated_are_reported():
    branches = symred.find_branches(typed("x' = mu - x", "y' = x - mu"), "mu", (0, 1), most=1)
    assert "stays at 1" in branches.notes[0]


def test_the_command_finds_the_pitchfork_and_the_hopf_point_of_lorenz(command, tmp_path):
    (tmp_path / "lorenz.toml").write_text("""
        symmetry = { generators = [{ sign = [-1, -1, 1] }] }
        data = { dt = 0.02 }
        [system]
        name = "equations"
        equations = ["x' = s*(y - x)", "y' = x*(rho - z) - y", "z' = x*y - 8/3*z"]
        parameters = { rho = 28, s = 3 }
    """)
    options = "--along", "rho", "--at", "s=10", "--most", 2, "--out", tmp_path
    status, printed = command("branches", tmp_path / "lorenz.toml", *options, "--between", 0, 30)
    assert (status, "More branches exist" in printed) == (0, True)
    with xarray.open_dataset(tmp_path / "branches.nc") as file:
        assert list(file["bifurcation_kind"].values) == ["pitchfork", "hopf"]
        assert file["bifurcation_value"].values == pytest.approx([1, 470 / 19], rel=2e-5)
        hopf = file["state"][int(file["bifurcation_solution"][1])]
        assert float(hopf.sel(field="z")) == pytest.approx(470 / 19 - 1, rel=2e-5)
    assert "Bifurcation diagram" in (tmp_path / "branches.html").read_text(encoding="utf-8")


def test_cells_appear_in_kuramoto_sivashinsky_at_2_pi_and_then_start_to_drift():
    config = {"system": {"name": "kuramoto-sivashinsky", "grid": 32}}
    rest, cell, wave = branches = symred.find_branches(config, "length", (5, 12))
    assert [b.kind for b in branches] == ["equilibrium", "equilibrium", "travelling wave"]
    assert [b.kind for b in branches.bifurcations] == ["pitchfork"] * 2
    assert branches.bifurcations[0].value == pytest.approx(math.tau, rel=1e-5)
    assert (rest.unstable[-1], cell.unstable.max(), wave.unstable.max()) == (2, 1, 0)
    system = symred.system("kuramoto-sivashinsky", grid=32, length=wave.values[-1])
    time = wave.values[-1] / 32 / wave.speeds[-1, 0]
    later = system.simulate(wave.states[-1], 1, abs(time))[1]
    np.testing.assert_allclose(later, np.roll(wave.states[-1], int(np.sign(time))), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give the range"),
        ({"between": (1, 1)}, "two different numbers"),
        ({"between": (0, math.nan)}, "two different numbers"),
        ({"between": (0, 1), "parameters": {"mu": 1}}, "cannot be held"),
    ],
)
def test_a_senseless_request_is_refused(arguments, message):
    with pytest.raises(symred.UserError, match=message):
        symred.find_branches(typed("x' = mu - x"), "mu", **arguments)
