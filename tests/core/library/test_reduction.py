import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import symred

X = np.linspace(0, 2 * np.pi, 32, endpoint=False)
T = 0.1 * np.arange(150)[:, None]
LINE = {"periodic": {"x": 2 * np.pi}}
MIRROR = {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]}


def shape(x, t=T):
    return 300 + np.cos(x) + 0.3 * np.sin(2 * t) * np.cos(2 * x) + 0.2 * np.sin(3 * x)


def test_a_travelling_pattern_stands_still_and_its_phase_runs_on():
    found = symred.reduce(
        shape(X - 0.7 * T).T, ["x", "time"], **LINE, symmetry={"translate": ["x"]}
    )
    np.testing.assert_allclose(found.pattern, shape(X).T, 0, 1e-9)
    np.testing.assert_allclose(found.phase, 0.7 * T, 0, 1e-9)
    np.testing.assert_allclose(found.restore(found.pattern + 1), 1 + shape(X - 0.7 * T).T, 0, 1e-9)


@given(st.floats(-3, 3), st.integers(0, 2**16))
def test_copies_share_a_pattern_and_any_data_is_restored(shift, seed):
    data = [shape(X - T) - 300, 300 - shape(shift - X - T)]
    found = symred.reduce(data, ["time", "x"], **LINE, symmetry=MIRROR)
    np.testing.assert_allclose(*found.pattern, 0, 1e-9)
    assert (found.element[0] != found.element[1]).all()

    noise = np.random.default_rng(seed).standard_normal((2, 5, 32)).astype(np.float32)
    restored = symred.reduce(noise, ["time", "x"], **LINE, symmetry=MIRROR).restore()
    assert restored.dtype == np.float32
    np.testing.assert_allclose(restored, noise, 0, 1e-6)


def test_labels_are_kept_and_uneven_times_do_not_matter():
    times = T[:, 0] ** 1.1
    u = xarray.DataArray(shape(X - T), {"t": times, "x": X}, ["t", "x"], attrs={"units": "K"})
    data = xarray.Dataset({"u": u.T, "v": 2 * u})
    found = symred.reduce(data, **LINE, symmetry={"translate": ["x"]})
    xarray.testing.assert_allclose(found.restore(), data)
    assert (found.pattern.u.dims, found.pattern.u.attrs) == (("x", "t"), {"units": "K"})
    assert (found.phase.dims, found.element.t.values.tolist()) == (("t", "shift"), times.tolist())
    np.testing.assert_allclose(found.phase, T, 0, 1e-9)


def test_a_complex_field_gives_up_its_phase():
    field = (2 + np.cos(X)) * np.exp(1.3j * T)
    found = symred.reduce(field, ["time", "x"], symmetry={"phase": True})
    np.testing.assert_allclose(found.pattern, abs(field), 0, 1e-9)
    np.testing.assert_allclose(found.phase, 1.3 * T, 0, 1e-9)


def test_the_wings_of_the_lorenz_attractor_are_laid_over_each_other(lorenz):
    found = symred.reduce(lorenz, symmetry={"generators": [{"sign": [-1, -1, 1]}]})
    signs = np.where(found.element[:, None], [-1, -1, 1], 1)
    np.testing.assert_allclose(found.pattern * signs, lorenz, 0, 1e-9)
    assert abs(found.pattern[:, 0].mean()) == pytest.approx(abs(lorenz[:, 0]).mean(), rel=0.02)
