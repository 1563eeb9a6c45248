import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

import symred

MIRROR = {"generators": [{"sign": -1, "inputs": {"u": -1}}]}


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr("symred.analysis.branches.seeds.STEPS", 250)
    monkeypatch.setattr("symred.analysis.branches.search.SHARES", (0.29, 0.98))


def terms_of(model):
    equations = model.dynamics.equations
    return [
        {name: value for name, value in zip(equations.term_names, column, strict=True) if value}
        for column in equations.coefficients.T.tolist()
    ]


def free_run(model, output, force, settling=40):
    start = model.estimate(output[:settling], inputs={"u": force[:settling]})[-1]
    states = model.forecast(start, len(output) - settling, inputs={"u": force[settling - 1 :]})
    return states.reshape(len(states), -1)[:, 0] - output[settling - 1 :]


@pytest.mark.parametrize("held", [False, True])
def test_a_forced_oscillator_has_its_true_terms_under_a_held_or_a_smooth_force(driven, held):
    states, force = driven.duffing(driven.three_tones, 300, 0.2, held)
    model = symred.fit(states, 0.2, fields=["x", "v"], inputs={"u": force})
    true = [{"v": 1}, {"u": 1, "v": -0.3, "x": -1, "x^3": -1}]
    assert terms_of(model) == [pytest.approx(side, rel=1e-3) for side in true]
    assert model.control_space.between == {"u": "held" if held else "smooth"}
    states, force = driven.duffing(driven.two_tones, 100, 0.2, held)
    np.testing.assert_allclose(
        model.forecast(states[0], 99, inputs={"u": force}), states, atol=2e-3
    )


def test_one_noisy_output_gets_its_rate_and_keeps_the_mirror_exactly(driven, tmp_path):
    states, force = driven.duffing(driven.three_tones, 500, 0.1)
    output = states[:, 0] + 0.005 * np.random.default_rng(0).standard_normal(500)
    symred.fit(output, 0.1, fields=["x"], inputs={"u": force}, symmetry=MIRROR).save(tmp_path)
    model = symred.load(tmp_path)
    assert terms_of(model) == [pytest.approx({"u": 1, "x'": -0.3, "x": -1, "x^3": -1}, rel=0.03)]
    states, force = driven.duffing(driven.two_tones, 200, 0.1)
    assert abs(free_run(model, states[:, 0], force)).max() < 0.02
    pushed, pulled = (model.forecast([[0], [0]], 199, inputs={"u": u}) for u in (force, -force))
    assert (pushed == -pulled).all()

    exec(model.to_python(), printed := {})
    again = solve_ivp(printed["rates"], (0, 19.9), [0, 0], args=[driven.two_tones], rtol=1e-8).y[
        :, -1
    ]
    np.testing.assert_allclose(again, pushed[-1, :, 0], atol=1e-3)
    assert sympy.Function("u")(sympy.Symbol("t")) in model.equations()[0].rhs.atoms(sympy.Function)


def test_a_parameter_may_divide_and_its_branches_are_those_of_the_fitted_law():
    # x' = mu x - x³ / k, with a pitchfork at mu = 0.
    rows = [(-1.0, 1.0), (-0.3, 3.0), (0.4, 0.5), (1.0, 2.0), (0.7, 1.5)]
    times = np.linspace(0, 4, 80)
    runs = [
        solve_ivp(
            lambda _, x, m, k: m * x - x**3 / k, (0, 4), [x], t_eval=times, args=row, rtol=1e-10
        ).y.T
        for row in rows
        for x in (-2, 0.2)
    ]
    mu, k = np.repeat(rows, 2, 0).T
    given = {"parameters": {"mu": mu, "k": k}, "dynamics": {"name": "sindy", "terms": ["x^3/k"]}}
    model = symred.fit(runs, times[1], fields=["x"], **given)
    assert terms_of(model) == [pytest.approx({"mu*x": 1, "x^3/k": -1}, rel=1e-3)]

    branches = symred.find_branches(model, along="mu", parameters={"k": 2})
    (pitchfork,) = branches.bifurcations
    assert (pitchfork.kind, pitchfork.value) == ("pitchfork", pytest.approx(0, abs=1e-4))
    for arm in branches[1:]:
        np.testing.assert_allclose(arm.states[:, 0] ** 2, 2 * arm.values, atol=5e-3)
    with pytest.raises(symred.UserError, match="Give a value for the parameter k"):
        symred.find_branches(model, along="mu")


def test_a_bias_that_the_mirror_flips_unfolds_the_pitchfork():
    times, biases = np.linspace(0, 4, 80), [0.1, 0.3, 0.6] * 2
    runs = [
        solve_ivp(lambda _, x, h: h + x - x**3, (0, 4), [x], t_eval=times, args=[h], rtol=1e-10).y.T
        for h, x in zip(biases, [-2, -2, -2, 2, 0, 0.3], strict=True)
    ]
    mirror = {"generators": [{"sign": -1, "parameters": {"h": -1}}]}
    model = symred.fit(runs, times[1], fields=["x"], parameters={"h": biases}, symmetry=mirror)
    assert terms_of(model) == [pytest.approx({"h": 1, "x": 1, "x^3": -1}, rel=1e-3)]
    folds = symred.find_branches(model, along="h").bifurcations
    assert [fold.value for fold in folds] == pytest.approx([-2 / 27**0.5, 2 / 27**0.5], rel=1e-3)


def test_a_map_with_a_parameter_doubles_its_period_twice():
    rates = [2.6, 3.2, 3.5, 3.7, 3.9]
    runs = np.full((5, 60, 1), 0.11)
    for n in range(59):
        runs[:, n + 1, 0] = rates * runs[:, n, 0] * (1 - runs[:, n, 0])
    model = symred.fit(list(runs), 1.0, fields=["x"], parameters={"r": rates})
    assert terms_of(model) == [pytest.approx({"r*x": 1, "r*x^2": -1}, rel=1e-5)]
    found = symred.find_branches(model, along="r", between=(2.6, 3.5)).bifurcations
    doubling = [("period-doubling", pytest.approx(r, abs=1e-4)) for r in (3, 1 + 6**0.5)]
    assert [(b.kind, b.value) for b in found] == doubling


def test_a_dead_time_is_met_by_a_map_of_past_samples(tmp_path):
    rng = np.random.default_rng(0)
    force = rng.uniform(-1, 1, 400).repeat(3)
    exact = 500 + lfilter([0, 0, 0, 0.3], [1, -1.2, 0.5], force)
    output = exact + 0.005 * rng.standard_normal(1200)
    model = symred.fit(output[:900], 1.0, inputs={"u": force[:900]})
    model.save(tmp_path)
    assert model.layout.past == 2
    assert free_run(symred.load(tmp_path), output[900:], force[900:]).std() < 0.007
    with pytest.raises(symred.UserError, match="needs 8 samples"):
        model.estimate(output[:5], inputs={"u": force[:5]})


def test_a_lag_needs_no_hidden_state():
    force = np.random.default_rng(0).uniform(-1, 1, 40).repeat(10)
    output = lfilter([0, 1 - np.exp(-0.2)], [1, -np.exp(-0.2)], force)
    model = symred.fit(output, 0.1, fields=["y"], inputs={"u": force})
    assert terms_of(model) == [pytest.approx({"u": 2, "y": -2}, rel=1e-3)]
    assert abs(free_run(model, output, force)).max() < 1e-3


def test_a_viscosity_appears_by_name_in_an_equation_of_fields():
    # Burgers' equation u_t = -u u_x + u_xx / Re, by the transform of Cole and Hopf.
    x, t = np.linspace(0, 2 * np.pi, 64, endpoint=False), 0.02 * np.arange(80)[:, None]

    def burgers(reynolds):
        waves = [0.3 / k * np.exp(1j * k * (x + k) - k**2 * t / reynolds) for k in (1, 2, 3)]
        slope = sum(1j * k * wave for k, wave in enumerate(waves, 1)).real
        return -2 / reynolds * slope / (1 + sum(waves).real)

    numbers, line = [1.0, 2.0, 4.0], {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}}
    runs = [*map(burgers, numbers)]
    model = symred.fit(runs, 0.02, **line, parameters={"Re": numbers}, dynamics="pde")
    assert model.dynamics.field_equations.lines() == ["u_t = -1.0*u*u_x + 1.0*u_xx/Re"]
    true = np.stack([burgers(1.5), burgers(3.0)])
    forecast = model.forecast(true[:, 0], 79, parameters={"Re": [1.5, 3.0]})
    np.testing.assert_allclose(forecast, true, atol=1e-4)
