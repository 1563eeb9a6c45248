"""A system with a time stepper."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import islice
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
from symred.interfaces.system import DataSettings, System
from symred.job import Job, progress, threads_for, torch_defaults
from symred.machine import require_memory
from symred.numerics.ode import advance, jvp, solve

DEFAULT_SNAPSHOTS = 20_000
BLOCK_VALUES = 1 << 24
BLOCK_STEPS = 100
MOST_TRANSIENT_STEPS = 2000
OPERATIONS_A_VALUE = 1000


class SimulatedSystem(System):
    """Needs `layout`, `starts`, and `derivative` or `march`. The rest is derived.

    These work on the system's inner states. If snapshots show those through some map, as a video
    shows an angle, override `observe` and `infer`.
    """

    @abstractmethod
    def starts(self, count: int, rng: np.random.Generator) -> Tensor:
        """Random inner states to start trajectories from."""

    def derivative(self, inner: Tensor) -> Tensor:
        """The time derivative of a batch of inner states."""
        raise NotImplementedError(f"{type(self).__name__} needs `derivative` or `march`.")

    def march(self, inner: Tensor, dt: float) -> Iterator[Tensor]:
        """The batch at dt, 2 dt, and so on without end, in its own precision."""
        exact = inner.double()
        while True:
            exact = solve(self.derivative, exact, dt)
            yield exact.to(inner)

    def march_evenly(self, inner: Tensor, step: float) -> Iterator[Tensor]:
        """`march` in single steps that do not adapt to the batch, as Newton's method needs."""
        if type(self).march is not SimulatedSystem.march:
            yield from self.march(inner, step)
        while True:
            yield (inner := advance(self.derivative, inner, step, "rk4"))

    def observe(self, inner: Tensor) -> Tensor:
        """The snapshots of a batch of inner states."""
        return inner

    def infer(self, states: Tensor) -> Tensor:
        """Undo `observe`."""
        return states

    def extra_starts(self) -> dict[str, Callable[[int, np.random.Generator], Tensor]]:
        """Further held-out sets by name, each given by its own `starts`."""
        return {}

    def extra_tests(self) -> list[str]:
        return list(self.extra_starts())

    @classmethod
    def check(cls, settings: Any, plan: Plan) -> None:
        if plan.data.dt is None:
            raise UserError("Set data.dt, the time between snapshots: this system has no default.")

    @torch_defaults()
    def simulate(self, initial: Any, steps: int, dt: float) -> NDArray[Any]:
        """The trajectories from a state or a batch of them: (*batch, steps + 1, *state)."""
        states, batch = self.layout.read(initial)
        steps = require_count(steps, "steps")
        if not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
            raise UserError(f"`dt` must be a positive number, not {dt!r}.")
        require_memory((steps + 1) * states.nbytes, f"A simulation of {steps:,} steps")
        path = states.new_empty(len(states), steps + 1, *states.shape[1:])
        path[:, 0], inner, filled = states, self.infer(states), path.numpy()
        with threads_for(OPERATIONS_A_VALUE * inner.numel()):
            for step, later in enumerate(islice(self.march(inner, float(dt)), steps), 1):
                filled[:, step] = self.observe(later).numpy()
        return self.layout.write(path, (*batch, steps + 1))

    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        assert settings.dt and job.folder
        count, length, transient = _extent(settings, split)
        skipped = min(math.ceil(transient / settings.dt), MOST_TRANSIENT_STEPS)
        draw = self.extra_starts().get(split, self.starts)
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
                inner = inner.to(job.device)
                dt = transient / skipped if time < 0 else settings.dt
                *path, inner = inner, *islice(self.march(inner, dt), steps)
                if not inner.isfinite().all():
                    raise UserError("The simulation blew up. Check the system's settings.")
                if time >= 0:
                    # A solver may answer on the CPU, wherever its start was.
                    store.write(0, time, torch.stack([state.cpu() for state in path], 1).numpy())
                time += steps
                job.checkpoint("simulation", [time, inner])
                bar.update(steps)

        def read(indices: Tensor) -> Tensor:
            return self.observe(store.read(indices))

        def derivatives(indices: Tensor) -> Tensor:
            inner = store.read(indices)
            return jvp(self.observe, inner, self.derivative(inner))[1]

        known = type(self).derivative is not SimulatedSystem.derivative
        runs = Runs([length] * count)
        return Trajectories(self.layout, runs, settings.dt, read, derivatives if known else None)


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
