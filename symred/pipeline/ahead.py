"""What scoring needs and the fit does not, computed meanwhile by a second process.

It only fills the cache. Whatever it has not finished, the run waits for or computes itself.
"""

import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from symred.config.resolve import resolve
from symred.interfaces import SimulatedSystem
from symred.job import ONE_THREAD
from symred.pipeline.stages import Pipeline

WORTH_A_PROCESS = 2e7
"""Values in the held-out data."""


@contextmanager
def working_ahead(pipeline: Pipeline) -> Iterator[None]:
    system, data = pipeline.setup.system, pipeline.config.data
    large = data.test_trajectories * data.test_length * system.layout.size > WORTH_A_PROCESS
    needed = isinstance(system, SimulatedSystem) and not pipeline.stages["exponents"].is_kept()
    if not (large and needed and torch.get_num_threads() > 1):
        yield
        return
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=os.environ | ONE_THREAD, **streams
    ) as helper:  # type: ignore[call-overload]
        try:
            helper.stdin.write(pipeline.config.as_toml().encode())
            helper.stdin.close()
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    Pipeline(resolve(tomllib.load(sys.stdin.buffer))).true_spectrum()
