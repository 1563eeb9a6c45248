"""A user's own snapshots, from files."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

import symred
from symred.data.layout import Layout
from symred.data.store import Store
from symred.data.trajectories import Runs, Trajectories, chunk_length
from symred.numerics.equations import latent_names, with_rates
from symred_plugins.systems.files.completion import (
    default_lag,
    excerpt,
    slopes,
    smoothing_window,
    with_delays,
)
from symred_plugins.systems.files.description import describe
from symred_plugins.systems.files.series import Series, Source
from symred_plugins.systems.files.settings import ORDER, FileSettings
from symred_plugins.systems.files.timing import select, time_step, whole_steps

FEW_VARIABLES = 12


class Files(symred.System):
    """Snapshots are checked and copied into the cache a piece at a time, in single precision."""

    Settings = FileSettings

    def __init__(self, settings: FileSettings) -> None:
        super().__init__(settings)
        self._source = Source(settings)
        self._series, self._lag = self._source.series(), None
        if settings.delays > 1:
            lag = self._lag_in_steps()
            self._lag = lag * self._step
            self._series = [with_delays(s, settings.delays, lag) for s in self._series]

    @cached_property
    def layout(self) -> Layout:
        return describe(self._series, self.settings, self._lag)

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        assert isinstance(plan.system, Files)
        select(plan.system._series, plan.system._step, settings, plan.data, "train")

    def title(self) -> str:
        first, *others = self._source.files
        return first.name + (f" and {len(others)} more" if others else "")

    def portrait(self) -> list[str]:
        return self._variables[:3]

    @cached_property
    def fingerprint(self) -> list[str]:
        def hashed(path: Path) -> str:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

        return list(map(hashed, self._source.files))

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """A few variables stand for themselves; a field gives its size and its roughness."""
        layout, values = self.layout, self.layout.values(states)
        if self._variables:
            return dict(zip(self._variables, states.flatten(1).T, strict=True))
        axis = max(layout.spatial or layout.axes, key=lambda axis: axis.size)
        dim = layout.dim(axis.name)
        steps = values.roll(1, dim) - values if axis.period else values.diff(dim=dim)
        sizes = (part.flatten(1).square().mean(1).sqrt() for part in (values, steps))
        return dict(zip(("rms", f"rms step along {axis.name}"), sizes, strict=True))

    def record(self, settings: symred.DataSettings, split: str, job: symred.Job) -> Trajectories:
        assert job.folder
        pieces, dt = select(self._series, self._step, self.settings, settings, split)
        if not pieces:
            raise symred.UserError("system.held_out leaves no snapshots to score the model on.")
        runs = Runs([len(rows) for _, rows in pieces])
        # At order 2 without an order axis, `derivative` is the rate: a part of the state.
        whole = self.layout.order == 1 or ORDER in self._series[0].axes
        names = ["states.npy"] + ["derivatives.npy"] * (
            whole and self.settings.derivative is not None
        )
        stores = [Store(job.folder / name) for name in names]
        if not job.resume("copied"):
            for rates, store in enumerate(stores):
                self._copy(pieces, runs, store, bool(rates))
            job.checkpoint("copied", True)
        return Trajectories(self.layout, runs, dt, *(store.read for store in stores))

    def _copy(
        self, pieces: list[tuple[Series, range]], runs: Runs, store: Store, rates: bool
    ) -> None:
        Store.create(store.path, (1, len(runs), *self.layout.shape))
        with symred.progress("reading", len(runs)) as bar:
            for (series, rows), first in zip(pieces, runs.firsts.tolist(), strict=True):
                size = max(1, 4 * chunk_length(self.layout) // rows.step)
                for start in range(0, len(rows), size):
                    block = self._states(series, rows[start : start + size], rates)
                    store.write(0, first + start, block[None].numpy())
                    bar.update(len(block))

    def _states(self, series: Series, rows: range, rates: bool) -> Tensor:
        block = series.checked(rows.start, rows[-1] + 1, rates)[:: rows.step]
        if ORDER in series.axes:
            block = np.moveaxis(block, 1 + series.axes.index(ORDER), 1)
        elif self.layout.order == 2:
            block = np.stack([block, self._rates(series, rows)], 1)
        return self.layout.tensor(block.reshape(len(block), *self.layout.user_shape), np.float32)

    def _rates(self, series: Series, rows: range) -> NDArray[Any]:
        if self.settings.derivative is not None:
            return series.checked(rows.start, rows[-1] + 1, True)[:: rows.step]
        return np.asarray(slopes(series, rows, self._window) / self._step)

    def _lag_in_steps(self) -> int:
        settings: FileSettings = self.settings
        if not settings.lag:
            wanted = default_lag(excerpt(self._series), settings.delays)
            return settings.stride * max(1, round(wanted / settings.stride))
        return whole_steps(settings.lag, self._step, "system.lag")

    @cached_property
    def _window(self) -> int:
        return smoothing_window(excerpt(self._series))

    @cached_property
    def _variables(self) -> list[str]:
        """A name for each entry of a state, if it has few."""
        layout = self.layout
        if layout.size > FEW_VARIABLES or layout.complex:
            return []
        labels = layout.axes[0].labels if len(layout.axes) == 1 else ()
        return with_rates(labels or latent_names(layout.size // layout.order), layout.order)

    @cached_property
    def _step(self) -> float:
        return time_step(self._series, self.settings)
