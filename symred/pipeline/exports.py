"""Simulations and forecasts streamed to a file."""

from pathlib import Path

import numpy as np
import torch

from symred.config.resolve import Setup
from symred.data.export import Blocks, Export, check_destination
from symred.data.layout import require_count
from symred.errors import UserError
from symred.job import progress
from symred.model import Model
from symred.pipeline.stages import Pipeline
from symred.readers import read_states


def export_simulation(setup: Setup, out: Path) -> tuple[int, ...]:
    check_destination(out)
    data = Pipeline(setup).train
    count, length = len(data.runs.lengths), data.runs.lengths[0]
    if set(data.runs.lengths) != {length}:
        raise UserError("These trajectories differ in length, so they do not form one array.")

    def blocks() -> Blocks:
        for run, first in enumerate(data.runs.firsts):
            for indices in data.chunks(first + torch.arange(length)):
                yield (
                    run,
                    int(indices[0] - first),
                    data.layout.write(data.read(indices), (1, len(indices))),
                )

    export = Export(
        data.layout,
        (count,),
        length,
        data.dt,
        np.dtype(np.complex64 if data.layout.complex else np.float32),
    )
    export.write(out, blocks())
    return export.shape


def export_forecast(model: Model, initial: Path, steps: int, out: Path) -> tuple[int, ...]:
    check_destination(out)
    try:
        states, batch = model.layout.read(read_states(initial, model.layout.user_shape))
    except UserError as error:
        raise UserError(f"--initial {initial}: {error}") from None
    if len(batch) > 1:
        raise UserError(
            f"--initial {initial} has the axes {batch} before the state's. Give one state, or a "
            "batch along one axis: from trajectories, pick a time first."
        )
    starts = model.layout.write(states, (len(states),))

    def blocks() -> Blocks:
        time = 0
        with progress("forecasting", steps + 1) as bar:
            for block in model.stream(starts, steps):
                yield 0, time, block
                time += block.shape[1]
                bar.update(block.shape[1])

    export = Export(model.layout, batch, require_count(steps, "steps") + 1, model.dt, starts.dtype)
    export.write(out, blocks())
    return export.shape
