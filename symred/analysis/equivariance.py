"""The equivariance error ‖F(gx) - gF(x)‖ / ‖F(x)‖, on full forecasts in the user's frame."""

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData

STARTS = 4
"""Each is forecast under every element, and a fault would show on any one."""
LONG_STEPS = 2000
"""Long enough for chaos to grow a difference in the last bit until it shows."""
SHIFT = 1.0
"""In radians: no whole number of cells on any grid."""


def equivariance(bench: EvaluationData) -> dict[str, dict[str, float]]:
    """The worst error under the finite elements, late, and under a shift, early."""
    symmetry, group = bench.symmetry, bench.symmetry.finite
    starts = bench.test.read(bench.starts(0, STARTS)).double()
    errors = {}
    if len(group) > 1:
        steps = min(LONG_STEPS, max(bench.test.runs.lengths) - 1)
        ends = _forecast(bench, group.images(starts).flatten(0, 1), steps)
        errors["finite"] = _error(
            bench, ends, group.images(ends[:: len(group)]).flatten(0, 1), steps
        )
    if symmetry.shifts:
        steps = bench.report_steps[0]
        phases = torch.full((len(starts), len(symmetry.shifts)), SHIFT, dtype=torch.float64)
        ends = _forecast(bench, symmetry.shift(starts, phases), steps)
        expected = symmetry.shift(_forecast(bench, starts, steps), phases)
        errors["continuous"] = _error(bench, ends, expected, steps)
    return errors


def _forecast(bench: EvaluationData, starts: Tensor, steps: int) -> Tensor:
    model = bench.model
    return model.states_of(model.path_from(model.code_of(starts), steps)[:, -1])


def _error(bench: EvaluationData, found: Tensor, expected: Tensor, steps: int) -> dict[str, float]:
    relative = bench.distances(found, expected) / bench.distances(expected, 0 * expected)
    return {"error": float(relative.max()), "time": steps * bench.test.dt}
