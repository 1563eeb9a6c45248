"""From guesses to distinct orbits: in the model, then roughly in the solver, then exactly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.config.resolve import Setup
from symred.evaluation.flows import model_flow, solver_flow, stepper_of
from symred.job import progress
from symred.model import Model
from symred.numerics.flow import Flow
from symred.numerics.fourier import wrap
from symred.orbits.identity import Traced, shortened, trace
from symred.orbits.loops import Loops, batches
from symred.orbits.newton import Newton
from symred.orbits.recurrences import STEPS_A_LEG

EXACT, WITH_HALF_THE_STEP = 1e-8, 5e-6
ROUGH_STEP_ERROR = 1e-4
MOST_HALVINGS = 6
SPARE_DIRECTIONS = 6
MULTIPLIERS = 6


@dataclass(frozen=True)
class Orbit:
    """After `period`, `state` is its own image under `element`, moved on by `shift`."""

    state: NDArray[Any]
    period: float
    """Zero for an equilibrium or a travelling wave."""
    shift: tuple[float, ...]
    """Along each axis that translates, in its own length; for a rotation, in radians."""
    speed: tuple[float, ...]
    """The shift over the period, or a travelling wave's speed."""
    element: int
    """An index into `model.chart.symmetry.finite.names`."""
    residual: float
    multipliers: tuple[complex, ...]
    """The leading ones, the neutral ones among them. For period zero: over one unit of time."""
    step: float | None
    """The solver's step at which the residual holds; None for an orbit of the model alone."""
    path: NDArray[Any] = field(repr=False)
    """States at even times through one period."""

    @property
    def exact(self) -> bool:
        return self.step is not None


@dataclass
class _Sieve:
    """Converges loops on one flow, and keeps each orbit once."""

    newton: Newton
    dt: float
    tolerance: float
    within: float
    """Orbits that differ by less are one."""
    found: list[Traced] = field(default_factory=list)

    def sift(self, guesses: Iterable[Loops], label: str) -> tuple[list[Traced], list[Loops]]:
        """The orbits that are new, and the guesses that led to none at all."""
        known, pending, failed = len(self.found), list(guesses), list[Loops]()
        with progress(label, sum(loops.legs * len(loops) for loops in pending)) as bar:
            while pending:
                waiting, pending = list(batches(pending)), []
                for batch in waiting:
                    loops, residuals = self.newton.converge(batch, self.tolerance)
                    closed = residuals <= self.tolerance
                    failed += batch[~closed]
                    if closed.any():
                        pending += self._keep(
                            loops[closed].centred(self.newton.symmetry), residuals[closed]
                        )
                    bar.update(min(batch.legs * len(batch), bar.total - bar.n))
        return self.found[known:], failed

    def _keep(self, loops: Loops, residuals: Tensor) -> list[Loops]:
        """Keep the prime loops, and return what the others repeat."""
        flow, symmetry = self.newton.flow, self.newton.symmetry
        shorter = shortened(loops, flow, symmetry, self.dt, self.within * self.newton.size)
        prime = torch.tensor([loop is None for loop in shorter])
        for new in trace(loops[prime], residuals[prime], flow, symmetry) if prime.any() else ():
            if not any(new.is_like(old, self.within) for old in self.found):
                self.found.append(new)
        return [loop for loop in shorter if loop]


@dataclass(frozen=True)
class Search:
    """It remembers what it has found, so further guesses give only further orbits."""

    model: Model
    setup: Setup
    sample: Tensor
    """Some true states, in double precision."""

    def through_model(self, guesses: list[Loops]) -> list[Orbit]:
        """Only what the model can close is worth the solver's time.

        Steady guesses go to the solver as well: they are cheap, and often lie beyond the data.
        """
        found = self._in_model.sift(guesses, "closing in the model")[0]
        orbits, left = list[Orbit](), [traced.loop for traced in found]
        if stepper_of(self.setup.system, self.sample):
            orbits, left = self.polish(left + [guess for guess in guesses if guess.steady])
        alone = [t for t in found if any(t.loop.nodes.equal(loop.nodes) for loop in left)]
        return orbits + list(self._described(alone, self._in_model.newton, None))

    def polish(self, guesses: list[Loops]) -> tuple[list[Orbit], list[Loops]]:
        """The exact orbits that are new, and the guesses that the solver cannot close."""
        pending, failed = self._in_solver.sift(guesses, "closing in the solver")
        rough, orbits = self._in_solver.newton, list[Orbit]()
        with progress("polishing", len(pending)) as bar:
            for halvings in range(1, MOST_HALVINGS + 1):
                newton = replace(rough, flow=self._solver(rough.flow.step / 2**halvings))
                exact, pending = self._exact(pending, newton)
                orbits += self._described(exact, rough, newton.flow.step)
                bar.update(len(exact))
        return orbits, failed

    def _exact(self, rough: list[Traced], newton: Newton) -> tuple[list[Traced], list[Traced]]:
        """Those that close at this step and nearly so at half of it; and those that need less."""
        if not rough:
            return [], []
        step, symmetry, traced = newton.flow.step, self.setup.symmetry, list[Traced]()
        for batch in batches(t.loop for t in rough):
            loops, residuals = newton.converge(batch.in_whole_steps(newton.rough, step), 1e-12)
            traced += trace(loops, residuals, newton.rough, symmetry)
        unbroken = [replace(t.loop, nodes=t.loop.nodes[:, :1]) for t in traced]
        whole, halved = (
            torch.cat([self._miss(batch, flow) for batch in batches(unbroken)])
            for flow in (newton.flow, self._solver(step / 2))
        )
        closed, settled = (whole <= EXACT).tolist(), (halved <= WITH_HALF_THE_STEP).tolist()
        rows = [
            (replace(t, residual=r), ok)
            for t, r, ok, c in zip(traced, whole.tolist(), settled, closed, strict=True)
            if c
        ]
        return [t for t, ok in rows if ok], [t for t, ok in rows if not ok]

    def _miss(self, loops: Loops, flow: Flow) -> Tensor:
        missed = loops.arrivals(flow, self.setup.symmetry) - loops.nodes
        sizes = loops.nodes.flatten(1).norm(dim=1).clamp(min=1e-3 * self._size)
        return torch.as_tensor(missed.flatten(1).norm(dim=1) / sizes)

    def _described(
        self, found: list[Traced], newton: Newton, step: float | None
    ) -> Iterator[Orbit]:
        layout, found = self.model.layout, sorted(found, key=lambda traced: traced.loop.legs)
        spectra = (row for b in batches(t.loop for t in found) for row in newton.multipliers(b))
        lengths = torch.tensor(
            [
                layout.axis(name).period if name in layout.names else 2 * torch.pi
                for name in self.setup.symmetry.shifts
            ],
            dtype=torch.float64,
        )
        for traced, multipliers in zip(found, spectra, strict=True):
            loop, steady = traced.loop, bool(traced.loop.steady)
            shift = (loop.shift if steady else wrap(loop.shift))[0] * lengths / (2 * torch.pi)
            multipliers = multipliers[multipliers.abs() > 0][
                : min(MULTIPLIERS, self._directions - 1)
            ]
            yield Orbit(
                state=layout.write(loop.nodes[0, 0], ()),
                period=traced.marks[0],
                shift=tuple((shift * (not steady)).tolist()),
                speed=tuple((shift / loop.period).tolist()),
                element=int(loop.element),
                residual=traced.residual,
                multipliers=tuple((multipliers ** (1 / loop.period if steady else 1)).tolist()),
                step=step,
                path=layout.write(traced.path.float(), (len(traced.path),)),
            )

    @cached_property
    def _in_model(self) -> _Sieve:
        flow = model_flow(self.model)
        newton = Newton(flow, flow, self.setup.symmetry, self._directions, self._size)
        return _Sieve(newton, self.model.dt, tolerance=3e-5, within=5e-3)

    @cached_property
    def _in_solver(self) -> _Sieve:
        """At the longest step whose error over one leg is small."""
        starts, dt = self.sample[:16], self.model.dt
        leg = torch.full((len(starts),), STEPS_A_LEG * dt, dtype=torch.float64)
        for count in (round(1.5**power) for power in range(24)):
            flow = self._solver(dt / count)
            miss = flow(starts, leg) - self._solver(dt / count / 2)(starts, leg)
            if miss.flatten(1).norm(dim=1).max() <= ROUGH_STEP_ERROR * self._size:
                break
        directions = min(self._directions + SPARE_DIRECTIONS, starts[0].numel())
        newton = Newton(flow, flow, self.setup.symmetry, directions, self._size)
        return _Sieve(newton, dt, tolerance=1e-6, within=3e-4)

    @property
    def _solver(self) -> Callable[[float], Flow]:
        system = stepper_of(self.setup.system, self.sample)
        assert system
        return lambda step: solver_flow(system, self.sample, step)

    @property
    def _directions(self) -> int:
        """The model's own, and one for a residual that points off its manifold."""
        model = self.model
        return model.layout.order * model.dimension + len(model.chart.modes) + 1

    @property
    def _size(self) -> float:
        return float(self.sample.var(0).sum().sqrt())
