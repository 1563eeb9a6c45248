"""Translation along an open axis, against pulses and fronts in closed form."""

import warnings

import numpy as np
import pytest
import torch
import xarray as xr

import symred
from symred.data.layout import Axis, Layout
from symred.symmetry.actions import OpenShift

X, TIMES = np.linspace(-40, 40, 256), 0.1 * np.arange(400)
LINE = {"axes": ["time", "x"], "symmetry": {"translate": ["x"]}}
LINEAR = {"reducer": {"name": "pod", "dimension": 2}, "dynamics": "linear"}


@pytest.fixture(scope="module")
def model(moving):
    return symred.fit(moving.breathing_pulse(X, TIMES), 0.1, **LINE, **LINEAR)


@pytest.mark.parametrize("distance", [0.0, 0.123, -7.7, 45.0, 500.0])
@pytest.mark.parametrize("x", [X, X[::-1]])
def test_the_far_fields_come_in_at_the_ends(moving, x, distance):
    shift = OpenShift(Layout(axes=[Axis(name="x", size=256, coordinates=tuple(x))]), "x")
    front = torch.from_numpy(moving.breathing_front(x, 0.0, -20))
    moved = shift.act(front, torch.tensor([distance / shift.unit]))
    with np.errstate(over="ignore"):
        assert moved.numpy() == pytest.approx(moving.breathing_front(x, 0, distance - 20), abs=1e-5)


def test_a_forecast_beyond_the_stretch_that_training_saw(moving, model, tmp_path):
    start, later = moving.breathing_pulse(X, [70.0, 100.0])
    model.save(tmp_path)
    with warnings.catch_warnings(action="error"):
        assert symred.load(tmp_path).forecast(start, 300)[-1] == pytest.approx(later, abs=0.05)
    assert not model.verdict.warnings


def test_a_forecast_says_when_its_pattern_reaches_the_boundary(moving, model):
    starts = moving.breathing_pulse(X, [0.0, 100.0])
    # The second pulse is 15 from the end, about 7 wide, and moves by 0.05 in a step.
    with pytest.warns(symred.ModelWarning, match=r"1 of 2 forecasts.*'x' at step 1[3-8]\d"):
        ends = model.forecast(starts, 700)[:, -1]
    assert ends[1] == pytest.approx(3, abs=1e-3)  # It has left, and has not come round again.


@pytest.mark.parametrize("noise", [0.0, 0.05])
def test_the_position_of_a_steady_front_in_a_channel(noise):
    y, t = np.linspace(0, 1, 5), TIMES[:, None, None]
    data = 300 + (1 + y) * np.tanh((X[:, None] + 20 - 0.8 * t) / 2)
    data += noise * np.random.default_rng(0).standard_normal(data.shape)
    labelled = xr.DataArray(data, {"time": TIMES, "x": X, "y": y})
    model = symred.fit(labelled, symmetry={"translate": ["x"]}, **LINEAR)
    phases, unit = model.encode(labelled).phase[:, 0], model.chart.symmetry.units[0]
    assert unit * phases == pytest.approx(0.8 * TIMES - 20, abs=1e-3 + 2 * noise)
    assert "a steady pattern that moves by 0.8" in str(model.verdict).replace("0.799", "0.8")


def test_a_mirror_sends_a_front_the_other_way():
    def front(x, times):
        return np.tanh((x + 20 - 0.5 * np.reshape(times, (-1, 1))) / 2)

    symmetry = {"translate": ["x"], "generators": [{"reflect": ["x"]}]}
    model = symred.fit(front(X, TIMES), 0.1, ["time", "x"], symmetry=symmetry, **LINEAR)
    start, later = front(-X, [60.0, 90.0])
    assert model.forecast(start, 300)[-1] == pytest.approx(later, abs=1e-3)


def test_a_wave_packet_loses_its_position_and_its_phase():
    t = TIMES[:, None]
    packet = np.exp(1j * (2 * X - 1.5 * t)) / np.cosh((X + 15 - 0.7 * t) / 2)
    reduced = symred.reduce(packet, ["time", "x"], symmetry={"translate": ["x"], "phase": True})
    assert abs(reduced.pattern - reduced.pattern[0]).max() < 1e-3
    assert reduced.shift[:, 0] == pytest.approx((0.7 * TIMES - 15) / (X[1] - X[0]), abs=1e-3)


def test_a_field_that_lacks_only_its_period_is_told_so():
    wave = np.cos(X - TIMES[:, None])
    with pytest.raises(symred.UserError, match=r"not periodic.*vary at its ends.*`periodic`"):
        symred.fit(wave, 0.1, **LINE, **LINEAR)


def test_uneven_points_and_random_copies_are_refused(moving):
    data = moving.breathing_pulse(X, TIMES)
    with pytest.raises(symred.UserError, match="push the pattern off"):
        symred.fit(data, 0.1, **LINE, **LINEAR, chart="augment")
    uneven = xr.DataArray(data, {"time": TIMES, "x": np.sinh(X / 20)})
    with pytest.raises(symred.UserError, match="not evenly spaced"):
        symred.fit(uneven, symmetry={"translate": ["x"]}, **LINEAR)
