"""Scattered points: their weights, interpolation, and the ways in."""

import numpy as np
import pytest
import xarray

import symred
from symred.data.layout import Axis, Layout
from symred.data.points import Points
from symred.io.observables import observable

SIMPLE = {"reducer": {"name": "pod", "dimension": 2}, "dynamics": "linear"}


def cloud(count, dimensions=2, seed=0):
    rows = np.random.default_rng(seed).uniform(-1, 1, (dimensions, count))
    return dict(zip("xyz", rows, strict=False))


def wave(x, y, steps=60):
    return np.cos(2 * x + y - 0.2 * np.arange(steps)[:, None])


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_interpolation_is_of_fourth_order(dimensions):
    targets = np.random.default_rng(1).uniform(-0.7, 0.7, (300, dimensions))
    errors = []
    for count in (n**dimensions for n in {1: (30, 60), 2: (20, 40), 3: (8, 16)}[dimensions]):
        points = Points.scattered(cloud(count, dimensions))
        matrix = points.interpolation(targets)
        found = matrix @ np.sin(2 * points.positions.numpy().sum(1))
        errors.append(np.median(abs(found - np.sin(2 * targets.sum(1)))))
        assert points.contains(targets).all()
    assert errors[1] < errors[0] / 10


def test_derivatives_are_those_of_a_cubic():
    x, y = (rows := cloud(400)).values()
    points = Points.scattered(rows)
    for along, exact in (((0,), 2 * x * y), ((0, 0), 2 * y), ((0, 1), 2 * x)):
        found = points.interpolation(points.positions, along) @ (x * x * y)
        assert np.median(abs(found - exact)) < 1e-3


def test_a_hole_has_no_weight_and_is_outside():
    x, y = cloud(6000).values()
    kept = np.hypot(x, y) > 0.4
    points = Points.scattered({"x": x[kept], "y": y[kept]})
    assert float(points.weights.sum()) == pytest.approx(4 - np.pi * 0.16, rel=0.04)
    inside = points.contains([[0, 0], [0.2, 0.1], [0.6, 0], [1.2, 0]])
    assert inside.tolist() == [False, False, True, False]


def test_a_stretched_grid_gets_the_trapezoidal_rule():
    x, y = np.linspace(0, 1, 12), np.linspace(0, 1, 60) ** 3
    rows = [row.ravel() for row in np.meshgrid(x, y, indexing="ij")]
    exact = np.outer(*(np.convolve(np.diff(row), [0.5, 0.5]) for row in (x, y))).ravel()
    found = Points.scattered(dict(zip("xy", rows, strict=True))).weights.numpy()
    assert np.median(abs(found / exact - 1)) < 1e-6
    assert found.sum() == pytest.approx(1, rel=1e-3)


def test_points_in_one_place_share_its_weight_and_are_told_apart():
    points = Points.scattered({"x": [0, 1, 1, 3], "y": [5, 5, 5, 5]})
    assert points.weights.tolist() == pytest.approx([0.5, 0.75, 0.75, 1])
    targets = np.array([[1, 5], [3, 5], [1, 5], [1, 5], [2, 5]])
    assert points.places_of(targets).tolist() == [1, 3, 2, -1, -1]


def test_a_model_keeps_its_points(tmp_path):
    data = wave(**(rows := cloud(3000)))
    model = symred.fit(data, 0.1, ["time", "point"], points=rows, **SIMPLE)
    model.save(tmp_path)
    again = symred.load(tmp_path)
    assert again.layout == model.layout
    assert np.array_equal(again.layout.points.positions[:, 1], rows["y"])
    assert np.allclose(again.forecast(data[0], 59), data, atol=1e-3)
    assert (tmp_path / "model.json").stat().st_size < 30_000


def test_labelled_data_brings_its_points():
    rows = cloud(200)
    labels = {name: ("node", row) for name, row in rows.items()} | {"time": np.arange(60) / 10}
    data = xarray.DataArray(wave(**rows), labels, ["time", "node"])
    model = symred.fit(data, **SIMPLE)
    assert model.layout.points == Points.scattered(rows, "node")
    with pytest.raises(symred.UserError, match="contradicts"):
        symred.fit(data, points={"x": rows["y"], "y": rows["x"]})


def test_given_weights_replace_those_of_the_spacing():
    rows, weights = cloud(50), np.arange(1.0, 51)
    reduced = symred.reduce(wave(**rows), points=rows, weights=weights, symmetry={})
    assert np.array_equal(reduced.chart.symmetry.layout.points.weights, weights)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ({"x": np.arange(49), "y": np.arange(49)}, "gives 49 points"),
        ({"x": np.arange(50), "y": np.arange(49)}, "one length"),
        ({"x": np.full(50, np.nan)}, "finite"),
        ({"x": np.zeros(50)}, "one place"),
        (np.zeros((50, 4)), "one to three"),
    ],
)
def test_bad_points_are_refused(points, cause):
    with pytest.raises(symred.UserError, match=cause):
        symred.fit(wave(**cloud(50)), 0.1, points=points)


def test_a_formula_may_differentiate_on_the_points():
    x, y = (rows := cloud(2000)).values()
    points = Points.scattered(rows)
    fields = Axis(name="field", size=2, labels=("u", "v"))
    layout = Layout(axes=[fields, Axis(name="point", size=2000, points=points)])
    spin = observable("spin", "v_x - u_y + x^2", layout, None)
    assert float(spin(layout.read([-y, x])[0])) == pytest.approx(2 + 1 / 3, rel=0.01)
