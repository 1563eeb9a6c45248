"""A flow for each value of one parameter: those of a model, or of a system's own solver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.analysis.branches.subgroup import kept_by
from symred.analysis.flows import CONSTANT_WITHIN, NormalisedSolver, model_flow
from symred.analysis.orbits.search import MOST_DIRECTIONS, krylov_size
from symred.data.layout import FIELD_AXIS, Layout
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories, spread
from symred.errors import UserError
from symred.interfaces import Presentation, SymmetryGroup, System
from symred.model import ReducedModel
from symred.model.extent import Extent
from symred.model.normalising import normalisation_of
from symred.numerics.flow import Flow

STARTS, TRIAL_STEPS = 8, 200
"""The runs that are simulated at one value, and the steps of those that only give the scales."""
STEP_ERROR, ROUGH_ERROR = 1e-6, 1e-4
"""The relative error that a solver may make over one step of the data. Bifurcations then lie within
about 1e-4 of where they are in the equations. The second error is allowed in first guesses."""
FINEST_STEP = 400
"""The most steps of a solver in one of the data. A system that needs more is too stiff."""
RUNAWAY = 10
"""A run that grows by this factor in its last quarter does not settle anywhere."""
FEW_VARIABLES = 12
"""States of up to so many entries are differentiated in every direction, and shown one by one."""


@dataclass(frozen=True, eq=False)
class Family:
    """The flows Φ(x, t; μ) of normalised states, for the values μ of the parameter `name`."""

    name: str
    between: tuple[float, float]
    """The least and the greatest value."""
    flow_at: Callable[[float], Flow]
    rough_at: Callable[[float], Flow]
    """A cheaper flow, which is good enough to find first solutions with."""
    dt: float
    """The time step of the data."""
    symmetry: SymmetryGroup
    """As it acts on normalised states."""
    normalisation: Normalisation
    sample: Tensor
    """Typical states, which give the scale of a step along a branch."""
    starts: Tensor
    """States to simulate from, in search of first solutions."""
    shown_at: Callable[[float], tuple[Presentation, Layout]]
    """The observables and the grid, either of which may depend on the parameter."""
    directions: int = MOST_DIRECTIONS
    """The size of a Krylov space."""
    model: ReducedModel | None = None
    """None if the flows are a solver's."""

    @classmethod
    def of_model(
        cls,
        model: ReducedModel,
        extent: Extent,
        name: str,
        between: tuple[float, float],
        held: Mapping[str, float],
        shown_at: Callable[[float], tuple[Presentation, Layout]],
    ) -> Self:
        """The flows of a model with its other controls `held`, started from its landmarks."""
        space, double = model.control_space, model.in_precision(torch.float64)

        sample = double.basis.expand(extent.landmarks.double() / extent.lengths)
        if on_grid := model.dynamics.on_grid:  # A law for every point has no landmarks but zero.
            sample = _without_mean(model.chart.symmetry.probes(STARTS))
            sample = sample * extent.radius / model.layout.size**0.5 / 2

        def plain_at(value: float) -> Flow:
            return model_flow(model, space.values({**held, name: value}))

        def flow_at(value: float) -> Flow:
            flow = plain_at(value)
            centred = replace(flow, march=lambda states: flow.march(_without_mean(states)))
            return centred if keeps_mean else flow

        # A mean that is conserved stays that of the data, or it would pass for a neutral direction.
        keeps_mean = on_grid and _keeps_mean(plain_at(between[0]), sample)
        return cls(
            name,
            between,
            flow_at=flow_at,
            rough_at=flow_at,
            dt=model.dt,
            symmetry=model.chart.symmetry,
            normalisation=model.normalisation,
            sample=sample,
            starts=sample[spread(len(sample), STARTS)],
            shown_at=lru_cache(8)(shown_at),
            directions=krylov_size(model),
            model=model,
        )

    @classmethod
    def of_solver(
        cls,
        system_at: Callable[[float], System],
        name: str,
        between: tuple[float, float],
        symmetry: SymmetryGroup,
        dt: float,
        rng: np.random.Generator,
    ) -> Self:
        """The flows of the system that `system_at` builds, scaled by a few short runs of it."""
        system_at = lru_cache(8)(system_at)
        first = system_at(between[0]).solver
        if not (first and first.restartable):
            raise UserError("This system has no solver that can start from any given state.")
        starts = first.observe(first.starts(STARTS, rng).double())
        plain = NormalisedSolver(first, Normalisation.identity(), None, STARTS)

        def at(value: float, solver: NormalisedSolver) -> NormalisedSolver:
            own = system_at(value).solver
            assert own
            return replace(solver, solver=own)

        step, rough = dt, dt
        runs = [starts[:, None].expand(-1, 2, *starts.shape[1:])]
        for solver in (at(value, plain) for value in (*between, sum(between) / 2)):
            rough = min(rough, _accurate_step(solver, starts, dt, ROUGH_ERROR))
            runs.append(settled := bounded_runs(solver.flow(rough), starts, dt, TRIAL_STEPS))
            states = settled[:, -1] if len(settled) else starts
            rough = min(rough, _accurate_step(solver, states, dt, ROUGH_ERROR))
            step = min(step, _accurate_step(solver, states, dt, STEP_ERROR))
        data = Trajectories.of(symmetry.layout, [run for batch in runs for run in batch], dt)
        normalisation = normalisation_of(data, symmetry.finite, symmetry.actions)
        sample = normalisation.apply(data.sample(1000))
        normalised = NormalisedSolver.of(first, normalisation, sample)
        assert normalised
        return cls(
            name,
            between,
            flow_at=lambda value: at(value, normalised).flow(step),
            rough_at=lambda value: at(value, normalised).flow(rough),
            dt=dt,
            symmetry=symmetry.replace(scale=normalisation.scale),
            normalisation=normalisation,
            sample=sample,
            starts=normalisation.apply(starts),
            shown_at=lambda value: (system_at(value), system_at(value).layout),
        )

    def with_kept_symmetry(self) -> Self:
        """Without the elements of the symmetry that the parameters break."""
        flows = map(self.flow_at, self.between)
        return replace(self, symmetry=kept_by(flows, self.symmetry, self.starts, self.dt))

    @property
    def span(self) -> float:
        """The width of the parameter's range."""
        return self.between[1] - self.between[0]

    @property
    def few_variables(self) -> bool:
        """Whether a state has so few entries that all of them are linearised."""
        return self.symmetry.layout.size <= FEW_VARIABLES

    @property
    def discrete(self) -> bool:
        """Whether the law is a map, which has no states between its steps."""
        equations = self.model and self.model.dynamics.equations
        return bool(equations and equations.discrete)

    @cached_property
    def roughness(self) -> float:
        """The share of `size` by which the flows may jump, so that no orbit closes any better.

        A model that changes chart decodes and encodes its state, which moves it a little.
        """
        if not self.model or len(self.model.chart.group) == 1:
            return 0.0
        flow = self.flow_at(sum(self.between) / 2)
        states = bounded_runs(flow, self.starts, self.dt, TRIAL_STEPS)[:, TRIAL_STEPS // 2 :]
        states = states.flatten(0, 1) if len(states) else self.starts
        again = next(flow.march(states))(torch.arange(len(states)))
        return float((again - states).flatten(1).norm(dim=1).median()) / self.size

    @cached_property
    def size(self) -> float:
        """How far states usually are from their mean."""
        return float(self.sample.var(0).sum().sqrt())

    @cached_property
    def phase_action(self) -> Tensor:
        """That of the symmetry's finite group."""
        return self.symmetry.phase_action(self.symmetry.finite)

    def observables(self, states: Tensor, value: float) -> dict[str, Tensor]:
        """The system's own; or else each of a few variables, or the size of a state."""
        (presentation, layout), states = self.shown_at(value), self.normalisation.undo(states)
        if own := presentation.observables(states):
            return own
        values = layout.values(states).flatten(1)
        if layout.names == [FIELD_AXIS] and self.few_variables and not layout.complex:
            numbered = [f"{layout.name}[{i}]" for i in range(values.shape[1])]
            return dict(zip(layout.axes[0].labels or numbered, values.T, strict=True))
        return {"rms": values.square().nanmean(1).sqrt()}


def bounded_runs(flow: Flow, starts: Tensor, dt: float, steps: int) -> Tensor:
    """The runs (run, time, *state) from these starts, without those that blow up."""
    every, rows = round(dt / flow.step), torch.arange(len(starts))
    built = islice(flow.march(starts), 0, every * steps, every)
    runs = torch.stack([build(rows) for build in built], 1)
    early, late = runs.flatten(2).norm(dim=2).tensor_split([3 * steps // 4], 1)
    return runs[late.amax(1) < RUNAWAY * early.amax(1).nan_to_num(0, 0)]


def _without_mean(states: Tensor) -> Tensor:
    return states - states.mean(list(range(1, states.ndim)), keepdim=True)


def _keeps_mean(flow: Flow, states: Tensor) -> bool:
    changes = flow(states, states.new_full((len(states),), flow.step)) - states
    return bool((changes - _without_mean(changes)).norm() < CONSTANT_WITHIN * changes.norm())


def _accurate_step(solver: NormalisedSolver, states: Tensor, dt: float, error: float) -> float:
    """The longest step that divides `dt`, and keeps to this relative error from most states."""
    durations = torch.full((len(states),), dt, dtype=torch.float64)
    # States that have decayed to zero say nothing about stiffness, so all are disturbed.
    disturbance = solver.solver.observe(solver.solver.starts(len(states), np.random.default_rng(0)))
    states = states.lerp(disturbance.double(), 0.01)
    count = 1
    while count <= FINEST_STEP:
        ends, finer = (solver.flow(dt / n)(states, durations) for n in (count, 2 * count))
        misses = (ends - finer).flatten(1).norm(dim=1) / states.flatten(1).norm(dim=1).mean()
        if misses.nan_to_num(torch.inf).median() <= error:
            return dt / count
        count += 1 + count // 2
    raise UserError(
        f"The solver is not accurate at {FINEST_STEP} steps in data.dt: the equations blow up or "
        "are too stiff in this range. Narrow the range, or lower data.dt."
    )
