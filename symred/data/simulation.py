"""Trajectories from a time stepper, stored as they come so that an interrupt loses little."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from symred.data.settings import DataSettings
from symred.data.store import Store
from symred.data.trajectories import Reader, Runs
from symred.errors import UserError
from symred.job import Job, progress, threads_for

DEFAULT_SNAPSHOTS = 20_000
"""Enough for a small manifold, and simulated in seconds."""
BLOCK_VALUES, BLOCK_STEPS = 1 << 24, 100
"""The most that is held in memory, and lost in an interrupt."""
MOST_TRANSIENT_STEPS = 2000
"""A longer transient is crossed in longer intervals, since none of it is kept."""
OPERATIONS_A_VALUE = 1000
"""About what one interval costs for each value of a state. It decides the number of threads."""


def simulated(
    march: Callable[[Tensor, float], Iterator[Tensor]],
    draw: Callable[[int, np.random.Generator], Tensor],
    settings: DataSettings,
    split: str,
    job: Job,
) -> tuple[Runs, Reader]:
    """The runs of a split and a reader of their inner states, from the starts that `draw` gives."""
    assert settings.dt and job.folder
    count, length, transient = _extent(settings, split)
    skipped = min(math.ceil(transient / settings.dt), MOST_TRANSIENT_STEPS)
    store = Store(job.folder / "states.npy")
    if not (saved := job.resume("simulation")):
        example = draw(1, job.rng(split)).numpy()
        Store.create(store.path, (count, length, *example.shape[1:]), example.dtype)
    # `inner` is always the snapshot at `time`, the first one that is not stored yet.
    time, inner = saved or (-skipped, draw(count, job.rng(split)))
    block = max(1, min(BLOCK_STEPS, BLOCK_VALUES // inner.numel()))
    bar = progress(f"simulating ({split})", skipped + length, skipped + time)
    with bar, threads_for(OPERATIONS_A_VALUE * inner.numel()):
        while time < length:
            steps = min(block, -time if time < 0 else length - time)
            dt = transient / skipped if time < 0 else settings.dt
            *path, inner = inner, *islice(march(inner, dt), steps)
            if not inner.isfinite().all():
                raise UserError("The simulation blew up. Check the system's settings.")
            if time >= 0:
                store.write(0, time, torch.stack(path, 1).numpy())
            time += steps
            job.checkpoint("simulation", [time, inner])
            bar.update(steps)
    return Runs([length] * count), store.read


def _extent(settings: DataSettings, split: str) -> tuple[int, int, float]:
    """How many trajectories, how long, and after what transient. A prime total is rounded up."""
    if split != "train":
        transient = (
            settings.transient if settings.test_transient is None else settings.test_transient
        )
        return settings.test_trajectories, settings.test_length, transient
    snapshots = settings.snapshots or DEFAULT_SNAPSHOTS
    fewest = math.ceil(snapshots / settings.length)
    tried = range(fewest, min(2 * fewest, fewest + 1000))
    count = next((n for n in tried if snapshots % n == 0), fewest)
    return count, math.ceil(snapshots / count), settings.transient
