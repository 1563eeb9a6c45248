"""A system: data, perhaps a solver, and what a report shows of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.layout import require_count
from symred.data.settings import DataSettings
from symred.data.simulation import OPERATIONS_A_VALUE, simulated
from symred.data.trajectories import Trajectories
from symred.errors import UserError, unknown
from symred.interfaces.component import Component, Plan
from symred.interfaces.finding import Finding
from symred.interfaces.presentation import Presentation
from symred.interfaces.solver import Solver
from symred.interfaces.source import DataSource
from symred.job import Job, threads_for, torch_defaults
from symred.machine import require_memory
from symred.numerics.ode import jvp
from symred.symmetry.detection.law import LawWitness
from symred.symmetry.group import Symmetry

WITNESS_VALUES = 192
"""The numbers at which equations are compared with their images: two fields, or 64 small states."""
SOLVER_PRECISION = 1e-3
"""Aliasing and adaptive steps break a symmetry of a solver by about this share of the rates."""


class System(DataSource, Presentation, Component):
    """A dynamical system, or measurements of one, that a config can name.

    Write `layout` and `record`. For equations to integrate, use `SimulatedSystem` instead.

    Example:
        >>> import symred
        >>> isinstance(symred.system("lorenz"), System)
        True
    """

    component_kind: ClassVar[str] = "system"

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds it anew from its settings, without compiled or open things."""
        return type(self), (self.settings,)

    @property
    def solver(self) -> Solver | None:
        """The time stepper; None for a system that is known only by its data."""
        return None

    def at(self, parameters: Mapping[str, float]) -> System:
        """The same system with other values of some parameters, which by default are settings."""
        numbers = [name for name, value in self.settings if isinstance(value, float)]
        for name in parameters:
            if name not in numbers:
                raise unknown("parameter of this system", name, numbers)
        return type(self)(
            type(self.settings).parse({**dict(self.settings), **parameters}, "system")
        )

    @classmethod
    def check(cls, settings: Any, plan: Plan) -> None:
        plan.system.check_data(plan.data)

    def defaults(self) -> dict[str, Any]:
        """Config that suits the system, such as `{"data": {"dt": 0.5}}`. A user's config wins."""
        return {}

    def proofs(self, symmetry: Symmetry) -> Sequence[Finding]:
        """What the system can prove or refute about a declared symmetry by its own means."""
        return ()

    def witness(self, dt: float) -> LawWitness | None:
        """Its solver's equations, to judge symmetries by; None unless snapshots are states."""
        if not ((solver := self.solver) and solver.restartable) or self.layout.controls:
            return None

        def rates(states: Tensor, _: Tensor) -> Tensor:
            inner = solver.infer(states)
            if not solver.has_derivative:
                return solver.observe(next(solver.march(inner, dt))) - states
            # A state that no inner one shows, such as a wrong image of a video, counts as moved.
            seen, slopes = jvp(solver.observe, inner, solver.derivative(inner))
            return slopes + (seen - states) / dt

        count = max(2, WITNESS_VALUES // self.layout.size)
        starts = solver.starts(count, np.random.default_rng(0)).double()
        return LawWitness(
            self.layout, rates, solver.observe(starts), starts.new_zeros(count, 0), SOLVER_PRECISION
        )

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """By default, the mean and the root mean square of each state."""
        values = self.layout.values(states).flatten(1)
        return {"mean": values.nanmean(1), "rms": values.square().nanmean(1).sqrt()}


class SimulatedSystem(System, Solver):
    """A system whose data comes from its own solver.

    Write `layout`, `starts`, and either `derivative` for x' = f(x) or your own `march`.

    Example:
        >>> import torch
        >>> from symred import Axis, Layout
        >>> class Decay(SimulatedSystem):
        ...     layout = Layout(axes=[Axis(name="field", size=1)])
        ...
        ...     def starts(self, count, rng):
        ...         return torch.from_numpy(rng.uniform(1, 2, (count, 1)))
        ...
        ...     def derivative(self, inner):
        ...         return -inner
        >>> Decay(Decay.Settings()).simulate([1.0], steps=1, dt=1.0).round(4).tolist()
        [[1.0], [0.3679]]
    """

    @property
    def solver(self) -> Solver:
        return self

    def extra_starts(self) -> dict[str, Callable[[int, np.random.Generator], Tensor]]:
        """Further held-out sets by name, each given by its own `starts`."""
        return {}

    def extra_tests(self) -> list[str]:
        return list(self.extra_starts())

    def check_data(self, settings: DataSettings) -> None:
        if settings.dt is None:
            raise UserError("Set data.dt, the time between snapshots: this system has no default.")

    @torch_defaults()
    def simulate(self, initial: Any, steps: int, dt: float) -> NDArray[Any]:
        """The trajectories from a state or a batch of them: (*batch, steps + 1, *state)."""
        states, batch = self.layout.read(initial)
        steps = require_count(steps, "steps")
        if not (isinstance(dt, Real) and 0 < float(dt) < math.inf):
            raise UserError(f"`dt` must be a positive number, not {dt!r}.")
        require_memory((steps + 1) * states.nbytes, f"A simulation of {steps:,} steps")
        filled = np.empty((len(states), steps + 1, *states.shape[1:]), states.numpy().dtype)
        filled[:, 0], inner = states.numpy(), self.infer(states)
        with threads_for(OPERATIONS_A_VALUE * inner.numel()):
            for step, later in enumerate(islice(self.march(inner, float(dt)), steps), 1):
                filled[:, step] = self.observe(later).numpy()
        return self.layout.write(torch.from_numpy(filled), (*batch, steps + 1))

    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        assert settings.dt
        draw = self.extra_starts().get(split, self.starts)
        runs, read_inner = simulated(self.march, draw, settings, split, job)

        def read(indices: Tensor) -> Tensor:
            return self.observe(read_inner(indices))

        def derivatives(indices: Tensor) -> Tensor:
            inner = read_inner(indices)
            return jvp(self.observe, inner, self.derivative(inner))[1]

        exact = derivatives if self.has_derivative else None
        return Trajectories(self.layout, runs, settings.dt, read, exact)
