"""A model and a system's solver as maps of whole states, so that one method can study either."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from torch import Tensor

from symred.errors import UserError
from symred.interfaces import SimulatedSystem, System
from symred.model import Model
from symred.numerics.flow import Flow

SOLVER_VALUES, MODEL_ROWS = 1 << 16, 512
CONSTANT_WITHIN = 1e-5


def stepper_of(system: System, sample: Tensor) -> SimulatedSystem | None:
    """The system, if a simulation can start from its snapshots."""
    if not isinstance(system, SimulatedSystem):
        return None
    try:
        system.infer(sample[:1])
    except UserError:
        return None
    return system


def model_flow(model: Model) -> Flow:
    return Flow(model.march, model.dt, 4, MODEL_ROWS)


def solver_flow(system: SimulatedSystem, sample: Tensor, step: float) -> Flow:
    pin = mean_pinned(sample)

    def observed(inner: Tensor, rows: Tensor) -> Tensor:
        return system.observe(inner[rows])

    def march(states: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
        first = system.infer(pin(states))
        return (partial(observed, s) for s in chain([first], system.march_evenly(first, step)))

    return Flow(march, step, 8, max(1, SOLVER_VALUES // system.infer(sample[:1]).numel()))


def mean_pinned(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Gives states the sample's mean, if that never varies.

    A conserved mean is a parameter of the flow. Left free, it would pass for a neutral direction.
    """
    means, noise = sample.flatten(1).double().mean(1), CONSTANT_WITHIN * sample.std()
    if means.std() > noise:
        return lambda states: states
    level = float(means.mean()) if means.mean().abs() > noise else 0.0
    return lambda states: states + level - states.mean(list(range(1, states.ndim)), keepdim=True)
