import warnings

import numpy as np
import pytest
import sympy

import symred

PLAIN = {"reducer": {"name": "pod", "dimension": 6}, "dynamics": "linear"}
X, T = np.linspace(0, 2 * np.pi, 17), 0.1 * np.arange(100)[:, None]
LINE = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}}
MIRROR = {"translate": ["x"], "generators": [{"reflect": ["x"]}]}


def beating(time, x=X):
    return (
        np.cos(x - 0.7 * time)
        + 0.3 * np.cos(2 * time) * np.sin(2 * (x - 0.7 * time))
        + 0.3 * np.sin(2 * time)
    )


def test_a_wave_with_a_repeated_end_point_is_forecast_in_the_users_frame():
    model = symred.fit(beating(T), 0.1, **LINE, symmetry={"translate": ["x"]}, **PLAIN)
    assert model.dimension == 2
    np.testing.assert_allclose(model.forecast(beating(0, X + 1), 99), beating(T, X + 1), atol=1e-3)


def test_a_complex_field_commutes_with_its_phase_and_with_shifts(tmp_path):
    x = X[:-1] - 0.3 * T
    field = np.exp(1.5j * T) * (1 + 0.5 * np.cos(x) + 0.2 * np.exp(4j * (x + T)))
    symmetry = {"translate": ["x"], "phase": True}
    model = symred.fit(field, 0.1, **LINE, symmetry=symmetry, out=tmp_path, **PLAIN)
    moved = np.exp(2j) * np.roll(field, 5, 1)
    np.testing.assert_allclose(model.forecast(moved[0], 99), moved, atol=2e-3)


def test_a_steady_travelling_wave_needs_only_its_phase(tmp_path):
    brief = {"reducer": "pod", "dynamics.training.steps": 20}
    model = symred.fit(
        np.sin(X - T), 0.1, **LINE, symmetry={"translate": ["x"]}, overrides=brief, out=tmp_path
    )
    np.testing.assert_allclose(model.forecast(np.sin(X), 99), np.sin(X - T), atol=1e-3)
    assert "poor" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_constant_column_and_dependent_terms_leave_the_equations_plain():
    model = symred.fit(np.c_[np.cos(T), np.sin(T), 0 * T + 3], 0.1)
    assert [str(sympy.N(e.rhs, 3)) for e in model.equations()] == ["-1.0*z2(t)", "1.0*z1(t)", "0"]
    assert model.dynamics.equations.trusted


def test_a_field_in_small_units_is_not_compressed_away():
    fields = np.stack([1e3 * np.cos(X - T), 1e-4 * np.cos(2 * X - 3 * T)], 1)
    symmetry = {"generators": [{"sign": -1}]}
    model = symred.fit(fields, 0.1, ["time", "field", "x"], symmetry=symmetry, **PLAIN)
    np.testing.assert_allclose(model.forecast(fields[0], 99)[:, 1], fields[:, 1], atol=1e-6)


@pytest.mark.parametrize("given", ["stacked", "derivatives", "neither"])
def test_a_second_order_system_is_found_however_its_rate_is_given(given):
    runs = [
        size * np.c_[np.sin(2 * T[:n]), 2 * np.cos(2 * T[:n])] for size, n in ((1, 100), (2, 70))
    ]
    values, rates = [run[:, :1] for run in runs], [run[:, 1:] for run in runs]
    arrays = {
        "stacked": ([run[..., None] for run in runs], None),
        "derivatives": (values, rates),
        "neither": (values, None),
    }
    trajectories, derivatives = arrays[given]
    model = symred.fit(
        trajectories, 0.1, ["time", "field"], derivatives=derivatives, order=2, fields=["q"]
    )
    (equation,) = model.equations()
    assert float(equation.rhs / sympy.Function("q")(sympy.Symbol("t"))) == pytest.approx(
        -4, rel=1e-3
    )
    np.testing.assert_allclose(model.forecast([[0], [2]], 30)[:, 0], values[0][:31], atol=5e-3)


@pytest.mark.parametrize(
    ("start", "images"),
    [
        (np.cos(X) + 0.4 * np.cos(2 * X), lambda u: u[:, ::-1]),
        (
            np.cos(X - np.pi / 8) + 0.4 * np.cos(2 * X - np.pi / 4),
            lambda u: np.roll(u[:, :0:-1], 2, 1),
        ),
        (np.cos(2 * X) + 0.4 * np.sin(4 * X), lambda u: np.roll(u[:, :-1], 8, 1)),
        (0 * X + 0.2, lambda u: np.roll(u[:, :-1], 1, 1)),
    ],
)
def test_a_start_that_a_symmetry_fixes_keeps_it(start, images):
    model = symred.fit(
        beating(T) + 0.2 * np.sin(3 * X - 2.1 * T + 1), 0.1, **LINE, symmetry=MIRROR, **PLAIN
    )
    forecast = model.forecast(np.stack([start, beating(0)]), 20)
    np.testing.assert_allclose(images(forecast[0])[:, :16], forecast[0, :, :16], atol=1e-6)
    assert abs(images(forecast[1])[:, :16] - forecast[1, :, :16]).max() > 0.1


@pytest.mark.parametrize(
    ("data", "axes", "message"),
    [
        (np.ones((30, 2, 2, 2)), ["time", "x"], "`axes` names 2"),
        (
            [np.ones((30, 2)), np.full((30, 2), np.inf)],
            None,
            r"\(number 1\).*hold an infinite value at index \(0, 0\)",
        ),
        (np.ones((30, 2)), ["x", "y"], 'must be named "time"'),
        (np.ones((30, 2)), None, "nothing to model"),
    ],
)
def test_bad_arrays_are_named(data, axes, message):
    with pytest.raises(symred.UserError, match=message):
        symred.fit(data, 0.1, axes)


def test_a_fit_without_its_verdict_gives_the_same_model_and_says_that_it_is_unjudged(tmp_path):
    options = {**LINE, "symmetry": {"translate": ["x"]}, **PLAIN}
    judged = symred.fit(beating(T), 0.1, **options)
    with warnings.catch_warnings(action="error", category=symred.ModelWarning):
        symred.fit(beating(T), 0.1, **options, verdict=False).save(tmp_path / "model")
    model = symred.load(tmp_path / "model")
    np.testing.assert_array_equal(model.forecast(beating(0), 50), judged.forecast(beating(0), 50))
    assert model.verdict.warnings == [str(model.verdict)] and model.verdict.horizon is None
    assert "without a verdict" in model.verdict.headline
    assert model.score(beating(T + 10)).verdict.warnings == []
    with pytest.raises(symred.UserError, match="needs the verdict"):
        symred.fit(beating(T), 0.1, **options, verdict=False, out=tmp_path / "run")


def test_pod_keeps_the_faint_modes_that_are_asked_for():
    field = np.cos(X - T) + 1e-3 * np.cos(2 * X - 3 * T)
    model = symred.fit(
        field, 0.1, **LINE, reducer={"name": "pod", "dimension": 4}, dynamics="linear"
    )
    assert model.dimension == 4
    np.testing.assert_allclose(model.forecast(field[0], 99), field, atol=5e-5)
