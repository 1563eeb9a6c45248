"""Small systems whose laws are known: what `sindy` finds, and what it claims."""

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import symred
from symred.analysis.readable import Readable

MIRROR = {"generators": [{"sign": [-1, -1, 1]}]}
LORENZ = [{"x": -10, "y": 10}, {"x": 28, "y": -1, "x*z": -1}, {"z": -8 / 3, "x*y": 1}]


def path(rate, start, dt, count):
    times = dt * np.arange(count)
    options = {"method": "DOP853", "t_eval": times, "rtol": 1e-10, "atol": 1e-12}
    return solve_ivp(lambda _, s: rate(*s), (0, times[-1]), start, **options).y.T


def noisy(data, share, seed=0):
    return data + share * np.mean(data**2) ** 0.5 * np.random.default_rng(seed).normal(
        size=data.shape
    )


def assert_law(model, expected, within=1e-3):
    equations = model.dynamics.equations
    for column, terms in zip(equations.coefficients.T.tolist(), expected, strict=True):
        found = {name: c for name, c in zip(equations.term_names, column, strict=True) if c}
        assert found == pytest.approx(terms, rel=within)


def printed(model):
    """The right sides as the summary shows them, read back into a function."""
    equations = model.dynamics.equations
    symbols = {name: sympy.Symbol(name) for name in equations.names}
    sides = [sympy.sympify(line.split("=")[1], symbols) for line in Readable.of(equations).lines()]
    return sympy.lambdify(list(symbols.values()), sides)


def lorenz_rate(x, y, z):
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def hopf(x, y):
    return [x - 2 * y - x * (x * x + y * y), 2 * x + y - y * (x * x + y * y)]


@pytest.fixture(scope="module")
def chaos():
    return path(lorenz_rate, [-8, 7, 27], 0.01, 2500)


def test_a_run_that_settles_on_a_cycle_gives_the_cubic_law():
    model = symred.fit(path(hopf, [0.05, 0], 0.05, 1000), 0.05, fields=["x", "y"])
    first = {"x": 1, "y": -2, "x^3": -1, "x*y^2": -1}
    assert_law(model, [first, {"x": 2, "y": 1, "x^2*y": -1, "y^3": -1}])
    assert model.verdict.equations == "identified"


def test_the_cycle_alone_cannot_tell():
    model = symred.fit(path(hopf, [1, 0], 0.05, 400), 0.05, fields=["x", "y"])
    assert_law(model, [{"y": -2}, {"x": 2}])
    assert model.verdict.equations == "approximate"
    assert "does not excite every term" in str(model.verdict)


@pytest.mark.parametrize(
    ("rate", "start", "law"),
    [
        (
            lambda x, y: [y, -x - 0.5 * y - x**3],
            [2, 0],
            [{"y": 1}, {"x": -1, "y": -0.5, "x^3": -1}],
        ),
        (lambda x: [x * (1 - x / 10)], [0.1], [{"x": 1, "x^2": -0.1}]),
    ],
)
def test_a_long_rest_does_not_hide_the_law(rate, start, law):
    model = symred.fit(path(rate, start, 0.05, 2400), 0.05, fields=["x", "y"][: len(start)])
    assert_law(model, law)


def test_an_epidemic_with_a_long_tail_conserves_its_people():
    data = path(
        lambda s, i, r: [-0.5 * s * i, 0.5 * s * i - 0.1 * i, 0.1 * i], [0.99, 0.01, 0], 0.5, 1200
    )
    model = symred.fit(data, 0.5, fields=["s", "i", "r"])
    assert_law(model, [{"i*s": -0.5}, {"i*s": 0.5, "i": -0.1}, {"i": 0.1}])
    assert "The sum s + i + r is conserved." in model.verdict.summary


@pytest.mark.parametrize("symmetry", [None, MIRROR])
def test_lorenz_keeps_its_seven_terms_under_noise(chaos, symmetry):
    model = symred.fit(noisy(chaos, 0.05), 0.01, fields=list("xyz"), symmetry=symmetry)
    assert_law(model, LORENZ, 0.1)
    equations = model.dynamics.equations
    for column, errors, terms in zip(
        equations.coefficients.T, equations.errors.T, LORENZ, strict=True
    ):
        true = np.array([terms.get(name, 0) for name in equations.term_names])
        assert (abs(column.numpy() - true) <= 4 * errors.numpy()).all()
    assert [set(terms) for terms in equations.inclusion] == [set(terms) for terms in LORENZ]
    if symmetry:
        there, mirrored = model.forecast(chaos[0] * np.array([[1, 1, 1], [-1, -1, 1]]), 1000)
        np.testing.assert_array_equal(there * [-1, -1, 1], mirrored)


def test_derivatives_by_forward_differences_do_not_mislead(chaos):
    rates = np.diff(chaos, axis=0) / 0.01
    assert_law(symred.fit(chaos[:-1], 0.01, fields=list("xyz"), derivatives=rates), LORENZ)


def test_lorenz_with_a_fifth_missing(chaos):
    data = noisy(chaos, 0.01)
    data[np.random.default_rng(1).random(data.shape) < 0.2] = np.nan
    model = symred.fit(data, times=0.01 * np.arange(len(data)), fields=list("xyz"))
    assert_law(model, LORENZ, 0.03)
    assert np.linalg.norm(model.estimate(data) - chaos) < 0.005 * np.linalg.norm(chaos)


def test_uneven_times():
    times = np.sort(np.random.default_rng(0).uniform(0, 20, 200))
    states = solve_ivp(lambda _, s: hopf(*s), (0, 20), [2, 0], t_eval=times, rtol=1e-10, atol=1e-12)
    model = symred.fit(states.y.T, times=times, fields=["x", "y"])
    np.testing.assert_allclose(printed(model)(0.3, -1.5), hopf(0.3, -1.5), 2e-3)


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_quotient_with_its_constant(noise):
    runs = np.stack(
        [path(lambda s: [0.6 - 1.5 * s / (0.3 + s)], [s], 0.02, 300) for s in (2, 0.01)]
    )
    model = symred.fit(list(noisy(runs, noise)), 0.02, fields=["s"])
    (formula,) = model.dynamics.equations.library.formulas
    assert formula.constants == pytest.approx([0.3], rel=1e-4 + 20 * noise)
    assert printed(model)(10)[0] == pytest.approx(0.6 - 15 / 10.3, rel=1e-3 + 10 * noise)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_henon_map(noise):
    states = [(0.1, 0.1)]
    for _ in range(500):
        x, y = states[-1]
        states.append((1 - 1.4 * x * x + y, 0.3 * x))
    model = symred.fit(noisy(np.array(states), noise), 1, fields=["x", "y"])
    assert_law(model, [{"1": 1, "y": 1, "x^2": -1.4}, {"x": 0.3}], 1e-5 + noise)
    assert str(model.equations()[1].lhs) == "y(n + 1)"
    np.testing.assert_allclose(model.forecast(states[0], 3), states[:4], atol=1e-5 + noise)
    assert not model.dynamics.takes_fractions


def test_an_angle_that_wraps():
    data = path(lambda a, w: [w, -np.sin(a) - 0.05 * w], [0, 3], 0.05, 1000)
    data[:, 0] = (data[:, 0] + np.pi) % (2 * np.pi) - np.pi
    model = symred.fit(data, 0.05, fields=["a", "w"])
    assert_law(model, [{"w": 1}, {"w": -0.05, "sin(a)": -1}])
    np.testing.assert_allclose(model.forecast(data[0], 999), data, atol=1e-3)
    assert not model.verdict.warnings


def test_a_cosine_over_little_more_than_a_period_and_a_half():
    model = symred.fit(np.cos(0.05 * np.arange(200)), 0.05, fields=["x"])
    assert model.dynamics.equations.sides == ["x''"]
    assert_law(model, [{"x": -1}])


def test_printed_equations_behave_as_the_model_does(chaos):
    data = chaos + np.array([0, 0, 101325])
    model = symred.fit(data, 0.01, fields=list("xyz"))
    np.testing.assert_allclose(path(printed(model), data[0], 0.01, 100), data[:100], 0, 0.1)


def test_a_forcing_that_is_taken_for_a_variable_is_not_identified():
    data = path(lambda x, v, t: [v, -2 * x - 0.3 * v + np.sin(1.3 * t), 1], [1, 0, 0], 0.05, 1600)
    data[:, 2] = np.sin(1.3 * data[:, 2])
    model = symred.fit(data, 0.05, fields=["x", "v", "u"])
    assert model.verdict.equations == "approximate"


def test_a_phase_symmetry_ties_the_terms_of_a_complex_state():
    data = noisy(path(hopf, [0.05, 0], 0.05, 300), 0.05) @ [1, 1j]
    model = symred.fit(data[:, None], 0.05, symmetry={"phase": True})
    field = printed(model)
    np.testing.assert_allclose(field(0, 1.5), hopf(0, 1.5), 0.1)
    assert model.dynamics.equations.terms == 8
    turned = model.forecast(np.array([[0.3], [0.3 * np.exp(0.7j)]]), 200)
    np.testing.assert_allclose(turned[0] * np.exp(0.7j), turned[1], atol=1e-5)


def test_a_swap_of_variables_is_kept_exactly():
    def rate(x, y, z):
        return [np.sin(y) - 0.18 * x, np.sin(z) - 0.18 * y, np.sin(x) - 0.18 * z]

    data = noisy(path(rate, [1, 0, 0.3], 0.2, 800), 0.03)
    cycle = {"generators": [{"permute": [1, 2, 0]}]}
    model = symred.fit(data, 0.2, fields=list("xyz"), symmetry=cycle)
    assert_law(model, [{a: -0.18, f"sin({b})": 1} for a, b in ("xy", "yz", "zx")], 0.02)
    there, moved = model.forecast(np.stack([data[0], np.roll(data[0], 1)]), 500)
    np.testing.assert_array_equal(np.roll(there, 1, 1), moved)


@pytest.mark.parametrize("choice", [{"dynamics": "linear"}, {"reducer": "irmae-wd"}])
def test_the_chart_refuses_what_cannot_commute(chaos, choice):
    with pytest.raises(symred.UserError, match="cannot be made to commute"):
        symred.fit(chaos, 0.01, symmetry=MIRROR, chart="equivariant", **choice)


def test_the_symmetry_acts_on_pod_modes_too(chaos):
    modes = {"name": "pod", "dimension": 3}
    model = symred.fit(chaos[:800], 0.01, symmetry=MIRROR, reducer=modes, dynamics="sindy")
    there, mirrored = model.forecast(chaos[0] * np.array([[1, 1, 1], [-1, -1, 1]]), 100)
    np.testing.assert_allclose(there * [-1, -1, 1], mirrored, atol=1e-3)
    np.testing.assert_allclose(there, chaos[:101], atol=0.05)


SPRING = path(lambda x, v: [v, -2 * x - 0.3 * v], [1, 0], 0.05, 300)


def spring(**settings):
    return symred.fit(SPRING, 0.05, fields=["x", "v"], dynamics={"name": "sindy", **settings})


def test_terms_can_be_known_required_and_forbidden():
    plain = {"libraries": [{"degree": 2}]}
    model = spring(known=["x' = v"], required={"v": ["x*v"]}, **plain)
    equations = model.dynamics.equations
    assert equations.coefficients[:, 0].tolist() == [0, 1, 0]
    assert equations.term_names == ["x", "v", "v*x"]
    model = spring(forbidden={"v": ["v"]}, **plain)
    assert "v" not in model.dynamics.equations.inclusion[1]
    assert model.verdict.equations == "approximate"


def test_a_term_of_ones_own_with_constants():
    data = path(lambda h: [2 * np.exp(-3 / h) * (4 - h)], [1.0], 0.02, 300)
    own = {"name": "sindy", "terms": ["exp(-E/h)*(top - h)"], "constants": {"E": 2, "top": 4.5}}
    equations = symred.fit(data, 0.02, fields=["h"], dynamics=own).dynamics.equations
    assert equations.coefficients.tolist() == [[pytest.approx(2, rel=1e-4)]]
    assert equations.library.formulas[0].constants == pytest.approx([3, 4], rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": ["x*w"]}, "w"),
        ({"terms": ["__import__('os')"]}, "function|Cannot read"),
        ({"required": {"q": ["x"]}}, "q"),
        ({"required": {"x": ["v"]}, "forbidden": ["v"]}, "forbidden"),
        ({"constants": {"K": 1}}, "'K' must stand in"),
        ({"known": ["x'' = v"]}, "order 1"),
    ],
)
def test_senseless_wishes_are_refused(settings, message):
    with pytest.raises(symred.UserError, match=message):
        spring(**settings)


def test_exports_keep_names_as_text(tmp_path):
    names = ['a"""\nraise SystemExit', "T_in [%]"]
    symred.fit(SPRING, 0.05, fields=names).save(tmp_path / "model")
    model, module = symred.load(tmp_path / "model"), {}
    exec(model.to_python(), module)
    assert module["NAMES"] == names
    assert module["rates"](0, [1, 2]) == pytest.approx([2, -2.6], rel=1e-5)
    assert r"\dot{\mathrm{T\_in\ [\%]}} &= - 0.3" in model.to_latex()
