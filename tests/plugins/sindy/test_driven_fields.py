"""Equations of fields under parameters and inputs."""

import numpy as np
import pytest
import sympy
import torch

import symred
from symred.data.controls import ControlSpace
from symred.io.objects import recording_of
from symred_plugins.sindy.fields.discovery import discover


def found_in(case, data):
    runs = recording_of(data, case.arguments()).whole(case.dt)
    space = ControlSpace.of(runs.layout, runs.controls, {})
    return discover(runs, np.random.default_rng(0), space=space)


def mirror(**moved):
    return {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1, **moved}]}


def mirrored(states):
    return -np.roll(states[..., ::-1], 1, -1)


@pytest.mark.parametrize(
    ("name", "kind", "noise", "error"),
    [
        ("stirred_burgers", "held", 0, 1e-5),
        ("stirred_burgers", "linear", 0, 1e-5),
        ("pumped_waves", "smooth", 0.05, 0.02),
        ("seasons", "held", 0.05, 0.02),
    ],
)
def test_inputs_appear_by_name_and_their_kind_is_settled(field_sets, name, kind, noise, error):
    case = getattr(field_sets, name)(kind)
    found = found_in(case, case.noisy(noise))
    assert field_sets.worst_error(found.equations, case.truth) < error
    assert found.equations.identified
    assert noise or set(found.space.between.values()) == {kind}


@pytest.fixture(scope="module")
def streams(field_sets, tmp_path_factory):
    """Fitted at two speeds of one sign, and then saved and loaded."""
    speeds, folder = [0.2, 0.5], tmp_path_factory.mktemp("streams")
    cases = [field_sets.pushed_cells("held", 250, i, speed) for i, speed in enumerate(speeds)]
    given = cases[0].arguments() | {
        "inputs": {"a": [case.said["inputs"]["a"] for case in cases]},
        "parameters": {"c": speeds},
        "symmetry": mirror(inputs={"a": -1}, parameters={"c": -1}),
    }
    symred.fit([case.data for case in cases], dynamics="pde", **given).save(folder)
    return symred.load(folder)


def test_a_force_and_a_speed_that_the_mirror_flips_are_found(field_sets, streams):
    other = field_sets.pushed_cells("held", 41, 7, -0.35)
    truth = [other.truth[0] | {"c*u_x": -1}]
    assert field_sets.worst_error(streams.dynamics.field_equations, truth) < 1e-3
    assert streams.verdict.equations == "identified"
    assert sympy.Function("a")(sympy.Symbol("t")) in streams.equations()[0].atoms(sympy.Function)
    forecast = streams.forecast(other.data[0], 40, parameters={"c": -0.35}, **other.said)
    np.testing.assert_allclose(forecast, other.data, atol=1e-3)
    with pytest.raises(symred.UserError, match="no single system"):
        streams.to_system()


def test_the_forecast_commutes_with_the_mirror_of_state_and_controls(field_sets, streams):
    other = field_sets.pushed_cells("held", 21, 7)
    start, force = other.data[0], other.said["inputs"]["a"]
    both = streams.forecast(
        np.stack([start, mirrored(start)]),
        20,
        parameters={"c": [0.3, -0.3]},
        inputs={"a": np.stack([force, -force])},
    )
    np.testing.assert_allclose(both[1], mirrored(both[0]), atol=1e-7)


def test_gradients_reach_the_parameter(field_sets, streams):
    start = torch.from_numpy(field_sets.pushed_cells(count=1).data)
    module = streams.to_torch()

    def stepped(speed):
        return module(start, parameters={"c": speed}, inputs={"a": torch.zeros(2)})[0, 5]

    speed = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    (slope,) = torch.autograd.grad(stepped(speed), speed)
    assert float(slope) == pytest.approx(float(stepped(0.31) - stepped(0.29)) / 0.02, rel=1e-2)


def test_an_actuator_keeps_its_shape_and_a_steady_bias_is_told_apart_by_the_mirror(field_sets):
    x, k = field_sets.TAU * np.arange(64) / 64, field_sets.waves(64, field_sets.TAU)
    bump = np.exp(4 * np.cos(x) - 4)

    def run(seed, bias):
        def nonlinear(v, u):
            force = np.fft.fft(u * (bump - bump.mean()) + 0.5 * np.sin(x) + bias * np.cos(3 * x))
            return force - 0.5j * k * (abs(k) < 21) * np.fft.fft(np.fft.ifft(v).real ** 2)

        inputs = {"u": field_sets.signal(seed, 400, 0.05, period=2.0)}
        start = 0.5 * field_sets.smooth([64], seed, 3)
        return field_sets.driven(start, -0.3 * k**2, nonlinear, inputs, 0.05, 4, 380, 20)

    (data, said), (other, later) = run(0, 0.4), run(1, -0.4)
    flipped = {"reflect": ["x"], "sign": -1, "inputs": {"u": -1}, "parameters": {"b": -1}}
    model = symred.fit(
        data,
        0.05,
        ["time", "x"],
        periodic={"x": field_sets.TAU},
        parameters={"b": 0.4},
        symmetry={"generators": [flipped]},
        dynamics="pde",
        **said,
    )
    assert model.dynamics.field_equations.count == 5
    forecast = model.forecast(other[0], 379, parameters={"b": -0.4}, **later)
    np.testing.assert_allclose(forecast, other, atol=1e-3)


def test_a_quarter_turn_that_exchanges_inputs_teaches_one_from_the_other(field_sets):
    """The stream `b` never flows in the data, and the symmetry alone tells what it does."""
    kx, ky = np.meshgrid(*[field_sets.waves(16, field_sets.TAU)] * 2, indexing="ij")
    x, y = np.meshgrid(*[field_sets.TAU * np.arange(16) / 16] * 2, indexing="ij")

    def run(seed, inputs):
        start = field_sets.smooth([16, 16], seed, 4)
        return field_sets.driven(start, -0.02 * (kx**2 + ky**2), pushed, inputs, 0.05, 4, 150, 0)

    def pushed(v, a, b):
        return -1j * (a * kx + b * ky) * v + np.fft.fft2(a * np.sin(x) + b * np.sin(y))

    swings = [field_sets.signal(seed, 150, 0.05, period=2.0) for seed in range(2)]
    data, said = run(0, {"a": swings[0], "b": lambda n, s: 0.0})
    other, later = run(1, {"a": swings[1], "b": swings[0]})
    turn = {"swap": ["x", "y"], "reflect": ["x"], "inputs": {"a": "-b", "b": "a"}}
    square = {"axes": ["time", "x", "y"], "periodic": dict.fromkeys("xy", field_sets.TAU)}
    model = symred.fit(
        data, 0.05, **square, **said, symmetry={"generators": [turn]}, dynamics="pde"
    )
    assert model.dynamics.field_equations.count == 6
    np.testing.assert_allclose(model.forecast(other[0], 149, **later), other, atol=1e-3)
