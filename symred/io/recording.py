"""A user's snapshots as a system: one layout, one time step, and the splits."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symred.data.controls import Between
from symred.data.layout import Layout
from symred.data.samples import Samples
from symred.data.store import Store
from symred.data.trajectories import Runs, Trajectories, chunk_length
from symred.errors import UserError
from symred.interfaces import DataSettings, Plan, System
from symred.io.completion import Slopes, default_lag, excerpt, swings, with_delays
from symred.io.description import ORDER, Description
from symred.io.hidden_state import MOST_SAMPLES, HiddenState, Validation, with_past
from symred.io.irregular import Interpolation, Measured, irregularity, usual_step
from symred.io.layouts import layout_of, masked
from symred.io.locating import weighted
from symred.io.observables import Observable, observable
from symred.io.picking import FEW_FIELDS
from symred.io.series import Series
from symred.io.sources import Sources
from symred.io.timing import WHOLE, Pieces, select, time_step, whole_steps, with_unit
from symred.job import Job, progress
from symred.numerics.equations import latent_names, with_rates

FILES_TO_ASK = 32
"""The precision is that of the first files, since asking thousands would open each once more."""
ONLY_SIMULATED = ("length", "test_trajectories", "test_length", "test_transient")


class Recording(System):
    """Snapshots are checked and copied a piece at a time, in the precision that they have."""

    Settings: ClassVar[type[Description]] = Description

    def __init__(self, settings: Description, sources: Sources) -> None:
        super().__init__(settings)
        self.sources, self.given = sources, sources.series()
        """The series as they are recorded."""
        self._notes = list(sources.notes)
        self.more_observables: Mapping[str, Any] = {}
        """Besides those of the settings, which cannot hold Python functions."""
        self.irregularity = irregularity(self.given) if settings.delays == 1 else ""
        timing = usual_step if self.irregularity else time_step
        self.step, self._time_unit = timing(self.given, settings)
        found = self._interpolated() if self.irregularity else self.given
        self.snapshots = self._series = masked(found, self._notes)
        """The series in even steps, without delays."""
        self._hidden = self._hidden_state()
        self._series = self._with_past(self._series)
        if settings.delays > 1:
            lag = self._lag_in_steps()
            self._series = [with_delays(s, settings.delays, lag, self.step) for s in self._series]

    @cached_property
    def layout(self) -> Layout:
        said, picked = self.settings, self.sources.picked(self.sources.names[0])
        if self._hidden and self._hidden.past:  # The series are named and have their units.
            said = said.model_copy(update={"fields": None, "units": None})
        layout = layout_of(self._series, picked, said, self._time_unit, self._notes)
        if self._hidden:
            return layout.model_copy(update=vars(self._hidden))
        if layout.points and said.weights is not None:
            given = self._given_weights
            axes = [weighted(a, np.ones(a.size) if given is None else given) for a in layout.axes]
            layout = layout.model_copy(update={"axes": tuple(axes)})
        if said.order or layout.size > 1 or not swings(self._excerpt[:, 0]):
            return layout
        self._notes.append("One variable cannot oscillate by itself, so its rate joins the state.")
        return layout.model_copy(update={"order": 2})

    def _hidden_state(self) -> HiddenState | None:
        """For one output with inputs: the state that is asked for, or that validation chooses."""
        said, first = self.settings, self.snapshots[0]
        if said.past:
            return HiddenState(past=said.past)
        settled = said.order or said.delays > 1 or said.derivative is not None
        if settled or not said.input_names or math.prod(first.shape) > 1:
            return None
        pieces = select(self.snapshots, self.step, said, DataSettings(), "train")[0]
        series, rows = max(pieces, key=lambda piece: len(piece[1]))
        rows = rows[:MOST_SAMPLES]
        if np.iscomplexobj(output := series.checked(0, rows[-1] + 1, False)):
            return None
        inputs = np.stack([series.controls[name][rows] for name in said.input_names], 1)
        validation = Validation(output.ravel()[rows].astype(float), inputs)
        maps = said.past is None and said.stride == 1 and not self.irregularity
        if found := validation.choice(maps):
            self._notes.append(f"Free runs on held-back data chose the state: {found}.")
        return found

    def _with_past(self, every: list[Series]) -> list[Series]:
        if not (past := self._hidden and self._hidden.past):
            return every
        said, picked = self.settings, self.sources.picked(self.sources.names[0])
        plain = layout_of(self.snapshots, picked, said, "", [])
        name, unit = (*plain.axes[0].labels, "y")[0], (*plain.units, "")[0]
        return [with_past(series, past, name, unit, said.input_names) for series in every]

    def with_layout(self, layout: Layout) -> Self:
        if layout == self.layout:
            return self
        other, outdated = object.__new__(type(self)), ("fingerprint", "_observables")
        vars(other).update({key: value for key, value in vars(self).items() if key not in outdated})
        other.layout = layout
        return other

    def check_data(self, settings: DataSettings) -> None:
        for key in ONLY_SIMULATED:
            if getattr(settings, key) != DataSettings.model_fields[key].default:
                raise UserError(
                    f"data.{key} is for simulated systems. Recorded data is split by "
                    "system.held_out."
                )
        self._pieces(settings, "train")
        _ = self._observables

    @classmethod
    def check(cls, settings: Any, plan: Plan) -> None:
        super().check(settings, plan)
        if not (reason := plan.system.irregularity):
            return
        reducer, dynamics = plan.choices["reducer"], plan.choices["dynamics"]
        if reducer.component.compressed or not dynamics.component.takes_samples:
            raise UserError(
                f"{reason} The reducer '{reducer.name}' with the dynamics '{dynamics.name}' needs "
                "even, complete data. Resample it, or fit equations in the measured variables."
            )

    def reading(self) -> dict[str, Any]:
        said = self.settings
        known = {"axes": said.axes, "dt": self.step, "observables": said.observables}
        return known | ({"controls": said.control_variables} if said.control_variables else {})

    def samples(self) -> list[Samples]:
        """Each series as it was measured, with its rate estimated if the state needs one."""
        runs = self.measured
        if self.layout.past:
            whole = self._with_past(self.given)
            runs = [Measured.of(series, self.step, self._time_unit, False) for series in whole]
        return [run.samples(self.layout) for run in runs]

    @cached_property
    def measured(self) -> list[Measured]:
        """The series as they are recorded, read whole and with their times."""
        rates = self._has_derivatives
        return [Measured.of(series, self.step, self._time_unit, rates) for series in self.given]

    def notes(self) -> list[str]:
        uneven = [axis.name for axis in self.layout.axes if axis.weights is not None]
        along = "" if self.layout.points else f" along {' and '.join(uneven)}"
        note = f"The points{along} are weighted by the space they stand for."
        mirrors = "The points are not symmetric, so values at their images are interpolated."
        interpolates = (points := self.layout.points) and points.copies is not None
        return (
            self._notes
            + [mirrors] * bool(interpolates)
            + [note] * bool(uneven and self.settings.weights is None)
        )

    def portrait(self) -> list[str]:
        return list(self._observables)[:3] if len(self._observables) > 1 else self._variables[:3]

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """The user's own; and then a few variables stand for themselves."""
        own = {name: measure(states) for name, measure in self._observables.items()}
        flat, variables = states.flatten(1), enumerate(self._variables)
        return own | {name: flat[:, column] for column, name in variables if name not in own}

    @cached_property
    def fingerprint(self) -> list[str]:
        """Of the numbers themselves, since a file may hold only links to others."""
        digest = hashlib.sha256(f"{self.layout.model_dump_json()} {self.step}".encode())
        digest.update(b"" if self.weights is None else self.weights.numpy().tobytes())
        for samples in self.samples() if self.irregularity else ():
            digest.update(samples.times.numpy().tobytes())
        for series in self.given:
            digest.update(f"{series.length} snapshots".encode() + series.control_rows.tobytes())
            for rates in (False, True) if self._has_derivatives else (False,):
                for block in series.blocks(rates):
                    digest.update(np.ascontiguousarray(block).data.cast("B"))
        return [digest.hexdigest()]

    @cached_property
    def weights(self) -> Tensor | None:
        """The quadrature weights that were given in place of those of the coordinates."""
        layout = self.layout
        if layout.points:  # They hold their own.
            return None
        if self.settings.weights is False:
            return torch.ones(layout.field_shape, dtype=torch.float64)
        if (given := self._given_weights) is None:
            return None
        shaped = np.broadcast_to(given, layout.user_shape[layout.order - 1 :])
        plain = layout.model_copy(update={"order": 1})
        return plain.tensor(shaped * (1 + 1j * layout.complex), np.float64)[0]

    def record(self, settings: DataSettings, split: str, job: Job) -> Trajectories:
        pieces, dt = self._pieces(settings, split)
        if not pieces:
            raise UserError("system.held_out leaves no snapshots to score the model on.")
        samples = [
            s.measured.samples(self.layout) for s, _ in pieces if isinstance(s, Interpolation)
        ]
        runs = Runs([len(rows) for _, rows in pieces])
        # At order 2 without an order axis, `derivative` is the rate: a part of the state.
        whole = self.layout.order == 1 or ORDER in self._series[0].names
        readers = [
            self._copied(pieces, runs, split, rates, job)
            for rates in ((False, True) if whole and self._has_derivatives else (False,))
        ]
        data = Trajectories(self.layout, runs, dt, *readers, weights=self.weights, samples=samples)  # type: ignore[misc]
        if not self.layout.controls:
            return data
        controls = np.concatenate([series.control_rows[rows] for series, rows in pieces])
        # A state of past samples takes in each input's value at the end of a step.
        ends: dict[str, Between] = dict.fromkeys(self.layout.inputs, "linear")
        between = ends if self.layout.past else self.settings.between
        return replace(data, controls=torch.from_numpy(controls), between=between)

    def whole(self, dt: float, present: Tensor | None = None) -> Trajectories:
        """All the snapshots in memory, `dt` apart, for a model that has values where `present`."""
        whole_steps(dt, self.step, "The model's dt")
        if not self._pieces(settings := DataSettings(dt=dt), WHOLE)[0]:
            raise UserError(f"Too few snapshots: no trajectory lasts for a step of {dt:g}.")
        data = self.record(settings, WHOLE, Job())
        if present is not None or self._series[0].present is not None:
            self.layout.read(self.layout.write(data.read(torch.arange(1)), ()), present)
        return replace(data, dt=dt)

    def _pieces(self, settings: DataSettings, split: str) -> tuple[Pieces, float]:
        pieces, dt = select(self._series, self.step, self.settings, settings, split)
        pieces = [
            s.alone(rows) if isinstance(s, Interpolation) else (s, rows) for s, rows in pieces
        ]
        if past := self.layout.past:
            if self.irregularity or any(rows.step > 1 for _, rows in pieces):
                raise UserError(
                    "A state of past samples steps from one sample to the next, so it takes no "
                    "gaps, stride or longer dt. Fit with `order` = 1 or 2 instead."
                )
            pieces = [(s, rows[max(0, past - rows.start) :]) for s, rows in pieces]
        if split != "train" and self._estimates_rates:
            past = len(self._slopes.backward) - 1
            pieces = [
                (s, rows[max(0, math.ceil((past - rows.start) / rows.step)) :])
                for s, rows in pieces
            ]
        return [(series, rows) for series, rows in pieces if len(rows) > 1], dt

    def _interpolated(self) -> list[Series]:
        stretches = (part.even(self.step) for run in self.measured for part in run.between_gaps())
        found: list[Series] = [series for series in stretches if series.length > 1]
        if not found:
            raise UserError(f"{self.irregularity} No stretch of it holds every variable twice.")
        self._notes.append(
            f"{self.irregularity} The law is fitted to the samples as they are, and scored on "
            f"their interpolation in steps of {with_unit(self.step, self._time_unit)}."
        )
        if len(found) != len(self.given):
            self._notes.append(f"Long gaps cut the data into {len(found)} trajectories.")
        return found

    def _copied(self, pieces: Pieces, runs: Runs, split: str, rates: bool, job: Job) -> Any:
        """A reader of the pieces' states: from the job's folder if it has one, or from memory."""
        blocks, name = self._states(pieces, split, rates), "derivatives" if rates else "states"
        if not job.folder:
            return torch.cat(list(blocks)).__getitem__
        store, done = Store(job.folder / f"{name}.npy"), 0
        if not job.resume(name):
            Store.create(store.path, (1, len(runs), *self.layout.shape), self._precision)
            with progress("reading", len(runs)) as bar:
                for block in blocks:
                    store.write(0, done, block[None].numpy())
                    done += len(block)
                    bar.update(len(block))
            job.checkpoint(name, True)
        return store.read

    def _states(self, pieces: Pieces, split: str, rates: bool) -> Iterator[Tensor]:
        layout = self.layout
        for series, all_rows in pieces:
            size = max(1, 4 * chunk_length(layout) // all_rows.step)
            for rows in (all_rows[first : first + size] for first in range(0, len(all_rows), size)):
                block = series.checked(rows.start, rows[-1] + 1, rates)[:: rows.step]
                if ORDER in series.names:
                    block = np.moveaxis(block, 1 + series.names.index(ORDER), 1)
                elif layout.order == 2:
                    rate = self._rates(series, rows, all_rows[-1] + 1 if split == "train" else None)
                    block = np.stack([block, np.where(np.isnan(block), np.nan, rate)], 1)
                yield layout.tensor(block.reshape(len(block), *layout.user_shape), self._precision)

    def _rates(self, series: Series, rows: range, stop: int | None) -> NDArray[Any]:
        """Training sees nothing from `stop` on, and a held-out state nothing from its future."""
        if self._has_derivatives:
            return series.checked(rows.start, rows[-1] + 1, True)[:: rows.step]
        if stop is None:
            return np.asarray(self._slopes.from_the_past(series, rows) / self.step)
        return np.asarray(self._slopes.within(series, rows, stop) / self.step)

    def _lag_in_steps(self) -> int:
        said: Description = self.settings
        if said.lag:
            return whole_steps(said.lag, self.step, "system.lag")
        return said.stride * max(1, round(default_lag(self._excerpt, said.delays) / said.stride))

    @property
    def _given_weights(self) -> NDArray[Any] | None:
        return self.sources.weights(
            [a for a in self._series[0].axes if a.name != ORDER and not a.lag]
        )

    @cached_property
    def _observables(self) -> dict[str, Observable]:
        given = dict(self.more_observables) | self.settings.observables
        return {n: observable(n, how, self.layout, self.weights) for n, how in given.items()}

    @cached_property
    def _excerpt(self) -> NDArray[Any]:
        """Of the training data alone, since what is chosen from it reaches the fit."""
        return excerpt(select(self.snapshots, self.step, self.settings, DataSettings(), "train")[0])

    @cached_property
    def _slopes(self) -> Slopes:
        return Slopes.suiting(self._excerpt)

    @cached_property
    def _precision(self) -> Any:
        kinds = {series.read(0, 1, False).real.dtype for series in self.snapshots[:FILES_TO_ASK]}
        return np.float32 if kinds == {np.dtype(np.float32)} else np.float64

    @cached_property
    def _has_derivatives(self) -> bool:
        return self.settings.derivative is not None

    @property
    def _estimates_rates(self) -> bool:
        given = self._has_derivatives or ORDER in self._series[0].names
        return self.layout.order == 2 and not given

    @cached_property
    def _variables(self) -> list[str]:
        """A name for each entry of a state, if it has few."""
        layout = self.layout
        if layout.past:
            return [layout.axes[0].labels[0]]
        if layout.size > FEW_FIELDS or layout.complex or self._series[0].present is not None:
            return []
        labels = layout.axes[0].labels if len(layout.axes) == 1 else ()
        return with_rates(labels or latent_names(layout.size // layout.order), layout.order)
