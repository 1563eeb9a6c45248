"""Much data, large states and large groups, from files and through the command line."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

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


def test_long_results_stream_to_disk(timed, small_run, states, tmp_path):
    np.save(tmp_path / "starts.npy", np.tile(states, (20, 1, 1)))
    for steps in (1000, 10_000):
        out = ("--out", tmp_path / "out.nc")
        used = [
            timed(
                "forecast", small_run, "--initial", tmp_path / "starts.npy", "--steps", steps, *out
            )[1],
            timed(
                "simulate",
                "kuramoto-sivashinsky",
                "--set",
                f"data.snapshots={400 * steps}",
                "--set",
                f"data.length={4 * steps}",
                *out,
            )[1],
        ]
        print(f"\nforecast and simulation of {steps / 1e4} GB each: {np.round(used, 2)} GB")
        assert max(used) < 1


def test_help_and_list_come_at_once():
    def least(*command):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - started)
        return min(times)

    importing = least(sys.executable, "-c", "import torch")
    for argument in ("--help", "list"):
        ratio = least(Path(sys.executable).with_name("symred"), argument) / importing
        print(f"\nsymred {argument}: {ratio:.2f} of importing torch (goal 0.3)")
