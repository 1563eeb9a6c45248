"""A system with a time stepper."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain, islice
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.layout import require_count
from symred.data.store import Store
from symred.data.trajectories import Runs, Trajectories
from symred.errors import UserError
from symred.interfaces.component import Plan
from symred.interfaces.system import DataSettings, Split, System
from symred.job import Job, progress, threads_for
from symred.memory import require_memory

DEFAULT_SNAPSHOTS = 20_000
BLOCK_VALUES = 1 << 24
BLOCK_STEPS = 100
OPERATIONS_A_VALUE = 300


class SimulatedSystem(System):
    """Needs `layout`, `starts` and `march`; simulation, storage and resumption are derived."""

    @abstractmethod
    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Random states to start trajectories from."""

    @abstractmethod
    def march(self, states: Tensor, dt: float) -> Iterator[Tensor]:
        """The batch of states at dt, 2 dt, and so on without end, in its own precision."""

    @classmethod
    def check(cls, settings: Any, plan: Plan) -> None:
        if plan.data.dt is None:
            raise UserError("Set data.dt, the time between snapshots: this system has no default.")

    def simulate(self, initial: Any, steps: int, dt: float) -> NDArray[Any]:
        """The trajectories from a state or a batch of them: (*batch, steps + 1, *state)."""
        states, batch = self.layout.read(initial)
        steps = require_count(steps, "steps")
        if not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
            raise UserError(f"`dt` must be a positive number, not {dt!r}.")
        require_memory((steps + 1) * states.nbytes, f"A simulation of {steps:,} steps")
        path = states.new_empty(len(states), steps + 1, *states.shape[1:])
        with threads_for(OPERATIONS_A_VALUE * states.numel()):
            marched = islice(self.march(states, float(dt)), steps)
            for step, later in enumerate(chain([states], marched)):
                path[:, step] = later
        return self.layout.write(path, (*batch, steps + 1))

    def record(self, settings: DataSettings, split: Split, job: Job) -> Trajectories:
        assert settings.dt and job.folder
        count, length = _extent(settings, split)
        skipped = round(settings.transient / settings.dt)
        store = Store(job.folder / "states.npy")
        if not (saved := job.resume("simulation")):
            Store.create(store.path, (count, length, *self.layout.shape))
        # `states` is always the snapshot at `time`, the first one that is not stored yet.
        time, states = saved or (-skipped, self.starts(count, job.rng(split)))
        block = max(1, min(BLOCK_STEPS, BLOCK_VALUES // (count * self.layout.size)))
        bar = progress(f"simulating ({split})", skipped + length, skipped + time)
        with bar, threads_for(OPERATIONS_A_VALUE * count * self.layout.size):
            while time < length:
                steps = min(block, -time if time < 0 else length - time)
                states = states.to(job.device)
                *path, states = states, *islice(self.march(states, settings.dt), steps)
                if not states.isfinite().all():
                    raise UserError("The simulation blew up. Check the system's settings.")
                if time >= 0:
                    store.write(0, time, torch.stack(path, 1).cpu().numpy())
                time += steps
                job.checkpoint("simulation", [time, states])
                bar.update(steps)
        return Trajectories(self.layout, Runs([length] * count), settings.dt, store.read)


def _extent(settings: DataSettings, split: Split) -> tuple[int, int]:
    """How many trajectories, and how long. They are equal, so a prime total is rounded up."""
    if split == "test":
        return settings.test_trajectories, settings.test_length
    snapshots = settings.snapshots or DEFAULT_SNAPSHOTS
    fewest = math.ceil(snapshots / settings.length)
    tried = range(fewest, min(2 * fewest, fewest + 1000))
    count = next((n for n in tried if snapshots % n == 0), fewest)
    return count, math.ceil(snapshots / count)
