"""What scoring needs and the fit does not, computed meanwhile by a second process.

It only fills the cache. Whatever it has not finished, the run waits for or computes itself.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from symred.app.config.resolve import resolve
from symred.app.pipeline.lifeline import hold, start
from symred.app.pipeline.stages import Pipeline

WORTH_A_PROCESS = 2e7
"""Values in the held-out data."""


@contextmanager
def working_ahead(pipeline: Pipeline) -> Iterator[None]:
    """Run the second process during the block, if the held-out data is worth it."""
    system, data = pipeline.setup.system, pipeline.config.data
    large = data.test_trajectories * data.test_length * system.layout.size > WORTH_A_PROCESS
    needed = system.solver and not pipeline.stages["exponents"].is_kept()
    if not (large and needed and torch.get_num_threads() > 1):
        yield
        return
    with start(__name__, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            helper.stdin.write(json.dumps(pipeline.config.as_table()).encode() + b"\n")
            helper.stdin.flush()
            yield
        finally:
            helper.kill()


if __name__ == "__main__":
    table = json.loads(sys.stdin.readline())
    hold()
    Pipeline(resolve(table)).true_spectrum()
