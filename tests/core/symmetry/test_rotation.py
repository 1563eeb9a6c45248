"""Continuous rotation, against patterns that are turned in closed form."""

import numpy as np
import pytest
import torch

import symred
from symred.data.layout import Axis, Layout
from symred.symmetry.actions import FieldRotation, PlaneRotation, Turning

TIMES = 0.1 * np.arange(300)
LINEAR = {"reducer": {"name": "pod", "dimension": 2}, "dynamics": "linear"}
GRID, ROTATE = ["time", "x", "y"], {"rotate": ["x", "y"]}


def rotation(*leading, size=40, **turning):
    line = tuple(np.linspace(-1.5, 1.5, size))
    axes = [*leading, *(Axis(name=name, size=size, coordinates=line) for name in "xy")]
    return PlaneRotation(Layout(axes=axes), "rotation", Turning(plane=("x", "y"), **turning))


def turn(action, field, angle):
    return action.act(torch.from_numpy(field), torch.tensor([angle])).numpy()


@pytest.mark.parametrize("angle", [0.0, 0.9, -2.5, 40.0])
def test_a_scalar_field_turns_from_x_toward_y(moving, angle):
    x, y = moving.square(40)
    turned = turn(rotation(), moving.turning_wave(x, y, 1.0), angle)
    assert moving.miss(turned, moving.turning_wave(x, y, 1.0, angle)) < 3e-3


def test_it_turns_about_the_given_centre(moving):
    x, y = moving.square(40)
    blob = lambda a, b: np.exp(-12 * ((x - a) ** 2 + (y - b) ** 2))[None]  # noqa: E731
    turned = turn(rotation(center=(0.2, -0.1)), blob(0.5, -0.1), np.pi / 2)
    assert moving.miss(turned, blob(0.2, 0.2)) < 3e-3


def test_the_gradient_of_a_field_turns_as_a_vector(moving):
    x, y = moving.square(40)

    def gradient(a, b):
        return np.stack([x - a, y - b])[None] * np.exp(-8 * ((x - a) ** 2 + (y - b) ** 2))

    action = rotation(Axis(name="field", size=2, labels=("u", "v")), vectors=[("u", "v")])
    expected = gradient(0.3 * np.cos(2), 0.3 * np.sin(2))
    assert moving.miss(turn(action, gradient(0.3, 0), 2.0), expected) < 3e-3


@pytest.mark.parametrize("seed", range(3))
def test_turns_compose_exactly_on_resolved_states_and_turn_each_mode(seed):
    rng, action = (
        np.random.default_rng(seed),
        rotation(Axis(name="field", size=3), vectors=[(0, 2)]),
    )
    states = action.resolved(torch.from_numpy(rng.standard_normal((4, 3, 40, 40))))
    first, second = torch.from_numpy(rng.uniform(-7, 7, (2, 4)))
    once = action.act(states, first)
    assert torch.allclose(action.act(once, second), action.act(states, first + second), atol=1e-9)
    assert torch.allclose(action.mean(once), action.mean(states), atol=1e-9)
    for mode in action.slice_modes([action], states, None):
        expected = mode.coefficient(states) * torch.exp(-1j * mode.mode * first)
        assert torch.allclose(mode.coefficient(once), expected, atol=1e-8)


def test_derivatives_pass_through_the_interpolation():
    action, angle = rotation(size=16), torch.tensor([0.4], dtype=torch.float64)
    state = torch.randn(1, 16, 16, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    inputs = (state.requires_grad_(), angle.requires_grad_())
    assert torch.autograd.gradcheck(action.act, inputs, check_forward_ad=True, fast_mode=True)


@pytest.mark.parametrize("generators", [[], [{"reflect": ["y"]}]])
def test_a_forecast_from_a_turned_start(moving, generators, tmp_path):
    x, y = moving.square(36)
    symmetry = ROTATE | {"generators": generators}
    symred.fit(moving.turning_wave(x, y, TIMES), 0.1, GRID, symmetry=symmetry, **LINEAR).save(
        tmp_path
    )
    model = symred.load(tmp_path)
    start, later = moving.turning_wave(x, -y if generators else y, [50.0, 70.0], angle=2.2)
    assert moving.miss(model.forecast(start, 200)[-1], later) < 0.02
    assert "rests on interpolation" in str(model.verdict)
    assert "relative equilibrium" not in str(model.verdict)


def test_a_forecast_on_scattered_points(moving):
    x, y = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 1500))
    cloud = {"axes": ["time", "point"], "points": {"x": x, "y": y}}
    model = symred.fit(moving.turning_wave(x, y, TIMES), 0.1, **cloud, symmetry=ROTATE, **LINEAR)
    start, later = moving.turning_wave(x, y, [50.0, 70.0], angle=-1.0)
    assert moving.miss(model.forecast(start, 200)[-1], later) < 0.02


def arms(x, y, count):
    r, theta = np.hypot(x, y), np.arctan2(y, x) - 0.6 * TIMES[:100, None, None]
    return 20 + np.tanh(2 * r) ** count * np.cos(count * theta - 2 * r)


@pytest.mark.parametrize(("count", "radius"), [(1, None), (3, None), (1, 10)])
def test_a_spiral_that_fills_the_corners_is_steady_on_its_disc(moving, count, radius):
    x, y = moving.square(32)
    reduced = symred.reduce(data := arms(x, y, count), GRID, symmetry=ROTATE | {"radius": radius})
    assert np.diff(reduced.phase[:, 0]) == pytest.approx(0.06, rel=1e-3)
    assert (np.isnan(reduced.pattern[0]) == (np.hypot(x, y) / (3 / 31) > (radius or 15.5))).all()
    assert np.nanmax(reduced.pattern.std(0)) < 0.02
    assert reduced.restore() == pytest.approx(data)


def test_a_hole_and_a_rim_of_missing_points_are_left_out(moving):
    x, y = moving.square(40)
    data = np.where(abs(np.hypot(x, y) - 0.9) < 0.5, arms(x, y, 1), np.nan)
    model = symred.fit(data, 0.1, GRID, symmetry=ROTATE, **LINEAR)
    assert np.nanmax(abs(model.forecast(data[0], 99) - data)) < 0.02
    assert "relative equilibrium: a steady pattern that moves by 0.6 radians" in str(model.verdict)


def test_variables_turn_about_their_centre_and_rates_about_zero():
    layout = Layout(axes=[Axis(name="field", size=3)], order=2)
    action = FieldRotation(layout, "rotation", Turning(plane=(0, 2), center=(1, 10)))
    turned = turn(action, np.array([[[3.0, 7, 10], [1, 5, 0]]]), np.pi / 2)
    assert turned == pytest.approx(np.array([[[1, 7, 12], [0, 5, 1]]]), abs=1e-6)


def test_the_law_of_turning_variables_holds_at_angles_that_the_data_lacks():
    def spiral(radius, angle):
        r = (1 + (radius**-2 - 1) * np.exp(-2 * TIMES[:60] / 2)) ** -0.5
        turned = angle + 0.1 * TIMES[:60]
        return np.stack([3 + r * np.cos(turned), r * np.sin(turned) - 1], 1)

    symmetry = {"rotate": [0, 1], "center": [3, -1]}
    model = symred.fit([spiral(0.1, 0), spiral(2, 0.3)], 0.1, symmetry=symmetry)
    assert model.summary.components["chart"] == "equivariant"
    assert model.forecast(spiral(0.5, 3)[0], 59) == pytest.approx(spiral(0.5, 3), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"symmetry": {"rotate": ["x", "z"]}}, "Unknown axis 'z'"),
        ({"symmetry": {"rotate": ["x", "x"]}}, "twice"),
        ({"symmetry": ROTATE | {"center": [0, 0]}}, "the largest disc"),
        ({"symmetry": ROTATE | {"vectors": [["u", "v"]]}}, "only one field"),
        ({"symmetry": {"vectors": [[0, 1]]}}, "belong to `rotate`"),
        ({"symmetry": ROTATE | {"translate": ["x"]}}, "another continuous"),
        (
            {"symmetry": ROTATE | {"center": [10, 12], "generators": [{"reflect": ["x"]}]}},
            "pass through the centre",
        ),
        ({"symmetry": ROTATE, "chart": "equivariant", "dynamics": "quadratic"}, "commute"),
    ],
)
def test_what_cannot_be_turned_is_refused(moving, options, cause):
    with pytest.raises(symred.UserError, match=cause):
        symred.fit(arms(*moving.square(24), 1), 0.1, GRID, **LINEAR | options)


def test_errors_of_interpolation_are_no_coordinates_and_no_fault(moving):
    x, y = moving.square(28)
    data = np.exp(-3 * (x**2 + y**2)) * (arms(x, y, 2) - 20)
    model = symred.fit(data, 0.1, GRID, symmetry=ROTATE, reducer="pod", dynamics="linear")
    assert model.dimension <= 3  # They fill over ten modes.
    assert not model.verdict.warnings
