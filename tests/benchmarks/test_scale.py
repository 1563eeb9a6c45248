"""Much data, large states and large groups, from files and through the command line."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

pytestmark = pytest.mark.benchmark

# Training takes as many steps whatever the data's size, so a few will do.
CONFIG = """
[system]
name = "files"
path = "data/*.npy"
axes = ["trajectory", "time", "x", "y"]
dt = 0.5
periodic = { x = 6.283185307179586, y = 6.283185307179586 }

[reducer]
dimension = 10
training = { steps = 100 }
pruning = { steps = 5 }
polishing = { steps = 200 }

[dynamics]
training = { steps = 200 }

[symmetry]
"""
FLOW = """translate = ["x"]
generators = [{ reflect = ["x"], shift = { y = 0.25 }, sign = -1 }, { reflect = ["x", "y"] }]
"""
SIXTY_FOUR = """generators = [
    { shift = { x = 0.125 } },
    { reflect = ["x"], shift = { y = 0.25 }, sign = -1 },
    { reflect = ["x", "y"] },
]
"""


@pytest.fixture
def run_on(tmp_path, timed):
    """Shifted copies of the preset's data, on a grid of any size: gives seconds and gigabytes."""
    pipeline = Pipeline(resolve("kolmogorov"))

    def run(snapshots, grid=32, symmetry=FLOW):
        folder, data = tmp_path / f"{snapshots}-{grid}", pipeline.train
        (folder / "data").mkdir(parents=True)
        for index in range(snapshots // 1000):
            states = data.read(index % 80 * 1000 + torch.arange(1000)).roll(index // 80, 1)
            if grid > 32:
                modes = torch.fft.fftshift(torch.fft.fft2(states, norm="forward"), (1, 2))
                padded = (
                    torch.nn.functional.pad(part, [(grid - 32) // 2] * 4)
                    for part in modes.split(100)
                )
                states = torch.cat(
                    [
                        torch.fft.ifft2(torch.fft.ifftshift(part, (1, 2)), norm="forward").real
                        for part in padded
                    ]
                )
            np.save(folder / "data" / f"{index}.npy", states[None].numpy())
        (folder / "config.toml").write_text(CONFIG + symmetry)
        total, gigabytes = timed("run", folder / "config.toml", "--out", folder / "run")
        metrics = json.loads((folder / "run" / "metrics.json").read_text())
        stages = {name: round(time, 1) for name, time in metrics["seconds"].items()}
        print(f"\n{snapshots:,} of {grid}²: {total:.0f} s in {gigabytes:.2f} GB; {stages}")
        assert metrics["equivariance"]["finite"]["error"] < 1e-6
        # The model is rough, but it must have read all the data and learned from it.
        assert sum(metrics["snapshots"].values()) >= 0.99 * snapshots
        assert metrics["reconstruction"]["relative"] < 0.01
        early = {name: next(iter(errors.values())) for name, errors in metrics["tracking"].items()}
        assert early["aligned"] < early["persistence"]
        return metrics["seconds"], gigabytes

    return run


def test_ten_times_the_data(run_on):
    (few, _), (many, gigabytes) = run_on(100_000), run_on(1_000_000)
    print(f"worst stage: {max(many[stage] / few[stage] for stage in few):.1f} times (goal 12)")
    assert gigabytes <= 2


def test_large_states(run_on):
    assert run_on(10_000, grid=256)[1] <= 4


def test_a_large_group(run_on):
    assert run_on(100_000, symmetry=SIXTY_FOUR)[1] <= 2


@pytest.mark.parametrize("steps", [1000, 10_000])
def test_a_long_forecast_streams_to_disk(timed, small_run, states, tmp_path, steps):
    np.save(starts := tmp_path / "starts.npy", np.tile(states, (20, 1, 1)))
    out = tmp_path / "out.nc"
    _, used = timed("forecast", small_run, "--initial", starts, "--steps", steps, "--out", out)
    print(f"\na forecast of {out.stat().st_size / 1e9:.1f} GB: {used:.2f} GB")
    assert used < 1
    expected = symred.load(small_run).forecast(states, 200)
    with xarray.open_dataset(out) as file:
        assert file["state"].shape == (120, steps + 1, 16, 16)
        np.testing.assert_allclose(file["state"][-6:, :201], expected, atol=1e-4)
        # Later on, chaos may amplify rounding, so only the size of the last states is checked.
        assert 0.3 < file["state"][:, -1].values.std() / states.std() < 3


@pytest.mark.parametrize("length", [4000, 40_000])
def test_a_long_simulation_streams_to_disk(timed, tmp_path, length):
    out, name = tmp_path / "out.nc", "kuramoto-sivashinsky"
    sizes = ("--set", f"data.snapshots={100 * length}", "--set", f"data.length={length}")
    _, used = timed("simulate", name, *sizes, "--out", out)
    print(f"\na simulation of {out.stat().st_size / 1e9:.1f} GB: {used:.2f} GB")
    assert used < 1
    with xarray.open_dataset(out) as file:
        assert file["state"].shape == (100, length, 64)
        before, last = (file["state"][:, time].values for time in (-2, -1))
    assert last.std() > 0.5
    np.testing.assert_allclose(symred.system(name).simulate(before, 1, 0.25)[:, 1], last, atol=1e-3)


def test_help_and_list_come_at_once():
    def least(*command):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            done = subprocess.run(command, check=True, capture_output=True, text=True)
            times.append(time.perf_counter() - started)
        return min(times), done.stdout

    importing, _ = least(sys.executable, "-c", "import torch")
    for argument, words in (("--help", ["run", "forecast"]), ("list", ["kolmogorov", "irmae-wd"])):
        seconds, printed = least(Path(sys.executable).with_name("symred"), argument)
        print(f"\nsymred {argument}: {seconds / importing:.2f} of importing torch (goal 0.3)")
        assert all(word in printed for word in words)


def test_a_wake_on_a_mesh_of_100_000_points(mesh_sets, tmp_path, timed):
    """From the files to a report, by the config and the mirror that `inspect` suggests."""
    mesh_sets.write_wake(tmp_path, *mesh_sets.channel(100_000), 300)
    inspect = [sys.executable, "-m", "symred", "inspect", "wake_*.vtu", "--set", "system.dt=0.25"]
    config = subprocess.run(inspect, cwd=tmp_path, capture_output=True, check=True).stdout
    advice = re.compile(rb"^# (?=\[symmetry|translate|generators)", re.MULTILINE)
    (tmp_path / "wake.toml").write_bytes(advice.sub(b"", config))
    total, gigabytes = timed("run", tmp_path / "wake.toml", "--out", tmp_path / "run")
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    print(f"\nA wake on 100,000 points: {total:.0f} s in {gigabytes:.2f} GB")
    assert gigabytes <= 2
    assert metrics["equivariance"]["interpolated"]["error"] < 1e-3
    assert not metrics["verdict"]["warnings"]
