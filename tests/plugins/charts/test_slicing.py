import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.symmetry.slices import turning

X, T = np.arange(16) * np.pi / 8, 0.1 * np.arange(400)[:, None]
LINE = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}}
MIRROR = {"translate": ["x"], "generators": [{"reflect": ["x"], "sign": -1}]}
POD = {"name": "pod", "dimension": 4}


@pytest.mark.parametrize("chart", ["slice", "fundamental"])
def test_a_vanishing_first_mode_moves_the_slice_to_the_second(chart):
    def wave(shift):
        x = X - 0.4 * T - shift
        return np.cos(2 * x) + 0.5 * (np.sin(T) * np.cos(x) + np.cos(T) * np.cos(3 * x))

    symmetry = MIRROR if chart == "slice" else {"translate": ["x"]}
    model = symred.fit(
        wave(0), 0.1, **LINE, symmetry=symmetry, chart=chart, reducer=POD, dynamics="linear"
    )
    assert ([mode.mode for mode in model.chart.modes], len(model.chart.group)) == ([2], 2)
    np.testing.assert_allclose(model.forecast(wave(2.0)[0], 399), wave(2.0), atol=2e-3)


def test_two_shifts_with_a_swap_are_factored_out_together():
    def pattern(a, b):
        x, y = X[:, None] - 0.2 * T[..., None] - a, X - 0.5 * T[..., None] - b
        return (
            2 * np.cos(x)
            + np.cos(y)
            + 0.3 * (np.cos(T[..., None]) * np.sin(x + y) + np.sin(T[..., None]) * np.cos(2 * y))
        )

    symmetry = {"translate": ["x", "y"], "generators": [{"swap": ["x", "y"]}]}
    periodic = dict.fromkeys("xy", 2 * np.pi)
    model = symred.fit(
        pattern(0, 0),
        0.1,
        ["time", "x", "y"],
        periodic=periodic,
        symmetry=symmetry,
        reducer=POD,
        dynamics="linear",
    )
    swapped = pattern(1.0, 2.2).swapaxes(1, 2)
    np.testing.assert_allclose(model.forecast(swapped[0], 50), swapped[:51], atol=5e-3)


def test_close_passes_that_remain_are_stepped_through():
    def wave(time):
        first = 0.98 + np.exp(1j * time)  # Comes within 0.02 of zero once a period.
        return (first * np.exp(1j * X)).real + 0.5 * np.cos(2 * X) + 0.5 * np.cos(3 * X)

    network = {"hidden": [32, 32], "training": {"steps": 600, "rate": 0.01}}
    model = symred.fit(
        wave(0.07 * np.arange(1500)[:, None]),
        0.07,
        **LINE,
        symmetry={"translate": ["x"]},
        chart={"mode": 1},
        reducer=POD | {"dimension": 5},
        dynamics=network,
    )
    truth = wave(2 + 0.07 * np.arange(41)[:, None])
    np.testing.assert_allclose(model.forecast(truth[0], 40), truth, atol=0.05)


@pytest.mark.shared
def test_the_slice_holds_on_the_public_bursting_data_with_noise(shared):
    system = {
        "name": "files",
        "path": shared / "data" / "ks_bursting.mat",
        "variable": "udata",
        "time": "t",
    }
    system |= LINE | {"axes": ["x", "time"], "held_out": 0}
    pipeline = Pipeline(resolve({"system": system, "symmetry": MIRROR, "data": {"noise": 1e-3}}))
    assert torch.sum(turning(pipeline.fit.normalised, pipeline.fit.chart.modes, 10_000) > 1) <= 20
