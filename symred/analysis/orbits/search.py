"""From guesses to distinct orbits: in the model, then roughly in the solver, then exactly."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from symred.analysis.flows import NormalisedSolver, model_flow, model_tangents
from symred.analysis.orbits.closing import OrbitCloser
from symred.analysis.orbits.duplicates import ClosedOrbit
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.orbit import MULTIPLIERS, Orbit
from symred.analysis.orbits.recurrences import STEPS_A_SEGMENT
from symred.analysis.orbits.shooting import ShootingGuesses, batches
from symred.interfaces import Solver, SymmetryGroup
from symred.job import progress
from symred.model import ReducedModel
from symred.numerics.flow import Flow
from symred.numerics.fourier import wrap

logger = logging.getLogger("symred")

EXACT, WITH_HALF_THE_STEP = 1e-8, 5e-6
"""An orbit is called exact if one unbroken integration closes to the first of these relative
residuals, and to the second at half the solver's step. The second shows that the orbit belongs to
the equations, and not to the time step. They are the definition that the manual gives."""
POLISHED = 1e-12
"""Each segment is closed this far, so an orbit may amplify errors 10,000 times and be exact."""
IN_MODEL, SAME_IN_MODEL = 3e-5, 5e-3
"""The residual at which a guess is closed in the model, and the difference under which two of its
orbits are one. These are heuristics: a model is seldom more accurate than the first, and changes of
chart make copies of one orbit differ by more."""
IN_SOLVER, SAME_IN_SOLVER = 1e-6, 3e-4
"""The same two for the solver at its coarse step. The second lies above that step's error."""
COARSE_STEP_ERROR = 1e-4
"""The relative error over one segment that the coarse step may make. It is a heuristic: near enough
for Newton's method to reach the exact orbit in a few steps."""
SOLVER_ORDER, MOST_HALVINGS = 4, 6
"""Six halvings of the step lower the error of a fourth-order solver more than ten million times.
One of a lower order only needs more halvings than were foreseen."""
MOST_DIRECTIONS = 24
"""A model of whole fields has far more coordinates than it has weakly damped directions."""
COSTLY_VALUES = 2000
"""A solver that steps so many values for each step of the model costs several times as much."""
GUIDED_STEPS = 2
"""Where the model's Jacobians serve at all, they close the solver's orbit in a step or two."""
SPARE_DIRECTIONS = 6
"""The solver's Krylov spaces are this much larger than the model's, for weakly damped directions
that the model leaves out. It is a heuristic."""


@dataclass(frozen=True)
class Search:
    """A search for the equilibria, travelling waves and relative periodic orbits of a system.

    It remembers what it has found, so further guesses give only further orbits.
    """

    model: ReducedModel
    solver: Solver | None
    """The system's own time stepper. Without one, the orbits are those of the model alone."""
    sample: Tensor
    """Some true states, normalised and in double precision."""

    @property
    def symmetry(self) -> SymmetryGroup:
        """The symmetry, as it acts on normalised states."""
        return self.model.chart.symmetry

    def through_model(self, guesses: list[ShootingGuesses]) -> list[Orbit]:
        """The new orbits, each closed first in the model and then, if it can be, in the solver.

        Only what the model can close is worth the solver's time. But steady guesses go to the
        solver in any case, since they are cheap and often lie beyond the data.
        """
        found = self._in_model.close(guesses, "closing in the model")[0]
        orbits, left = list[Orbit](), [closed.guess for closed in found]
        if self._own_solver:
            orbits, left = self.polish(left + [g for g in guesses if g.steady], self._guide)
        alone = [
            orbit for orbit in found if any(orbit.guess.nodes.equal(guess.nodes) for guess in left)
        ]
        # A last step from the closed guess gives its multipliers.
        again = _refined(alone, self._in_model.newton, IN_MODEL / 100, lambda guesses: guesses)
        return orbits + [self._described(closed, None) for closed in again]

    def polish(
        self, guesses: list[ShootingGuesses], guide: Newton | None = None
    ) -> tuple[list[Orbit], list[ShootingGuesses]]:
        """The exact orbits that are new, and the guesses that the solver cannot close."""
        candidates, failed = self._in_solver.close(guesses, "closing in the solver", guide)
        coarse, orbits, pending = self._in_solver.newton, list[Orbit](), list[ClosedOrbit]()
        needs = self._halvings_needed(candidates)
        with progress("polishing", len(candidates)) as bar:
            for halvings in range(1, MOST_HALVINGS + 1):
                newton = replace(coarse, flow=self._solver(coarse.flow.step / 2**halvings))
                pending += [
                    c for c, need in zip(candidates, needs, strict=True) if need == halvings
                ]
                exact, pending = self._exact(pending, newton)
                orbits += [self._described(closed, newton.flow.step) for closed in exact]
                bar.update(len(exact))
        if lost := len(candidates) - len(orbits):
            logger.info("Left out: %d that nearly close, but not to %g in one go.", lost, EXACT)
        return orbits, failed

    def _halvings_needed(self, coarse: list[ClosedOrbit]) -> list[int]:
        """How often the step must at least be halved, judging by what a first halving changes."""
        if not coarse:
            return []
        flow = self._in_solver.newton.flow
        ends = (self._unbroken_misses(coarse, own) for own in (flow, self._solver(flow.step / 2)))
        changes = torch.sub(*ends).norm(dim=1).nan_to_num(1)
        halvings = (changes / WITH_HALF_THE_STEP).log() / math.log(2**SOLVER_ORDER)
        return list(halvings.ceil().clamp(1, MOST_HALVINGS).long().tolist())

    def _exact(
        self, coarse: list[ClosedOrbit], newton: Newton
    ) -> tuple[list[ClosedOrbit], list[ClosedOrbit]]:
        """The orbits that are exact at this step, and those that need a shorter one."""
        if not coarse:
            return [], []
        step = newton.flow.step
        closed = _refined(
            coarse, newton, POLISHED, lambda guesses: guesses.in_whole_steps(newton.coarse, step)
        )
        closed = [replace(orbit, guess=orbit.guess.centred(newton.symmetry)) for orbit in closed]
        whole, halved = (
            self._unbroken_misses(closed, flow).norm(dim=1)
            for flow in (newton.flow, self._solver(step / 2))
        )
        exact, unresolved = [], []
        for found, residual, other in zip(closed, whole.tolist(), halved.tolist(), strict=True):
            if residual <= EXACT and other <= WITH_HALF_THE_STEP:
                exact.append(replace(found, residual=residual))
            elif residual <= EXACT:
                unresolved.append(found)
        return exact, unresolved

    def _unbroken_misses(self, orbits: list[ClosedOrbit], flow: Flow) -> Tensor:
        """Rows (Φ(x, period) - image) / ‖x‖. Near the origin, the data's size stands in for ‖x‖."""
        misses = []
        for batch in batches(replace(o.guess, nodes=o.guess.nodes[:, :1]) for o in orbits):
            sizes = batch.nodes.flatten(1).norm(dim=1, keepdim=True).clamp(min=1e-3 * self._size)
            misses.append((batch.arrivals(flow, self.symmetry) - batch.nodes).flatten(1) / sizes)
        return torch.cat(misses)

    def _described(self, closed: ClosedOrbit, step: float | None) -> Orbit:
        """The orbit in the user's own numbers and units."""
        layout, guess, steady = self.model.layout, closed.guess, bool(closed.guess.steady)
        units = self.symmetry.units
        phases = guess.shift if steady else wrap(guess.shift)
        shift = phases[0] * torch.tensor(units, dtype=torch.float64)
        assert closed.multipliers is not None
        multipliers = closed.multipliers[: min(MULTIPLIERS, self._directions - 1)]
        return Orbit(
            state=layout.write(self.model.normalisation.undo(guess.nodes[0, 0]), ()),
            period=0.0 if steady else float(guess.period),
            shift=tuple((shift * (not steady)).tolist()),
            speed=tuple((shift / guess.period).tolist()),
            element=int(guess.element),
            residual=closed.residual,
            multipliers=tuple((multipliers ** (1 / guess.period if steady else 1)).tolist()),
            step=step,
            path=layout.write(self.model.normalisation.undo(closed.path), (len(closed.path),)),
        )

    @cached_property
    def _in_model(self) -> OrbitCloser:
        flow = model_flow(self.model)
        is_small = self.model.dimension <= MOST_DIRECTIONS
        tangents = partial(model_tangents, self.model) if is_small else None
        newton = Newton(flow, flow, self.symmetry, self._directions, self._size, tangents)
        return OrbitCloser(newton, self.model.dt, tolerance=IN_MODEL, within=SAME_IN_MODEL)

    @cached_property
    def _in_solver(self) -> OrbitCloser:
        """The solver at its coarse step: the longest whose error over one segment is small."""
        starts, dt = self.sample[:16], self.model.dt
        segment = torch.full((len(starts),), STEPS_A_SEGMENT * dt, dtype=torch.float64)
        for count in (round(1.5**power) for power in range(24)):
            flow = self._solver(dt / count)
            miss = flow(starts, segment) - self._solver(dt / count / 2)(starts, segment)
            if miss.flatten(1).norm(dim=1).max() <= COARSE_STEP_ERROR * self._size:
                break
        directions = min(self._directions + SPARE_DIRECTIONS, starts[0].numel())
        newton = Newton(flow, flow, self.symmetry, directions, self._size)
        return OrbitCloser(newton, dt, tolerance=IN_SOLVER, within=SAME_IN_SOLVER)

    @cached_property
    def _guide(self) -> Newton | None:
        """The solver's residuals with the model's Jacobians, where those cost much less."""
        flow, newton = self._in_solver.newton.flow, self._in_model.newton
        is_costly = self.model.layout.size * self.model.dt / flow.step >= COSTLY_VALUES
        guide = replace(newton, flow=flow, most_steps=GUIDED_STEPS)
        return guide if is_costly and newton.tangents else None

    def _solver(self, step: float) -> Flow:
        assert self._own_solver
        return self._own_solver.flow(step)

    @cached_property
    def _own_solver(self) -> NormalisedSolver | None:
        return NormalisedSolver.of(self.solver, self.model.normalisation, self.sample)

    @property
    def _directions(self) -> int:
        return krylov_size(self.model)

    @property
    def _size(self) -> float:
        return float(self.sample.var(0).sum().sqrt())


def krylov_size(model: ReducedModel) -> int:
    """The size of a Krylov space: the model's dimension, and one for a residual off it."""
    dimension = min(model.dimension, MOST_DIRECTIONS)
    return model.layout.order * dimension + len(model.chart.modes) + 1


def _refined(
    found: list[ClosedOrbit],
    newton: Newton,
    tolerance: float,
    start: Callable[[ShootingGuesses], ShootingGuesses],
) -> list[ClosedOrbit]:
    """The orbits closed to `tolerance` from the `start` of each, in the order of `batches`."""
    ordered = sorted(found, key=lambda closed: closed.guess.segments)
    results = (
        newton.converge(start(batch), tolerance)
        for batch in batches(orbit.guess for orbit in ordered)
    )
    rows = (row for result in results for row in zip(*result, strict=True))
    return [
        replace(closed, guess=guess, residual=float(residual), multipliers=multipliers)
        for closed, (guess, residual, multipliers) in zip(ordered, rows, strict=True)
    ]
