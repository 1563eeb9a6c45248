import os
import subprocess
import sys
import time

import numpy as np
import pytest

from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.fixture
def timed(tmp_path):
    """Seconds and peak gigabytes of a `symred` command, with a cache of this test's own."""

    def run(*arguments):
        # A process starts with its parent's peak, so a small one in between measures it.
        program = [sys.executable, "-m", "symred", *map(str, arguments)]
        environment = os.environ | {"SYMRED_CACHE": str(tmp_path / "cache")}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", PEAK, *program],
            env=environment,
            stdout=subprocess.PIPE,
            check=True,
        )
        unit = 1 if sys.platform == "darwin" else 1024
        return time.perf_counter() - started, int(done.stdout.split()[-1]) * unit / 1e9

    return run


@pytest.fixture
def published_training(monkeypatch):
    """Seconds that a preset's reducer would train for, from timing `steps` of its batches.

    It reads a fifth of the data, and counts the batches of all of it.
    """
    from symred import Job
    from symred.numerics.training import Training

    def scale(preset, steps):
        fifth = {"data.snapshots": resolve(preset).config.data.snapshots // 5}
        pipeline, planned, trained, times = Pipeline(resolve(preset, fifth)), [], {}, []
        data, choice = pipeline.fit.charted, pipeline.config.reducer
        total_steps, rate_at = Training.total_steps, Training.rate_at

        def shortened(self, samples):
            planned.append(total_steps(self, 5 * samples))
            return min(planned[-1], steps)

        def clocked(self, step, total):
            trained[len(planned)] = planned[-1]  # Not every question about steps leads to a fit.
            times.append((step, time.perf_counter()))
            return rate_at(self, step, total)

        with monkeypatch.context() as patch:
            patch.setattr(Training, "total_steps", shortened)
            patch.setattr(Training, "rate_at", clocked)
            reducer = choice.component.fit(choice.settings, data, Job())
        # What was timed must be real training: it has to beat the same networks after one step.
        started = choice.component.fit(choice.settings, data, Job(most_steps=1))
        points = data.points()[:2000]
        errors = [(fit.decode(fit.encode(points)) - points).norm() for fit in (reducer, started)]
        assert errors[0] < errors[1]
        # The median leaves out the steps at which progress is observed.
        return sum(trained.values()) * np.median(np.diff(sorted(dict(times[::-1]).values())))

    return scale
