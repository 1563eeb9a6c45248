"""Which snapshots belong to a split, and how far apart they are."""

import math

import numpy as np

import symred
from symred.data.trajectories import Runs
from symred.readers.grids import is_even
from symred_plugins.systems.files.series import Series
from symred_plugins.systems.files.settings import FileSettings

FEWEST_SNAPSHOTS = 25
SAME_STEP = 1.002


def time_step(every: list[Series], settings: FileSettings) -> float:
    """The one step between the snapshots in the files."""
    if settings.dt:
        return settings.dt
    steps = {series.source: _step_of(series) for series in every if series.length > 1}
    if not steps:
        raise symred.UserError('Too few snapshots: no trajectory has two. Is an axis named "time"?')
    shortest, longest = min(steps, key=steps.__getitem__), max(steps, key=steps.__getitem__)
    if steps[longest] > SAME_STEP * steps[shortest]:
        raise symred.UserError(
            f"The time step is {steps[shortest]:g} in {shortest}, but {steps[longest]:g} in "
            f"{longest}. Resample them alike."
        )
    return float(f"{np.median(list(steps.values())):.10g}")


def whole_steps(time: float, step: float, name: str) -> int:
    count = round(time / step)
    if not math.isclose(count * step, time, rel_tol=1e-3):
        raise symred.UserError(f"{name} = {time:g} is no multiple of the files' step {step:g}.")
    return count


def select(
    every: list[Series], step: float, settings: FileSettings, data: symred.DataSettings, split: str
) -> tuple[list[tuple[Series, range]], float]:
    """The split's rows of each series, and the time between those."""
    stride = whole_steps(data.dt, step, "data.dt") if data.dt else settings.stride
    skipped = math.ceil(data.transient / step - 1e-6)
    kept = [(s, rows) for s in every if len(rows := range(skipped, s.length, stride)) > 1]
    runs = Runs([len(rows) for _, rows in kept])
    if len(runs) < FEWEST_SNAPSHOTS:
        raise symred.UserError(
            f"Too few snapshots: {len(runs)} are left after the transient and the stride, and a "
            f'model needs {FEWEST_SNAPSHOTS} at the very least. Is the right axis named "time"?'
        )
    border = runs.later_share(settings.held_out) if settings.held_out else len(runs)
    if (data.snapshots or 0) > border:
        raise symred.UserError(
            f"data.snapshots = {data.snapshots:,}, but the files leave {border:,} for training."
        )
    start, stop = (0, data.snapshots or border) if split == "train" else (border, len(runs))
    cut = [
        (series, rows[max(0, start - first) : max(0, stop - first)])
        for (series, rows), first in zip(kept, runs.firsts.tolist(), strict=True)
    ]
    return [(series, rows) for series, rows in cut if len(rows) > 1], stride * step


def _step_of(series: Series) -> float:
    if (times := series.times) is None:
        raise symred.UserError(
            "Set system.time to the variable or column of times, or give system.dt."
        )
    if not is_even(times):
        gaps = np.diff(times.astype(float))
        usual = np.nanmedian(gaps)
        worst = int(np.nan_to_num(abs(gaps - usual), nan=np.inf).argmax())
        raise symred.UserError(
            f"{series.source}: the times must rise in even steps, but from snapshot {worst} the "
            f"step is {gaps[worst]:g}, against a usual {usual:g}. Resample the data, or split it "
            "at its gaps."
        )
    return (float(times[-1]) - float(times[0])) / (len(times) - 1)
