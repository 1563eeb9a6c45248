"""A user's own snapshots, from files."""

import hashlib
import logging
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

import symred
from symred.atomic import require_space
from symred.data.layout import FIELD_AXIS, Axis, Layout, is_real, require_finite
from symred.data.store import Store
from symred.data.trajectories import CHUNK_VALUES, Runs, Trajectories, chunk_length, spread
from symred.errors import unknown
from symred.readers.grids import is_even, repeats_end
from symred_plugins.systems.files.series import Series, Source
from symred_plugins.systems.files.settings import ORDER, FileSettings

logger = logging.getLogger("symred")

FEWEST_SNAPSHOTS = 25
SAMPLE = 32
SPLINE_MARGIN = 10


class Files(symred.System):
    """The snapshots are checked and copied into the cache a piece at a time, in single precision."""

    Settings = FileSettings

    settings: FileSettings

    @cached_property
    def layout(self) -> Layout:
        first, settings = self._series[0], self.settings
        for name in settings.periodic:
            if name not in first.axes:
                raise unknown("axis in `periodic`", name, first.axes)
        picks = spread(
            first.length, min(SAMPLE, 1 + 16 * CHUNK_VALUES // math.prod(first.shape))
        ).tolist()
        sample = np.concatenate([first.read(index, index + 1, False) for index in picks])
        axes = []
        for index, (name, size) in enumerate(zip(first.axes, first.shape, strict=True), 1):
            if name == ORDER and size != 2:
                raise symred.UserError(
                    f'The axis "order" must hold two entries, value and rate, not {size}.'
                )
            labels = tuple(settings.fields or first.labels) if name == FIELD_AXIS else ()
            if settings.fields and labels and len(labels) != size:
                raise symred.UserError(f"`fields` has {len(labels)} names for {size} field(s).")
            labels = labels if len(set(labels)) == size else ()
            repeated = name in settings.periodic and repeats_end(sample, index)
            if repeated:
                logger.info(
                    "The last point along %s repeats the first, and is not counted twice.", name
                )
            period = settings.periodic.get(name)
            axes.append(
                Axis(
                    name=name,
                    size=size - repeated,
                    period=period,
                    repeats_end=repeated,
                    labels=labels,
                )
            )
        axes = [axis for axis in axes if axis.name != ORDER] or [
            Axis(name=FIELD_AXIS, size=1, labels=tuple(settings.fields or ())[:1])
        ]
        name = settings.variable if isinstance(settings.variable, str) else "state"
        order: Any = settings.order
        return Layout(
            axes=tuple(axes),
            order=order,
            name=name,
            complex=sample.dtype.kind == "c" and self._is_complex(),
        )

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        assert isinstance(plan.system, Files)
        plan.system._selection(plan.data, "train")

    def fingerprint(self) -> Iterator[str]:
        for path in self._source.files:
            with path.open("rb") as file:
                yield hashlib.file_digest(file, "sha256").hexdigest()

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """A few variables stand for themselves; a field gives its size and its roughness."""
        layout, values = self.layout, self.layout.values(states)
        if layout.size <= 12 and not layout.complex:
            names = layout.axes[0].labels if len(layout.axes) == 1 else ()
            names = names or tuple(f"z{i + 1}" for i in range(layout.size // layout.order))
            return dict(
                zip(
                    [n + "'" * k for k in range(layout.order) for n in names],
                    states.flatten(1).T,
                    strict=True,
                )
            )
        axis = max(layout.axes, key=lambda axis: axis.size)
        steps = (
            (values.roll(1, layout.dim(axis.name)) - values)
            if axis.period
            else values.diff(dim=layout.dim(axis.name))
        )
        sizes = (part.flatten(1).square().mean(1).sqrt() for part in (values, steps))
        return dict(zip(("rms", f"rms step along {axis.name}"), sizes, strict=True))

    def record(self, settings: symred.DataSettings, split: str, job: symred.Job) -> Trajectories:
        assert job.folder
        pieces, dt = self._selection(settings, split)
        if not pieces:
            raise symred.UserError("system.held_out leaves no snapshots to score the model on.")
        runs = Runs([len(rows) for _, rows in pieces])
        given = self.settings.derivative is not None and (
            self.settings.order == 1 or ORDER in self._series[0].axes
        )
        stores = [
            Store(job.folder / name) for name in ("states.npy", "derivatives.npy")[: 1 + given]
        ]
        if not job.resume("copied"):
            require_space(stores[0].path, len(stores) * len(runs) * self.layout.size * 4)
            with symred.progress(f"reading ({split})", len(stores) * len(runs)) as bar:
                for rates, store in enumerate(stores):
                    Store.create(store.path, (1, len(runs), *self.layout.shape))
                    for (series, rows), first in zip(pieces, runs.firsts.tolist(), strict=True):
                        size = max(1, 4 * chunk_length(self.layout) // rows.step)
                        for start in range(0, len(rows), size):
                            block = self._states(series, rows[start : start + size], bool(rates))
                            store.write(0, first + start, block[None].numpy())
                            bar.update(len(block))
            job.checkpoint("copied", True)
        return Trajectories(self.layout, runs, dt, *(store.read for store in stores))

    def _selection(
        self, settings: symred.DataSettings, split: str
    ) -> tuple[list[tuple[Series, range]], float]:
        """Which snapshots of which series belong to the split, and the time between them."""
        stride = self.settings.stride
        if settings.dt:
            stride = round(settings.dt / self._dt)
            if stride < 1 or not math.isclose(stride * self._dt, settings.dt, rel_tol=1e-3):
                raise symred.UserError(
                    f"data.dt = {settings.dt:g} is no multiple of the files' step, {self._dt:g}."
                )
        skipped = math.ceil(settings.transient / self._dt - 1e-6)
        every = [
            (s, rows) for s in self._series if len(rows := range(skipped, s.length, stride)) > 1
        ]
        runs = Runs([len(rows) for _, rows in every])
        if len(runs) < FEWEST_SNAPSHOTS:
            raise symred.UserError(
                f"Too few snapshots: {len(runs)} in trajectories of two or more, after the transient and the "
                f'stride. A model needs {FEWEST_SNAPSHOTS} at the very least. Is the right axis named "time"?'
            )
        border = runs.later_share(self.settings.held_out) if self.settings.held_out else len(runs)
        start, stop = (
            (0, min(border, settings.snapshots or border))
            if split == "train"
            else (border, len(runs))
        )
        if split == "train" and (settings.snapshots or 0) > border:
            raise symred.UserError(
                f"data.snapshots = {settings.snapshots:,}, but the files leave {border:,} for training."
            )
        cut = [
            (s, rows[max(0, start - first) : max(0, stop - first)])
            for (s, rows), first in zip(every, runs.firsts.tolist(), strict=True)
        ]
        return [(series, rows) for series, rows in cut if len(rows) > 1], stride * self._dt

    def _states(self, series: Series, rows: range, rates: bool) -> Tensor:
        block = self._checked(series, rows.start, rows[-1] + 1, rates)[:: rows.step]
        if ORDER in series.axes:
            block = np.moveaxis(block, 1 + series.axes.index(ORDER), 1)
        elif self.settings.order == 2:
            block = np.stack([block, self._rates(series, rows)], 1)
        return self.layout.tensor(block.reshape(len(block), *self.layout.user_shape), np.float32)

    def _rates(self, series: Series, rows: range) -> NDArray[Any]:
        from scipy.interpolate import CubicSpline

        if self.settings.derivative is not None:
            return self._checked(series, rows.start, rows[-1] + 1, True)[:: rows.step]
        start, stop = (
            max(0, rows.start - SPLINE_MARGIN),
            min(series.length, rows[-1] + 1 + SPLINE_MARGIN),
        )
        spline = CubicSpline(np.arange(start, stop), self._checked(series, start, stop, False))
        return np.asarray(spline(np.array(rows), 1) / self._dt)

    def _checked(self, series: Series, start: int, stop: int, rates: bool) -> NDArray[Any]:
        block = series.read(start, stop, rates)
        what = f"{series.source}: the {'derivatives' if rates else 'snapshots'}, indexed [time, {', '.join(series.axes)}],"
        require_finite(block, what, start)
        return block

    def _is_complex(self) -> bool:
        size = 1 + CHUNK_VALUES // math.prod(self._series[0].shape)
        blocks = (
            self._checked(s, i, i + size, False)
            for s in self._series
            for i in range(0, s.length, size)
        )
        if all(map(is_real, blocks)):
            logger.info("The imaginary part is only numerical noise, and is dropped.")
            return False
        return True

    @cached_property
    def _dt(self) -> float:
        if self.settings.dt:
            return self.settings.dt
        steps = {}
        for series in (series for series in self._series if series.length > 1):
            if (times := series.times) is None:
                raise symred.UserError(
                    "Set system.time to the variable or column of times, or give system.dt."
                )
            if not is_even(times):
                gaps = np.diff(times.astype(float))
                worst = int(np.nan_to_num(abs(gaps - np.nanmedian(gaps)), nan=np.inf).argmax())
                raise symred.UserError(
                    f"{series.source}: the times must rise in even steps, but from snapshot {worst} the step is "
                    f"{gaps[worst]:g}, against a usual {np.nanmedian(gaps):g}. Resample the data, or split it at gaps."
                )
            steps[series.source] = (float(times[-1]) - float(times[0])) / (len(times) - 1)
        if not steps:
            raise symred.UserError(
                'Too few snapshots: no trajectory has two. Is an axis named "time"?'
            )
        shortest, longest = min(steps, key=steps.__getitem__), max(steps, key=steps.__getitem__)
        if steps[longest] > 1.002 * steps[shortest]:
            raise symred.UserError(
                f"The time step is {steps[shortest]:g} in {shortest}, but {steps[longest]:g} in {longest}."
            )
        return float(f"{np.median(list(steps.values())):.10g}")

    @cached_property
    def _source(self) -> Source:
        return Source(self.settings)

    @cached_property
    def _series(self) -> list[Series]:
        return self._source.series()
