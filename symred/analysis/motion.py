"""What a verdict says about the motion along the continuous symmetries."""

import torch
from torch import Tensor

from symred.analysis.equivariance import continuous_error
from symred.analysis.evaluation_data import EvaluationData
from symred.data.trajectories import chunk_length

STEADY = 0.01
"""A pattern is steady at a point if it changes by this share of the state's mean square change."""
EVERYWHERE, MOSTLY = 0.98, 0.5
"""Shares of the motion that lie at such points. A spiral in a square box bends at the rim."""
STEPS, STARTS = 1000, 200
"""Steps of the data from which a speed is taken, and snapshots whose changes are compared."""


def motion_sentences(bench: EvaluationData) -> list[str]:
    """Whether the data is a relative equilibrium, and what interpolation costs."""
    actions = bench.symmetry.actions[: len(bench.chart.modes)]
    if not actions:
        return []
    # Under controls, the speed of one run says nothing about the others.
    sentences = [] if bench.model.control_space else _relative_equilibrium(bench)
    if inexact := " and ".join(action.label for action in actions if not action.is_exact):
        error = continuous_error(bench, 1)["error"]
        sentences.append(
            f"Equivariance under {inexact} rests on interpolation, and holds to {error:.1e} of a "
            "state."
        )
    return sentences


def _relative_equilibrium(bench: EvaluationData) -> list[str]:
    steps = _phase_steps(bench)
    share = _steady_share(bench, steps)
    if not share > (MOSTLY if bench.test.layout.spatial else EVERYWHERE):
        return []
    speeds = " and ".join(
        f"{step * action.unit / bench.test.dt:.4g} "
        + (f"along {action.name}" if action.dims else "radians")
        for action, step in zip(bench.symmetry.actions[: len(steps)], steps.tolist(), strict=True)
    )
    where = "" if share > EVERYWHERE else f" in the region that holds {share:.0%} of its motion"
    return [
        f"The data is a relative equilibrium{where}: a steady pattern that moves by {speeds} "
        f"per {bench.test.layout.time_unit or 'time unit'}."
    ]


def _phase_steps(bench: EvaluationData) -> Tensor:
    """The mean change of each phase in one step, at the end of the longest run."""
    runs, followed = bench.test.runs, list[Tensor]()
    longest = int(torch.tensor(runs.lengths).argmax())
    steps = min(STEPS, runs.lengths[longest] - 1)
    last = runs.firsts[longest] + runs.lengths[longest] - 1
    for rows in bench.test.chunks(last + torch.arange(-steps, 1)):
        followed.append(
            bench.chart.follow(bench.test.read(rows), followed[-1] if followed else None)
        )
    return (followed[-1][-1] - followed[0][0]) / steps


def _steady_share(bench: EvaluationData, phase_steps: Tensor) -> float:
    """Of the states' change, the share at points where the pattern does not change.

    The changes are taken over a stretch in which the pattern moves clearly, and so outgrows noise.
    """
    chart, test = bench.chart, bench.test
    needed = (bench.symmetry.generic_phases / phase_steps.abs()).min() / 2
    lag = int(needed.nan_to_num(1).clamp(1, max(1, max(test.runs.lengths) // 4)))
    starts = bench.starts(lag, min(STARTS, max(16, chunk_length(test.layout))))
    (pattern, phases), later = chart.align(test.read(starts)), test.read(starts + lag)
    own, whole = (
        ((states - pattern) * bench.factors).square().sum(0)
        for states in (chart.align(later, phases)[0], chart.symmetry.shift(later, -phases))
    )
    if own.sum() < STEADY * whole.sum():
        return 1.0
    return float(whole[own < STEADY * whole].sum() / whole.sum())
