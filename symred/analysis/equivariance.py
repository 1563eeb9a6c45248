"""The equivariance error ‖F(gx) - gF(x)‖ / ‖F(x)‖, on full forecasts in the user's frame."""

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData

STARTS = 4
"""Each is forecast under every element, and a fault would show on any one."""
LONG_STEPS = 2000
"""Long enough for chaos to grow a difference in the last bit until it shows."""


def equivariance(bench: EvaluationData) -> dict[str, dict[str, float]]:
    """The worst error under the finite elements, late, and under a shift, early."""
    symmetry, group = bench.symmetry, bench.symmetry.finite
    indices = bench.starts(0, STARTS)
    starts = bench.test.read(indices).double()
    errors = {}
    if len(group) > 1:
        steps = min(LONG_STEPS, max(bench.test.runs.lengths) - 1)
        ends = _forecast(bench, group.images(starts).flatten(0, 1), indices, steps)
        errors["finite"] = _error(
            bench, ends, group.images(ends[:: len(group)]).flatten(0, 1), steps
        )
    if (points := symmetry.layout.points) and points.copies is not None:
        errors["interpolated"] = _interpolated_error(bench, starts, indices, bench.report_steps[0])
    if symmetry.shifts:
        errors["continuous"] = continuous_error(bench, bench.report_steps[0])
    return errors


def continuous_error(bench: EvaluationData, steps: int) -> dict[str, float]:
    """The worst error under all the continuous actions at once, after so many steps."""
    symmetry, indices = (
        bench.symmetry,
        bench.starts(0, STARTS),
    )
    starts = bench.test.read(indices).double()
    phases = symmetry.generic_phases.expand(len(starts), -1)
    if any(action.has_ends for action in symmetry.actions):
        # Toward the middle of an open axis, so that no pattern is pushed off it.
        phases = phases.copysign(-symmetry.phase(starts))
    ends = _forecast(bench, symmetry.shift(starts, phases), indices, steps)
    expected = symmetry.shift(_forecast(bench, starts, indices, steps), phases)
    return _error(bench, ends, expected, steps)


def _interpolated_error(
    bench: EvaluationData, starts: Tensor, indices: Tensor, steps: int
) -> dict[str, float]:
    """The error for a user, who has only their own points, and interpolates to mirror a state."""
    layout, normalisation = bench.model.layout, bench.model.normalisation

    def as_given(states: Tensor) -> Tensor:
        own = layout.with_ends(normalisation.undo(states))
        return normalisation.apply(layout.without_ends(own))

    images = bench.symmetry.finite.images
    found = _forecast(bench, as_given(images(starts).flatten(0, 1)), indices, steps)
    expected = images(as_given(_forecast(bench, starts, indices, steps))).flatten(0, 1)
    return _error(bench, as_given(found), as_given(expected), steps)


def _forecast(bench: EvaluationData, starts: Tensor, indices: Tensor, steps: int) -> Tensor:
    """The `starts` stand for those snapshots, or for each one's images under all the elements."""
    model, symmetry = bench.model, bench.symmetry
    action = symmetry.control_action(symmetry.finite)[: len(starts) // len(indices)]

    def images(controls: Tensor) -> Tensor:
        return torch.stack([controls @ matrix for matrix in action], 1).flatten(0, 1)

    code = model.code_of(starts, images(bench.test.controls_at(indices)))
    courses = bench.courses(indices, steps)
    path = model.path_from(code, steps, None if courses is None else images(courses))
    return model.states_of(path[:, -1])


def _error(bench: EvaluationData, found: Tensor, expected: Tensor, steps: int) -> dict[str, float]:
    relative = bench.distances(found, expected) / bench.distances(expected, 0 * expected)
    return {"error": float(relative.max()), "time": steps * bench.test.dt}
