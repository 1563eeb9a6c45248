"""From guesses to distinct orbits: in the model, then roughly in the solver, then exactly."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symred.analysis.flows import NormalisedSolver, model_flow
from symred.analysis.orbits.identity import Traced
from symred.analysis.orbits.loops import Loops, batches
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.orbit import MULTIPLIERS, Orbit
from symred.analysis.orbits.recurrences import STEPS_A_LEG
from symred.analysis.orbits.sieve import Sieve
from symred.interfaces import Solver, SymmetryGroup
from symred.job import progress
from symred.model import ReducedModel
from symred.numerics.flow import Flow
from symred.numerics.fourier import wrap

logger = logging.getLogger("symred")

IN_MODEL = 3e-5
EXACT, WITH_HALF_THE_STEP = 1e-8, 5e-6
ROUGH_STEP_ERROR = 1e-4
MOST_HALVINGS = 6
SPARE_DIRECTIONS = 6


@dataclass(frozen=True)
class Search:
    """It remembers what it has found, so further guesses give only further orbits."""

    model: ReducedModel
    solver: Solver | None
    sample: Tensor
    """Some true states, normalised and in double precision."""

    @property
    def symmetry(self) -> SymmetryGroup:
        return self.model.chart.symmetry

    def through_model(self, guesses: list[Loops]) -> list[Orbit]:
        """Only what the model can close is worth the solver's time.

        Steady guesses go to the solver as well: they are cheap, and often lie beyond the data.
        """
        found = self._in_model.sift(guesses, "closing in the model")[0]
        orbits, left = list[Orbit](), [traced.loop for traced in found]
        if self._own_solver:
            orbits, left = self.polish(left + [guess for guess in guesses if guess.steady])
        alone = [t for t in found if any(t.loop.nodes.equal(loop.nodes) for loop in left)]
        # A last step from the closed loop gives its multipliers.
        again = _refined(alone, self._in_model.newton, IN_MODEL / 100, lambda loops: loops)
        return orbits + [self._described(traced, None) for traced in again]

    def polish(self, guesses: list[Loops]) -> tuple[list[Orbit], list[Loops]]:
        """The exact orbits that are new, and the guesses that the solver cannot close."""
        rough_orbits, failed = self._in_solver.sift(guesses, "closing in the solver")
        pending = rough_orbits
        rough, orbits = self._in_solver.newton, list[Orbit]()
        with progress("polishing", len(pending)) as bar:
            for halvings in range(1, MOST_HALVINGS + 1):
                newton = replace(rough, flow=self._solver(rough.flow.step / 2**halvings))
                exact, pending = self._exact(pending, newton)
                orbits += [self._described(traced, newton.flow.step) for traced in exact]
                bar.update(len(exact))
        if lost := len(rough_orbits) - len(orbits):
            logger.info("Left out: %d that nearly close, but not to %g in one go.", lost, EXACT)
        return orbits, failed

    def _exact(self, rough: list[Traced], newton: Newton) -> tuple[list[Traced], list[Traced]]:
        """Those that close at this step and nearly so at half of it; and those that need less."""
        if not rough:
            return [], []
        step = newton.flow.step
        traced = _refined(
            rough, newton, 1e-12, lambda loops: loops.in_whole_steps(newton.rough, step)
        )
        traced = [replace(t, loop=t.loop.centred(newton.symmetry)) for t in traced]
        unbroken = [replace(t.loop, nodes=t.loop.nodes[:, :1]) for t in traced]
        whole, halved = (
            torch.cat([self._miss(batch, flow) for batch in batches(unbroken)])
            for flow in (newton.flow, self._solver(step / 2))
        )
        exact, coarse = [], []
        for found, residual, other in zip(traced, whole.tolist(), halved.tolist(), strict=True):
            if residual <= EXACT and other <= WITH_HALF_THE_STEP:
                exact.append(replace(found, residual=residual))
            elif residual <= EXACT:
                coarse.append(found)
        return exact, coarse

    def _miss(self, loops: Loops, flow: Flow) -> Tensor:
        missed = loops.arrivals(flow, self.symmetry) - loops.nodes
        sizes = loops.nodes.flatten(1).norm(dim=1).clamp(min=1e-3 * self._size)
        return torch.as_tensor(missed.flatten(1).norm(dim=1) / sizes)

    def _described(self, traced: Traced, step: float | None) -> Orbit:
        layout, loop, steady = self.model.layout, traced.loop, bool(traced.loop.steady)
        units = [action.unit for action in self.symmetry.actions]
        shift = (loop.shift if steady else wrap(loop.shift))[0] * torch.tensor(
            units, dtype=torch.float64
        )
        assert traced.multipliers is not None
        multipliers = traced.multipliers[: min(MULTIPLIERS, self._directions - 1)]
        return Orbit(
            state=layout.write(self.model.normalisation.undo(loop.nodes[0, 0]), ()),
            period=0.0 if steady else float(loop.period),
            shift=tuple((shift * (not steady)).tolist()),
            speed=tuple((shift / loop.period).tolist()),
            element=int(loop.element),
            residual=traced.residual,
            multipliers=tuple((multipliers ** (1 / loop.period if steady else 1)).tolist()),
            step=step,
            path=layout.write(self.model.normalisation.undo(traced.path), (len(traced.path),)),
        )

    @cached_property
    def _in_model(self) -> Sieve:
        flow = model_flow(self.model)
        newton = Newton(flow, flow, self.symmetry, self._directions, self._size)
        return Sieve(newton, self.model.dt, tolerance=IN_MODEL, within=5e-3)

    @cached_property
    def _in_solver(self) -> Sieve:
        """At the longest step whose error over one leg is small."""
        starts, dt = self.sample[:16], self.model.dt
        leg = torch.full((len(starts),), STEPS_A_LEG * dt, dtype=torch.float64)
        for count in (round(1.5**power) for power in range(24)):
            flow = self._solver(dt / count)
            miss = flow(starts, leg) - self._solver(dt / count / 2)(starts, leg)
            if miss.flatten(1).norm(dim=1).max() <= ROUGH_STEP_ERROR * self._size:
                break
        directions = min(self._directions + SPARE_DIRECTIONS, starts[0].numel())
        newton = Newton(flow, flow, self.symmetry, directions, self._size)
        return Sieve(newton, dt, tolerance=1e-6, within=3e-4)

    def _solver(self, step: float) -> Flow:
        assert self._own_solver
        return self._own_solver.flow(step)

    @cached_property
    def _own_solver(self) -> NormalisedSolver | None:
        return NormalisedSolver.of(self.solver, self.model.normalisation, self.sample)

    @property
    def _directions(self) -> int:
        """The model's own, and one for a residual that points off its manifold."""
        model = self.model
        return model.layout.order * model.dimension + len(model.chart.modes) + 1

    @property
    def _size(self) -> float:
        return float(self.sample.var(0).sum().sqrt())


def _refined(
    found: list[Traced], newton: Newton, tolerance: float, start: Callable[[Loops], Loops]
) -> list[Traced]:
    """Closed further, from the `start` of each; in the order of `batches`."""
    ordered = sorted(found, key=lambda traced: traced.loop.legs)
    results = (
        newton.converge(start(batch), tolerance) for batch in batches(t.loop for t in ordered)
    )
    rows = (row for result in results for row in zip(*result, strict=True))
    return [
        replace(traced, loop=loop, residual=float(residual), multipliers=multipliers)
        for traced, (loop, residual, multipliers) in zip(ordered, rows, strict=True)
    ]
