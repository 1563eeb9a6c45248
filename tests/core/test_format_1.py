"""Runs and a dataset that version 0.1.0 wrote. Every later one must open them as they are."""

from pathlib import Path

import numpy as np
import pytest

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

STORED = Path(__file__).parents[1] / "format1"


@pytest.mark.parametrize("name", ["flow", "front", "lorenz"])
def test_a_model_forecasts_as_it_did(name):
    with np.load(STORED / name / "forecast.npz") as file:
        expected = file["state"]
    forecast = symred.load(STORED / name).forecast(np.load(STORED / name / "starts.npy"), 5)
    np.testing.assert_allclose(forecast, expected, atol=1e-4 * abs(expected).max())
    assert resolve(STORED / name / "config.toml").config.seed == 0


def test_a_dataset_is_read_whole():
    data = Pipeline(
        resolve({"system": {"name": "files", "path": STORED / "front.nc", "held_out": 0}})
    ).train
    assert (data.runs.lengths, data.dt, data.layout.shape) == ([20, 20], 0.25, (32,))
    np.testing.assert_array_equal(
        data.sample(40).numpy()[::20], np.load(STORED / "front" / "starts.npy")
    )
