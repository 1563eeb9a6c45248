"""A model does not depend on offsets, units, the order of named things, or a grid's stretching."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import symred

T, X = 0.1 * np.arange(200)[:, None], np.linspace(0, 2 * np.pi, 32, endpoint=False)
FIELDS = np.stack([np.cos(X - T) + 0.3 * np.sin(2 * X + 1.7 * T), np.sin(3 * X - 0.6 * T)], 1)
TRUNCATED = {"reducer": {"name": "pod", "dimension": 4}, "dynamics": "linear"}
FEW = settings(max_examples=5)
SCALES = st.floats(-25, 20).map(lambda power: 10**power)
OFFSETS = st.sampled_from([0, -3, 50, 1e3, 2e7])


def forecast(runs, start, **options):
    return symred.fit(runs, 0.1, ["time", "field", "x"], **TRUNCATED, **options).forecast(start, 50)


@FEW
@given(st.tuples(SCALES, SCALES), st.tuples(OFFSETS, OFFSETS))
def test_a_truncated_model_of_fields_is_the_same_in_any_units(scales, offsets):
    scale, offset = np.c_[list(scales)], np.c_[list(offsets)]
    moved = forecast(scale * (FIELDS + offset), scale * (FIELDS[0] + offset))
    np.testing.assert_allclose(moved / scale - offset, forecast(FIELDS, FIELDS[0]), atol=1e-3)


@FEW
@given(
    st.tuples(SCALES, SCALES, SCALES),
    st.tuples(OFFSETS, OFFSETS, OFFSETS),
    st.sampled_from([1e-9, 1, 1e6]),
)
def test_equations_forecast_the_same_in_any_units(lorenz, scale, offset, time):
    model = symred.fit(scale * (lorenz[:1500] + offset), 0.01 * time)
    path = model.forecast(scale * (lorenz[2000] + offset), 50) / scale - offset
    np.testing.assert_allclose(path, lorenz[2000:2051], atol=0.02)
    assert not model.verdict.warnings


@FEW
@given(st.permutations(["time", "x", "y"]), st.permutations(["u", "v"]))
def test_a_model_is_the_same_in_any_order_of_named_axes(dims, names):
    grids = FIELDS.reshape(200, 2, 4, 8)
    data = xarray.Dataset(
        {n: (("time", "x", "y"), grids[:, i]) for i, n in enumerate("uv")}, {"time": T[:, 0]}
    )
    first, second = (
        symred.fit(given, **TRUNCATED).forecast(data.isel(time=0), 50)
        for given in (data, data[list(names)].transpose(*dims))
    )
    xarray.testing.assert_allclose(first, second, atol=1e-3)


@FEW
@given(st.permutations("txyz"))
def test_a_model_is_the_same_in_any_order_of_columns(lorenz, names):
    frame = pd.DataFrame(lorenz[:1500], columns=list("xyz")).assign(t=0.01 * np.arange(1500))
    model = symred.fit(frame[list(names)])
    np.testing.assert_allclose(model.forecast(frame.iloc[0], 50), lorenz[:51], atol=0.01)


def channel(y):
    """A wall mode with less energy than the core's, on far more of a stretched grid's points."""
    wall, core = 2 * np.exp(-10 * (1 - y**2)), np.cos(np.pi * y / 2)
    return xarray.DataArray(wall * np.cos(T) + core * np.sin(2 * T), {"time": T[:, 0], "y": y})


def lost_energy(y, **options):
    model = symred.fit(
        channel(y), reducer={"name": "pod", "dimension": 1}, dynamics="linear", **options
    )
    missed = model.reconstruct(channel(y)) - channel(y)
    return abs(float((missed**2).integrate("y").mean() / (channel(y) ** 2).integrate("y").mean()))


@FEW
@given(st.floats(0.5, 3))
def test_a_stretched_grid_gives_the_model_of_an_even_one(stretch):
    even = np.linspace(-1, 1, 201)
    stretched = np.tanh(stretch * even) / np.tanh(stretch)
    assert lost_energy(stretched) == pytest.approx(lost_energy(even), abs=0.01)


def test_chebyshev_points_are_weighted_unless_told_otherwise(tmp_path, command):
    y = np.cos(np.pi * np.arange(65) / 64)
    best = lost_energy(np.linspace(-1, 1, 201))
    assert lost_energy(y) == pytest.approx(best, abs=0.01)
    assert lost_energy(y, weights=abs(np.gradient(y))) == pytest.approx(best, abs=0.01)
    assert lost_energy(y, weights=False) > 1.5 * best

    np.savez(tmp_path / "a.npz", u=channel(y), y=y, t=T)
    drafted = command("inspect", tmp_path / "a.npz")[1]
    assert "periodic" not in drafted
    assert "unevenly spaced" in drafted
    with pytest.raises(symred.UserError, match="unevenly spaced"):
        symred.fit(channel(y), periodic={"y": 2.0})


def test_fields_keep_their_sizes_if_they_share_a_unit_and_it_is_said_if_not(caplog):
    unlike = FIELDS * [[1], [0.01]]

    def small_field_is_kept(**options):
        return abs(forecast(unlike, unlike[0], **options)[:, 1] - unlike[:51, 1]).max() < 2e-3

    with caplog.at_level(logging.WARNING):
        assert not small_field_is_kept(units="m/s")
        assert not small_field_is_kept(data={"scales": [1, 1]})
        assert "scaled" not in caplog.text
        assert small_field_is_kept(fields=["u", "v"])
    assert "v × 104" in caplog.text


@pytest.mark.parametrize("symmetry", [{}, {"translate": ["x"]}])
def test_a_small_wave_on_a_large_offset_is_scored_on_the_users_numbers(tmp_path, symmetry):
    wave = 101325 + 0.005 * np.cos(X - T)
    line = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}, "symmetry": symmetry}
    model = symred.fit(wave, 0.1, **line, reducer="pod", dynamics="linear", out=tmp_path)
    assert model.dimension <= 2
    assert not model.verdict.warnings
    np.testing.assert_allclose(model.forecast(wave[0], 199), wave, 0, 1e-6)
    scored = json.loads((tmp_path / "metrics.json").read_text())["reconstruction"]["mse"]
    assert scored == pytest.approx(
        np.mean((model.reconstruct(wave[160:]) - wave[160:]) ** 2), 0.05, 1e-21
    )


@pytest.mark.parametrize("dynamics", ["sindy", "linear"])
def test_a_slow_decay_on_an_offset_decays(dynamics):
    cooling = 300 + 0.5 * np.exp(-0.02 * 0.001 * np.arange(5000))
    model = symred.fit(cooling, 0.001, dynamics=dynamics)
    np.testing.assert_allclose(model.forecast(cooling[:1], 4999)[:, 0], cooling, 0, 1e-4)


def test_a_passive_pressure_leaves_the_other_equations_as_they_are(solved):
    def rate(x, y, z, p):
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z, 0.002 * x - 2 * p]

    data = solved(rate, [-8, 7, 27, 0], 0.01, 3000) + np.array([0, 0, 0, 101325])
    model = symred.fit(data, 0.01)
    assert model.dynamics.equations.coefficients[:, :3].count_nonzero() == 7
    np.testing.assert_allclose(model.forecast(data[0], 50)[:, 3], data[:51, 3], 0, 1e-5)


@pytest.mark.parametrize("amplitude", [1e20, 1e-25])
def test_a_simulated_system_may_have_any_amplitude(fit, amplitude):
    brief = {
        "data.snapshots": 1000,
        "reducer": {"name": "pod", "dimension": 6},
        "dynamics": "linear",
    }
    model = fit(brief | {"system.amplitude": amplitude}, "lorenz")
    system = symred.system("lorenz", amplitude=amplitude)
    states = system.observe(system.starts(5, np.random.default_rng(0))).numpy()
    np.testing.assert_allclose(model.reconstruct(states) / amplitude, states / amplitude, atol=1e-4)
