"""No command overwrites what it did not make, and no cache answers for changed code or data."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import xarray

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

T = 0.1 * np.arange(200)
CIRCLE = np.c_[np.cos(T), np.sin(T)]
CONFIG = """dynamics = "linear"
[system]
name = "files"
path = "data.npy"
axes = ["time", "field"]
dt = 0.1"""
STILL = """
import symred
{imports}

class Mine(symred.Dynamics):
    gain: float

    @classmethod
    def fit(cls, settings, data, job):
        return cls(gain={gain})

    def step(self, latents):
        return self.gain * latents, latents[:, :0]

@symred.hook
def symred_components():
    return [symred.Entry("dynamics", "{name}", Mine)]
"""


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path / "cache"))
    np.save("data.npy", CIRCLE)
    Path("a.toml").write_text(CONFIG)


def test_an_existing_file_is_kept_unless_forced_and_an_input_always(command):
    symred.run("a.toml", "run")
    np.save("start.npy", CIRCLE[0])
    np.save("other.npy", [7])
    Path("link.npy").symlink_to("data.npy")
    for words in (
        ["simulate", "a.toml"],
        ["forecast", "run", "--initial", "start.npy", "--steps", 2],
    ):
        for name in ("data.npy", "link.npy"):
            status, printed = command(*words, "--out", name, "--force")
            assert (status, "would replace" in printed) == (2, True)
        before = Path("other.npy").read_bytes()
        assert "add --force" in command(*words, "--out", "other.npy")[1]
        assert Path("other.npy").read_bytes() == before
        assert command(*words, "--out", "other.npy", "--force")[0] == 0
        assert Path("other.npy").read_bytes() != before
    np.testing.assert_array_equal(np.load("data.npy"), CIRCLE)


def test_a_second_study_from_a_table_leaves_the_first_alone():
    symred.study({"base": "a.toml"})
    first = Path("runs/study-study/results.csv").read_bytes()
    with pytest.raises(symred.UserError, match="stay as they are"):
        symred.study({"base": "a.toml", "seeds": [1]}, "runs/study-study")
    assert symred.study({"base": "a.toml", "seeds": [1]})["seed"].tolist() == [1]
    assert Path("runs/study-study/results.csv").read_bytes() == first
    (scores,) = Path("runs/study-study").rglob("metrics.json")
    scores.write_bytes(scores.read_bytes()[:100])  # A run with damaged scores is repeated.
    assert symred.study({"base": "a.toml"})["status"].tolist() == ["ok"]


def test_orbits_outlast_a_repeated_run_and_are_refused_for_changed_data():
    symred.run("a.toml", "run")
    assert symred.find_orbits("run", guesses=2)
    symred.run("a.toml", "run")
    assert Path("run/report.html").read_text(encoding="utf-8").count('<section id="orbits">') == 1
    before = Path("run/orbits.json").read_bytes()
    np.save("data.npy", 2 * CIRCLE)
    with pytest.raises(symred.UserError, match="has changed since its model was fitted"):
        symred.find_orbits("run", guesses=2)
    assert Path("run/orbits.json").read_bytes() == before


def test_a_run_from_memory_repeats_after_the_cache_is_cleared(command):
    y = np.linspace(0, 1, 9) ** 2
    field = xarray.DataArray(np.cos(T[:, None] + 3 * y), {"t": T, "y": y})
    data = [xarray.Dataset({"u": field[:n], "v": field[:n] ** 2}) for n in (200, 90, 70)]
    first = symred.fit(data, reducer="pod", dynamics="linear", weights=1 + y, out="run")
    (kept := Path("cache", "symred-arrays", "old.npz")).parent.mkdir()
    kept.touch()
    assert command("cache", "--clear")[0] == 0
    assert list(Path("cache").rglob("*.*")) == [kept]
    again = symred.run("run/config.toml", "again")
    xarray.testing.assert_equal(
        again.forecast(data[0].isel(t=0), 9), first.forecast(data[0].isel(t=0), 9)
    )
    np.testing.assert_allclose(again.normalisation.weights[0], (1 + y) / (1 + y).mean())


def test_a_fit_that_is_refused_leaves_no_folder():
    with pytest.raises(symred.UserError, match="Unknown reducer"):
        symred.fit(CIRCLE, 0.1, reducer="nothing", out="run")
    assert not Path("run").exists()


def test_a_constant_that_a_package_imports_is_in_the_key():
    Path("pack").mkdir()
    Path("pack/__init__.py").write_text(
        STILL.format(imports="from .consts import NU", gain="NU", name="mine")
    )
    code = (
        "import pack, symred.app.pipeline.cache as c; print(c.Stage.of('a', [], [pack.Mine]).key)"
    )
    keys = []
    for value in (1, 2):
        Path("pack/consts.py").write_text(f"NU = {value}")
        keys.append(subprocess.check_output([sys.executable, "-B", "-c", code]))
    assert keys[0] != keys[1]


@pytest.mark.parametrize("edited", ["plugin", "import"])
def test_a_local_plugin_edited_in_a_live_interpreter_runs_anew(monkeypatch, tmp_path, edited):
    monkeypatch.syspath_prepend(tmp_path)
    for gain in (0.5, 0.7):
        Path(f"{edited}_consts.py").write_text(f"GAIN = {gain if edited == 'import' else 1}")
        factor = f"GAIN * {gain if edited == 'plugin' else 1}"
        Path("mine.py").write_text(
            STILL.format(imports=f"from {edited}_consts import GAIN", gain=factor, name=edited)
        )
        setup = resolve("a.toml", {"plugins": ["mine.py"], "dynamics": edited})
        assert Pipeline(setup).fit.model.dynamics.gain == gain


def test_a_kernel_is_kept_under_the_source_of_what_it_inlines(monkeypatch):
    from symred.numerics import compiled

    hashed = []
    monkeypatch.setattr(compiled, "files_digest", lambda files: hashed.extend(files) or "0123")

    def doubled(x):
        return 2 * x

    assert compiled.kernel(doubled).__qualname__.endswith("_0123")
    assert "semilinear.py" in [path.name for path in hashed]


def test_a_rewritten_part_of_a_virtual_dataset_is_read_again():
    layout = h5py.VirtualLayout(CIRCLE.shape, float)
    layout[:] = h5py.VirtualSource("part.h5", "u", CIRCLE.shape)
    with h5py.File("whole.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
    for size in (1, 2):
        with h5py.File("part.h5", "w") as file:
            file["u"] = size * CIRCLE
        assert (
            Pipeline(resolve("a.toml", {"system.path": "whole.h5"})).train.sample(1)[0, 0] == size
        )
    Path("part.h5").unlink()
    with pytest.raises(symred.UserError, match=r"part\.h5, which is not there"):
        resolve("a.toml", {"system.path": "whole.h5"})


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGINT])
def test_the_workers_of_a_killed_study_end(kill):
    Path("random.py").write_text("raise SystemExit('the wrong random')")
    slow = '"dynamics" = {name = "neural-ode", training = {steps = 1000000, epochs = "unlimited"}}'
    Path("study.toml").write_text(f'base = "a.toml"\n[set]\n{slow}')
    study = subprocess.Popen(
        [sys.executable, "-P", "-m", "symred", "study", "study.toml"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list(Path("cache").glob("dynamics-*")):
        assert study.poll() is None
        time.sleep(0.1)
    workers = psutil.Process(study.pid).children()
    os.kill(study.pid, kill)
    study.wait(60)
    alive = psutil.wait_procs(workers, 2)[1]
    assert workers
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
