"""Kills at random moments, and a disk that fills."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray

import symred

pytestmark = pytest.mark.acceptance


def start(folder, *arguments, out="out", **options):
    environment = os.environ | {"SYMRED_CACHE": str(folder / "cache"), "TQDM_DISABLE": "1"}
    command = [sys.executable, "-m", "symred", *map(str, arguments)]
    command += ["--out", folder / out] if out else []
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment, start_new_session=True, **streams, **options)


def finished(folder):
    """Each finished run's model, after checking that the run is whole."""
    runs = [path.parent for path in sorted((folder / "out").rglob("metrics.json"))]
    for run in runs:
        assert (
            symred.load(run).dimension
            == json.loads((run / "metrics.json").read_text())["dimension"]
        )
        assert (run / "report.html").read_text(encoding="utf-8").endswith("</html>")
    return {run.relative_to(folder): (run / "model.safetensors").read_bytes() for run in runs}


@pytest.mark.parametrize("command", ["run", "study"])
def test_ten_kills_lose_nothing_and_change_nothing(command, small, tmp_path):
    source = small
    if command == "study":
        (source := tmp_path / "study.toml").write_text(f"base = '{small}'\nseeds = [0, 1]")
    started = time.perf_counter()
    assert start(tmp_path / "undisturbed", command, source).wait() == 0
    duration, kept = time.perf_counter() - started, {}
    for share in np.sort(np.random.default_rng(0).uniform(0.2, 0.75, 10)):
        process = start(tmp_path, command, source)
        try:
            assert process.wait(share * duration) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        assert kept.items() <= (kept := finished(tmp_path)).items()
    assert start(tmp_path, command, source).wait() == 0
    assert finished(tmp_path) == finished(tmp_path / "undisturbed") != {}
    if command == "study":
        assert (pd.read_csv(tmp_path / "out" / "results.csv")["status"] == "ok").all()


LORENZ = """
[system]
name = "equations"
equations = ["x' = 10*(y - x)", "y' = x*(rho - z) - y", "z' = x*y - 8/3*z"]
parameters = { rho = 28 }
starts = { x = [-10, 10], y = [-10, 10], z = [10, 30] }
[data]
dt = 0.02
snapshots = 1500
test_trajectories = 2
test_length = 100
[evaluation]
exponents = 0
"""


@pytest.fixture(scope="module")
def lorenz(tmp_path_factory):
    """A folder with a finished run in `run`, and a start."""
    folder = tmp_path_factory.mktemp("lorenz")
    (folder / "lorenz.toml").write_text(LORENZ)
    np.save(folder / "start.npy", [[1.0, 2, 20]] * 50)
    assert start(folder, "run", folder / "lorenz.toml", out="run").wait() == 0
    shutil.rmtree(folder / "cache")
    return folder


def contents(folder):
    """What a user sees in a folder, with the numbers of a NetCDF file in place of its bytes."""
    files = [*folder.glob("[!.]*.*"), *folder.glob("run/**/[!.]*.*")]
    return {
        path.relative_to(folder): repr(xarray.load_dataset(path).to_dict())
        if path.suffix == ".nc"
        else path.read_bytes()
        for path in files
    }


@pytest.mark.parametrize(
    "command",
    [
        "orbits run --guesses 4 --longest 2",
        "branches run --along rho --between 0 20 --most 1",
        "forecast run --initial start.npy --steps 500 --out future.npz --force",
        "simulate lorenz.toml --out data.nc --force",
    ],
)
def test_a_killed_command_leaves_each_file_old_or_whole(command, lorenz, tmp_path):
    def launch(folder):
        return start(folder, *command.split(), out=None, cwd=folder)

    def drafts():
        return [*killed.glob(".*"), *killed.glob("run/**/.*")]

    calm, killed = (shutil.copytree(lorenz, tmp_path / name) for name in ("calm", "killed"))
    started = time.perf_counter()
    assert launch(calm).wait() == 0
    duration, before, after = time.perf_counter() - started, contents(killed), contents(calm)
    # The first kill falls within a write, which a random moment would seldom do.
    for share in (None, *np.random.default_rng(0).uniform(0.5, 0.95, 3)):
        process, end = launch(killed), time.perf_counter() + (share or np.inf) * duration
        while process.poll() is None:
            if time.perf_counter() > end or (not share and drafts()):
                os.killpg(process.pid, signal.SIGKILL)
            time.sleep(0.002)
        now = contents(killed)
        assert before.keys() <= now.keys()
        assert all(found in (before.get(name), after[name]) for name, found in now.items())
    assert launch(killed).wait() == 0
    assert contents(killed) == after != before
    assert not drafts()


def test_a_full_disk_is_named_and_the_run_goes_on_later(small, tmp_path):
    # A limit on the size of files fails a write midway, as a full disk does.
    for limit in (20_000, 600_000, 1_300_000):
        process = start(
            tmp_path,
            "run",
            small,
            preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
        )
        message = process.communicate()[1]
        assert "Traceback" not in message
        assert (process.returncode, "File too large" in message) in ((2, True), (0, False))
    assert start(tmp_path, "run", small).wait() == 0
    assert len(finished(tmp_path)) == 1
