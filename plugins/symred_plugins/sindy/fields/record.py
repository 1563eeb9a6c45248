"""Stretches of a field's history in Fourier modes, with the noise that they hold."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.data.controls import ControlSpace
from symred.data.grid import Grid
from symred.data.trajectories import Trajectories, spread
from symred.errors import UserError
from symred_plugins.sindy.fields.controls import Controls

SHORTEST, LONGEST = 9, 65
"""Snapshots in a window. The shortest still integrates a smooth signal to about 1e-5, and beyond
the longest, noise gains little while the data yields few windows."""
MOST_VALUES, MOST_WINDOWS, FEWEST_WINDOWS = 1 << 21, 256, 8
"""What is read of the data. Each point is a sample of the law, so two million are plenty."""
DIFFERENCE = 6
"""The order of the difference in time that removes the signal and leaves the noise."""
ROUNDING = 1e-7
"""The least noise that is assumed, as a share of a field's size: that of single precision."""
SOLVER_ERROR = 1e-3
"""Errors of this share of a field's deviation are put down to whatever computed the data."""
FAR_FROM_ZERO = 30
"""A field this many deviations from zero is measured from its mean, or its powers look alike."""


@dataclass(frozen=True)
class Record:
    """Windows of consecutive snapshots, spread over the data."""

    grid: Grid
    dt: float
    centres: list[float]
    modes: Tensor
    """(window, time, field, mode), of the fields less their `centres`."""
    controls: Controls
    """The parameters and inputs that the equations are to hold."""

    @classmethod
    def of(
        cls,
        data: Trajectories,
        grid: Grid,
        far: float = FAR_FROM_ZERO,
        space: ControlSpace | None = None,
    ) -> Self:
        """Each window lasts about as long as the fields take to change by their own size.

        A field that is `far` deviations from zero is measured from its mean.
        """
        longest = max(data.runs.lengths)
        if longest < SHORTEST:
            raise UserError(f"An equation of fields needs {SHORTEST} snapshots in a row.")
        starts = data.runs.starts(1)
        starts = starts[spread(len(starts), max(8, min(256, MOST_VALUES // 8 // data.layout.size)))]
        now, later = (grid.fields(data.read(starts + step).double()) for step in (0, 1))
        dims = [0, *range(2, now.ndim)]
        deviations, means = now.std(dims), now.mean(dims).real
        steps = float(
            (deviations / (later - now).abs().square().mean(dims).sqrt())
            .nanmedian()
            .nan_to_num(1, 99)
        )
        length = int(max(SHORTEST, min(LONGEST, max(17, 2 * steps), longest // 4))) | 1

        starts = data.runs.starts(length - 1)
        most = max(FEWEST_WINDOWS, min(MOST_WINDOWS, MOST_VALUES // (length * data.layout.size)))
        starts = starts[spread(len(starts), min(most, math.ceil(4 * len(starts) / length)))]
        centres = [
            round(mean, -math.floor(math.log10(deviation)))
            if abs(mean) > far * deviation > 0
            else 0.0
            for mean, deviation in zip(means.tolist(), deviations.tolist(), strict=True)
        ]
        shift = torch.tensor(centres, dtype=torch.float64).view(-1, *[1] * len(grid.axes))
        windows = starts[:, None] + torch.arange(length)
        modes = [grid.modes(grid.fields(data.read(own).double()) - shift) for own in windows]
        values = data.controls if space else None
        values = shift.new_zeros(len(data), 0) if values is None else values
        controls = Controls(space or ControlSpace(), values, data.runs.lengths, windows)
        return cls(grid, data.dt, centres, torch.stack(modes), controls)

    def on(self, grid: Grid) -> Self:
        """The same windows in the modes that another treatment of aliases keeps."""
        windows = [grid.modes(self.grid.values(window)) for window in self.modes]
        other = replace(self, grid=grid, modes=torch.stack(windows))
        vars(other)["noise"] = self.noise
        return other

    @cached_property
    def power(self) -> Tensor:
        """(field, mode): the mean of |û|²."""
        return torch.stack([window.abs().square().mean(0) for window in self.modes]).mean(0)

    @cached_property
    def noise(self) -> Tensor:
        """For each field, the mean of |û|² that white noise adds to every mode.

        High differences in time leave the noise, and a trace of the signal in the modes that change
        fast. So the level is that of the quietest quarter of the modes, which is picked on the
        earlier windows and measured on the later ones.
        """
        squares = torch.stack([w.diff(DIFFERENCE, 0).abs().square().mean(0) for w in self.modes])
        squares = squares / math.comb(2 * DIFFERENCE, DIFFERENCE)
        early, late = (
            squares[: (len(squares) + 1) // 2].mean(0),
            squares[len(squares) // 2 :].mean(0),
        )
        quietest = early.argsort(1)[:, : max(1, early.shape[1] // 4)]
        rounding = ROUNDING**2 * self.power.sum(1) / math.prod(self.grid.sizes)
        return late.gather(1, quietest).mean(1).maximum(rounding + torch.finfo().tiny)

    @property
    def tolerated(self) -> float:
        """The factor that raises the noise to the error of an ordinary solver, if it is less."""
        variances = self.power[:, self.grid.numbers.any(1)].sum(1) / math.prod(self.grid.sizes)
        return max(1.0, SOLVER_ERROR * float((variances / self.noise).min().sqrt()))

    @cached_property
    def is_signal(self) -> Tensor:
        """For each mode, whether some field holds more there than chance lets noise seem to."""
        windows, length = self.modes.shape[:2]
        # A faint mode that changes slowly shows only in the means over the windows, which overlap.
        slow = self.modes.mean(1).abs().square().mean(0) * length
        tests = ((self.power, windows * length / 4), (slow, windows / 4))
        above = [power > (1.1 + 3 / count**0.5) * self.noise[:, None] for power, count in tests]
        return torch.cat(above).any(0)

    @cached_property
    def beyond_two_thirds(self) -> float:
        """The share of the variance that lies in modes which the 2/3 rule drops, less the noise."""
        limits = torch.tensor([(size - 1) // 3 for size in self.grid.sizes])
        signal = (self.power - self.noise[:, None]).clamp(min=0) * self.is_signal
        signal = signal * self.grid.numbers.any(1)
        beyond = (self.grid.numbers.abs() > limits).any(1)
        return float((signal[:, beyond].sum(1) / signal.sum(1)).nan_to_num().max())
