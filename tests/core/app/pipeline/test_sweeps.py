"""Parameters and inputs through configs, run folders and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import symred
from symred import UserError
from symred.app.cli.commands import app
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

pytestmark = pytest.mark.filterwarnings("ignore::symred.ModelWarning")

DECAY = {
    "system": {"name": "equations", "equations": ["x' = h - k*x"], "parameters": {"k": 1, "h": 0}},
    "data": {"dt": 0.1, "snapshots": 240, "length": 20, "test_length": 20, "test_trajectories": 4},
    "dynamics": "quadratic",
}
RATES = {"data.parameters": {"k": [0.5, 1.0, 1.5]}}


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0


def test_a_sweep_is_scored_between_and_beyond_its_values(tmp_path):
    model = symred.run(DECAY, tmp_path / "run", RATES)
    scores = json.loads((tmp_path / "run" / "metrics.json").read_text())["by_parameters"]
    assert [(s["parameters"]["k"], s["place"]) for s in scores] == [
        (0.75, "interpolation"),
        (1.25, "interpolation"),
    ]
    assert max(error for s in scores for error in s["tracking"].values()) < 1e-3
    assert model.verdict.parameters == "interpolation"
    assert (tmp_path / "run" / "figures" / "parameters.png").exists()

    beyond = model.score(np.exp(-2 * 0.1 * np.arange(20))[:, None], parameters={"k": 2})
    assert beyond.verdict.parameters == "extrapolation"
    assert "At k = 2, the scores test extrapolation" in str(beyond)

    np.save(tmp_path / "start.npy", [[1.0], [1.0]])
    files = ("--initial", tmp_path / "start.npy", "--out", tmp_path / "out.npy")
    with pytest.raises(UserError, match="--parameter k=VALUE"):
        invoke("forecast", tmp_path / "run", *files, "--steps", 10)
    invoke("forecast", tmp_path / "run", *files, "--steps", 10, "--parameter", "k=[0.6, 1.4]")
    assert np.allclose(np.load(tmp_path / "out.npy")[:, -1, 0], np.exp([-0.6, -1.4]), atol=1e-4)


def test_the_cache_tells_sweeps_apart():
    changes = [{}, {"data.parameters.k": [0.5, 1.0, 2.0]}, {"data.test_parameters": {"k": [0.6]}}]
    first, swept, tested = (Pipeline(resolve(DECAY, RATES | c)).stages for c in changes)
    assert first["dynamics"].key != swept["dynamics"].key
    assert (first["dynamics"].key, first["test"].key) != (
        tested["dynamics"].key,
        tested["test"].key,
    )
    assert first["dynamics"].key == tested["dynamics"].key


def test_a_symmetry_is_tested_at_the_swept_values():
    def findings(generator):
        changes = {"data.parameters": {"h": [0.0, 1.0]}, "symmetry.generators": [generator]}
        setup = resolve(DECAY, changes)
        return [finding.holds for finding in setup.system.proofs(setup.symmetry)]

    assert findings({"sign": -1}) == [False]
    assert findings({"sign": -1, "parameters": {"h": -1}}) == [True]


@pytest.mark.parametrize(
    ("sweep", "words"),
    [({"c": [1, 2]}, "parameter of the equations"), ({"k": [1, 2], "h": [1]}, "equally long")],
)
def test_a_faulty_sweep_is_refused(sweep, words):
    with pytest.raises(UserError, match=words):
        resolve(DECAY, {"data.parameters": sweep})


def record(rate, seed):
    u, x = np.random.default_rng(seed).normal(size=40), [0.0]
    for push in u[:-1]:
        x.append((1 - rate) * x[-1] + push)
    return pd.DataFrame({"time": np.arange(40.0), "x": x, "rate": rate, "Force [N]": u})


def test_files_hold_out_a_whole_value_from_inside_the_range(tmp_path):
    rates = [0.5, 0.1, 0.2, 0.3, 0.4]
    for index, rate in enumerate(rates):
        record(rate, index).to_csv(tmp_path / f"run{index}.csv", index=False)
    said = {"parameters": ["rate"], "inputs": {"u": "force"}, "order": 1}
    config = {"system": {"name": "files", "path": str(tmp_path / "run*.csv")} | said}
    pipeline = Pipeline(resolve(config | {"dynamics": "linear"}))
    assert [row for row, *_ in pipeline.trajectories("test").by_parameters()] == [[0.3]]
    assert len(pipeline.train.by_parameters()) == 4

    symred.run(config | {"dynamics": "linear"}, tmp_path / "run")
    (other := record(0.25, 9)).to_csv(tmp_path / "other.csv", index=False)
    np.save(tmp_path / "start.npy", [0.0])
    given = ("--parameter", "rate=0.25", "--inputs", tmp_path / "other.csv", "--steps", 39)
    files = ("--initial", tmp_path / "start.npy", "--out", tmp_path / "out.npy")
    invoke("forecast", tmp_path / "run", *files, *given)
    assert np.allclose(np.load(tmp_path / "out.npy")[:, 0], other["x"], atol=1e-4)

    before = pipeline.data_key
    record(0.5, 0).assign(rate=0.6).to_csv(tmp_path / "run0.csv", index=False)
    assert Pipeline(resolve(config | {"dynamics": "linear"})).data_key != before


def test_a_fit_keeps_its_controls_in_its_folder(tmp_path):
    runs = [record(rate, 0) for rate in (0.2, 0.4)]
    given = {"parameters": "rate", "inputs": {"u": "force"}, "order": 1, "dynamics": "linear"}
    model = symred.fit(runs, **given, out=tmp_path / "run")
    assert (model.parameters, model.verdict.parameters) == ({"rate": (0.2, 0.4)}, "trained")
    assert "interpolation is untested" in str(model.verdict)
    assert model.score(record(0.3, 1)).verdict.parameters == "interpolation"
    invoke("simulate", tmp_path / "run" / "config.toml", "--out", tmp_path / "data.nc")
    with xr.open_dataset(tmp_path / "data.nc") as data:
        assert data["rate"].values.tolist() == [0.2, 0.4]
        assert np.allclose(data["u"][0], runs[0]["Force [N]"][: data.sizes["time"]])


def test_a_parameter_that_never_varies_is_named(caplog):
    given = {"parameters": "rate", "inputs": {"u": "force"}, "order": 1, "dynamics": "linear"}
    model = symred.fit(record(0.2, 0), **given)
    assert "The parameter rate never varies" in caplog.text
    assert "The parameter rate never varies" in str(model.verdict)
    assert model.forecast([1.0], 1, inputs={"u": 0})[1, 0] == pytest.approx(0.8, abs=1e-4)
    with pytest.warns(symred.ModelWarning, match="rate = 0.2 alone"):
        model.forecast([1.0], 1, parameters={"rate": 0.3}, inputs={"u": 0})
