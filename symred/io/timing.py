"""How far apart the snapshots are, and which of them belong to a split."""

import math
from collections.abc import Sequence

import numpy as np

from symred.data.trajectories import Runs
from symred.errors import UserError
from symred.interfaces import DataSettings
from symred.io.clock import SECONDS, elapsed, is_dated, time_unit
from symred.io.description import Description
from symred.io.grids import is_counter, is_even
from symred.io.series import Series

FEWEST_SNAPSHOTS = 12
"""With fewer, a fifth of them would not hold one step to score a model on."""
SAME_STEP_WITHIN = 2e-3
"""Steps that were printed to three digits still count as one."""
WHOLE = "whole"
"""The split that holds every snapshot."""
FEWEST_VALUES = 4
"""A whole value of the parameters is held out of this many. Two that are left show no curvature."""
Pieces = list[tuple[Series, range]]


class UnknownStep(UserError):
    """Neither the data nor the user gives the time between snapshots."""


def time_step(every: Sequence[Series], said: Description) -> tuple[float, str]:
    """The one step between the snapshots, and its unit: "" if the data names none."""
    moving = [series for series in every if series.length > 1]
    if not moving:
        raise UserError('Too few snapshots: no trajectory has two. Is an axis named "time"?')
    wanted = time_unit(said.time_unit or "")
    timed = [(s, s.times) for s in moving if s.times]
    if said.dt:  # Times that only number the snapshots say nothing against it.
        timed = [(s, times) for s, times in timed if times.unit or not is_counter(times.values)]
    if not timed or (len(timed) < len(moving) and not said.dt):
        if not said.dt:
            raise UnknownStep(
                "The time between snapshots is not known. Give `dt`, or name the variable or "
                "column of times in `time`."
            )
        return said.dt, wanted
    own = {series.source: _step_of(series) for series, _ in timed}
    unit = wanted or next((unit for _, unit in own.values() if unit), "")
    steps = {
        source: step * (SECONDS[its] / SECONDS[unit] if its else 1)
        for source, (step, its) in own.items()
    }
    shortest, longest = min(steps, key=steps.__getitem__), max(steps, key=steps.__getitem__)
    if not _same(steps[shortest], steps[longest]):
        raise UserError(
            f"The time step is {with_unit(*own[shortest])} in {shortest}, but "
            f"{with_unit(*own[longest])} in {longest}. Resample them alike."
        )
    step = float(f"{np.median(list(steps.values())):.10g}")
    if not said.dt or _same(step, said.dt):
        return said.dt or step, unit
    # Dates have no unit of their own, so a `dt` of 1 for daily ones only chooses days.
    for name, seconds in SECONDS.items() if is_dated(timed[0][1]) and not wanted else ():
        if _same(step * SECONDS[unit], said.dt * seconds):
            return said.dt, name
    raise UserError(
        f"dt = {said.dt:g} contradicts the data's own times, which step by "
        f"{with_unit(step, unit)}. Leave `dt` out, or set `time` to false if those are wrong."
    )


def with_unit(time: float, unit: str) -> str:
    """A time as messages show it."""
    return f"{time:g} {unit}".strip()


def worst_step(series: Series) -> str:
    """The step that is farthest from the usual one, as a part of a sentence."""
    assert series.times
    times, unit = elapsed(series.times)
    gaps = np.diff(times.astype(float))
    worst = int(abs(gaps - (usual := np.median(gaps))).argmax())
    step = with_unit(gaps[worst], unit)
    return f"from snapshot {worst} the step is {step}, against a usual {with_unit(usual, unit)}"


def whole_steps(time: float, step: float, name: str) -> int:
    """A time that the setting `name` gives, in steps."""
    count = round(time / step)
    if not math.isclose(count * step, time, rel_tol=1e-3):
        raise UserError(f"{name} = {time:g} is no multiple of the data's step {step:g}.")
    return count


def select(
    every: Sequence[Series], step: float, said: Description, data: DataSettings, split: str
) -> tuple[Pieces, float]:
    """The split's rows of each series, and the time between those."""
    stride = whole_steps(data.dt, step, "data.dt") if data.dt else said.stride
    skipped = math.ceil(data.transient / step - 1e-6)
    kept = [(s, rows) for s in every if len(rows := range(skipped, s.length, stride)) > 1]
    runs = Runs([len(rows) for _, rows in kept])
    if split == WHOLE:
        return kept, stride * step
    if len(runs) < FEWEST_SNAPSHOTS:
        raise UserError(
            f"Too few snapshots: {len(runs)} are left after the transient and the stride, and a "
            f'model needs {FEWEST_SNAPSHOTS} at the very least. Is the right axis named "time"?'
        )
    groups: dict[tuple[float, ...], Pieces] = {}
    for series, rows in kept:
        values = tuple(series.controls[name][0] for name in said.parameter_names)
        groups.setdefault(values, []).append((series, rows))
    if len(groups) > 1:
        return _by_parameters(groups, said.held_out, data.snapshots, split), stride * step
    return _in_time(kept, said.held_out, data.snapshots, split), stride * step


def _by_parameters(
    groups: dict[tuple[float, ...], Pieces], held_out: float, snapshots: int | None, split: str
) -> Pieces:
    """Hold out whole values from inside the range; or of only a few values, the last of each."""
    values = sorted(groups)
    if held_out and len(values) >= FEWEST_VALUES:
        count = min(max(1, round(held_out * len(values))), len(values) - 2)
        held = {values[1 + (2 * n + 1) * (len(values) - 2) // (2 * count)] for n in range(count)}
        groups = {v: own for v, own in groups.items() if (v in held) != (split == "train")}
        if split != "train":
            return [piece for own in groups.values() for piece in own]
        held_out = 0
    each = snapshots and math.ceil(snapshots / len(groups))
    return [piece for own in groups.values() for piece in _in_time(own, held_out, each, split)]


def _in_time(kept: Pieces, held_out: float, snapshots: int | None, split: str) -> Pieces:
    """Hold out the last trajectories, or else a later block."""
    runs = Runs([len(rows) for _, rows in kept])
    border = runs.later_share(held_out) if held_out else len(runs)
    if (snapshots or 0) > border:
        raise UserError(
            f"data.snapshots asks for {snapshots:,}, but the data leaves {border:,} for training."
        )
    start, stop = (0, snapshots or border) if split == "train" else (border, len(runs))
    cut = [
        (series, rows[max(0, start - first) : max(0, stop - first)])
        for (series, rows), first in zip(kept, runs.firsts.tolist(), strict=True)
    ]
    return [(series, rows) for series, rows in cut if len(rows) > 1]


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=SAME_STEP_WITHIN)


def _step_of(series: Series) -> tuple[float, str]:
    assert series.times
    times, unit = elapsed(series.times)
    if not np.isfinite(times).all():
        missing = int(np.isfinite(times).argmin())
        raise UserError(f"{series.source}: the time of snapshot {missing} is missing.")
    if not is_even(times):
        raise UserError(
            f"{series.source}: the times must rise in even steps, but {worst_step(series)}. "
            "Resample the data, or split it at its gaps."
        )
    return float(times[-1:].astype(float)[0] - times[0]) / (len(times) - 1), unit
