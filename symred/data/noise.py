"""White measurement noise: adding it, and finding how much a recording has."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from symred.data.trajectories import Trajectories, spread
from symred.job import Job

VALUES_A_STREAM = 2048
"""Enough that seeding a stream costs little against drawing from it."""
WINDOWS, ENTRIES, WINDOWS_AN_ENTRY = 2048, 128, 16
"""Stretches of time and entries of a field to look at. Sixteen stretches for each entry keep the
spectrum of pure noise within FLAT_WITHIN."""
ORDERS = (4, 6)
"""Of the differences in time. Lower ones leave too much of a smooth signal."""
WHITE_WITHIN = 1.2
"""Differences of both orders give one level, within this factor, if it is noise that they see."""
WIDE, FLAT_WITHIN = 8, 3.0
"""On so many entries, noise has a spectrum whose quartiles lie within this factor."""
FAINTEST, LOUDEST = 1e-5, 0.5
"""Of the signal's size. Below is rounding; above, noise cannot be told from a coarse time step."""


def with_noise(data: Trajectories, share: float, job: Job) -> Trajectories:
    """The data with white noise added, at `share` of its root mean square.

    It has no derivatives, since exact ones would give away what the noise hides.
    """
    level = share * _size(data)
    count = max(1, VALUES_A_STREAM // data.layout.size)

    def read(indices: Tensor) -> Tensor:
        # A stream for every few snapshots gives each the same noise whenever it is read.
        streams, place = (indices // count).unique(return_inverse=True)
        draws = [
            job.rng("noise", stream).standard_normal((count, *data.layout.shape), np.float32)
            for stream in streams.tolist()
        ]
        states = data.read(indices)
        return states + level * torch.from_numpy(np.stack(draws))[place, indices % count].to(states)

    def noisy(run: int, values: Tensor) -> Tensor:
        return values + level * torch.from_numpy(
            job.rng("sample noise", run).normal(size=values.shape)
        )

    samples = [own.through(partial(noisy, run)) for run, own in enumerate(data.samples)]
    return replace(data, read=read, derivatives=None, samples=samples)


def estimate_noise(data: Trajectories) -> Tensor:
    """The noise's standard deviation at each entry of a state: one level a field, or zero.

    High differences in time remove a smooth signal. What they leave of it fills few directions,
    while noise fills all alike, so the median direction holds noise alone.
    """
    layout, starts = data.layout, data.runs.starts(ORDERS[-1])
    starts = starts[spread(len(starts), len(data.survey_indices(WINDOWS)))]
    levels = torch.zeros(layout.size, dtype=torch.float64)
    if len(starts) < WINDOWS_AN_ENTRY:
        return levels.view(layout.shape)
    fields = layout.entries_by_field()
    watched = fields[:, _watched(fields.shape[1], len(starts))]

    def seen(step: int) -> Tensor:
        return torch.cat([data.read(c + step).flatten(1)[:, watched] for c in data.chunks(starts)])

    windows = torch.stack([seen(step) for step in range(ORDERS[-1] + 1)]).double()
    for entries, field in zip(fields, windows.unbind(2), strict=True):
        field = _whole_patches(field).flatten(1, 2)
        levels[entries] = _level(field[..., field.std((0, 1)) > 0])
    return levels.view(layout.shape)


def share_of(levels: Tensor, data: Trajectories) -> float:
    """Noise levels in the measure of `with_noise`."""
    return float(levels.square().mean().sqrt()) / _size(data) if levels.any() else 0.0


def _watched(entries: int, windows: int) -> Tensor:
    """The places (patch, entry) to look at in a field. Each patch gives windows of its own.

    A short recording of a large field makes up for its length with patches of neighbours.
    """
    most, width = min(ENTRIES, windows // WINDOWS_AN_ENTRY), 2 * WIDE
    patches = min(entries // width, math.ceil(WINDOWS / windows))
    if most >= WIDE or patches * windows < width * WINDOWS_AN_ENTRY:
        return spread(entries, most)[None]
    return width * spread(entries // width, patches)[:, None] + torch.arange(width)


def _whole_patches(windows: Tensor) -> Tensor:
    """(time, window, patch, entry) without patches that a mask cuts into, if there are several."""
    is_whole = windows.isfinite().all(0).all(0).all(1)
    return windows[:, :, is_whole] if len(is_whole) > 1 else windows


def _size(data: Trajectories) -> float:
    return float(data.sample(4096).double().square().nanmean().sqrt())


def _level(windows: Tensor) -> float:
    """From (time, window, entry)."""
    if not windows.numel():
        return 0.0
    low, high = (
        _floor(windows[: n + 1].diff(n, 0)[0] / math.comb(2 * n, n) ** 0.5) for n in ORDERS
    )
    white = max(low, high) <= WHITE_WITHIN * min(low, high)
    signal = float(windows[0].var(0).mean().sqrt())
    return high if white and FAINTEST * signal < high < LOUDEST * signal else 0.0


def _floor(differences: Tensor) -> float:
    if differences.shape[1] < WIDE:
        return float(differences.abs().median(0).values.min()) / 0.6745  # A Gaussian's median.
    variances = torch.linalg.eigvalsh(differences.T @ differences / len(differences)).clamp(min=0)
    lower, median, upper = variances.quantile(torch.tensor([0.25, 0.5, 0.75]).double()).tolist()
    return math.sqrt(median) if upper <= FLAT_WITHIN * lower else 0.0
