"""The leading Lyapunov exponents of a model, and of the system that it stands for."""

from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.flows import NormalisedSolver, model_flow
from symred.data.trajectories import Trajectories, spread
from symred.errors import UserError
from symred.interfaces import Solver
from symred.model.normalising import normalisation_of
from symred.numerics.lyapunov import Spectrum, lyapunov

RUNS, STEPS_A_ROUND = 16, 10
"""Runs to average over, and the steps between two orthogonalisations: few enough that a
perturbation stays linear."""
INTERVALS = 5
"""A solver with a stepper of its own crosses a round in parts, since it may repeat a whole interval
whenever one step of it was too long."""
FEWEST_ROUNDS, MOST_ROUNDS = 5, 150
"""Fewer rounds give no estimate worth showing. The most bound the time that scoring takes."""
MOST_VALUES = 2.5e7
"""Of the snapshots that all the runs pass: larger states get shorter runs, or none."""
PLENTY = 50_000
"""Held-out snapshots that warrant further runs."""
UNKNOWN = Spectrum(exponents=[], errors=[])


def model_spectrum(bench: EvaluationData) -> Spectrum:
    """The model's leading exponents, along forecasts from the data's snapshots."""
    model, flow = bench.model, model_flow(bench.model)
    size = model.layout.order * model.dimension + len(model.chart.modes)
    duration = torch.tensor(STEPS_A_ROUND * model.dt, dtype=torch.float64)
    count = min(bench.settings.exponents, size)
    return _spectrum(lambda x: flow(x, duration.expand(len(x))), bench.test, count, torch.float64)


def true_spectrum(solver: Solver | None, recorded: Trajectories, count: int) -> Spectrum:
    """The leading `count` exponents of a system's solver, from snapshots in its own numbers."""
    normalisation = normalisation_of(recorded)
    test = normalisation.of(recorded)
    if not (solver and (normalised := NormalisedSolver.of(solver, normalisation, test.sample(64)))):
        return UNKNOWN
    inner = solver.starts(1, np.random.default_rng(0))
    intervals = INTERVALS if solver.has_stepper else 1

    def advance(states: Tensor) -> Tensor:
        march = solver.march(normalised.infer(states), STEPS_A_ROUND * test.dt / intervals)
        *_, later = islice(march, intervals)
        return normalised.observe(later)

    try:
        return _spectrum(advance, test, min(count, inner.numel()), inner.dtype)
    except UserError:  # The solver gave up, which is no reason to lose a fitted model.
        return UNKNOWN


def _spectrum(
    advance: Callable[[Tensor], Tensor], test: Trajectories, count: int, precision: torch.dtype
) -> Spectrum:
    steps = min(len(test), int(MOST_VALUES / test.layout.size))
    rounds = min(MOST_ROUNDS, steps // (RUNS * STEPS_A_ROUND))
    # Exponents belong to one attractor, and each value of the controls has its own.
    if not count or rounds < FEWEST_ROUNDS or test.layout.controls:
        return UNKNOWN

    def estimate(runs: int, count: int) -> Spectrum:
        starts, seeded = test.read(spread(len(test), runs)).to(precision), torch.Generator()
        others = test.read(
            torch.randint(len(test), (runs * count,), generator=seeded.manual_seed(0))
        )
        directions = others.unflatten(0, (runs, count)) - starts[:, None]
        return lyapunov(advance, starts, directions, STEPS_A_ROUND * test.dt, rounds)

    whole = estimate(RUNS, count)
    if len(test) < PLENTY:
        return whole
    # The leading exponent matters most and scatters most, and alone it costs little.
    leading = estimate(4 * RUNS, 1)
    return Spectrum(
        exponents=leading.exponents + whole.exponents[1:], errors=leading.errors + whole.errors[1:]
    )
