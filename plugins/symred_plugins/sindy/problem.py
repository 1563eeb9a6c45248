"""From latent data and the settings of `sindy` to its equations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

import symred
from symred.data.samples import Samples
from symred.data.trajectories import spread
from symred.numerics.equations import Equations, in_variables
from symred_plugins.sindy.choice.description import described
from symred_plugins.sindy.choice.evidence import SOLVER_ERROR, Evidence
from symred_plugins.sindy.choice.identification import identify, on_all, proposals, started
from symred_plugins.sindy.choice.proposals import propose
from symred_plugins.sindy.laws.dictionary import Dictionary
from symred_plugins.sindy.laws.law import Entry, Law
from symred_plugins.sindy.laws.symmetry import Symmetry
from symred_plugins.sindy.laws.translation import entries_of
from symred_plugins.sindy.laws.wishes import Reader, Wishes
from symred_plugins.sindy.libraries import affordable
from symred_plugins.sindy.likelihood.increments import Increments
from symred_plugins.sindy.measurements.record import Record
from symred_plugins.sindy.weak_form import WeakForm

if TYPE_CHECKING:
    from symred_plugins.sindy.dynamics import Sindy

FEWEST_SEARCHED, MOST_SEARCHED, WORK = 1000, 10_000, 3e9
"""Terms are chosen on as many samples as one linearisation of this many multiplications takes.
Their coefficients are then fitted to the rest too."""
MOST_FITTED, PIECE = 100_000, 2000
"""More samples than this no longer improve a coefficient, so pieces from all over stand in."""
WINDOWS = 2000
LEARNED_PRECISION = 2e-3
"""Coordinates that were learned together with a law are bent by about this share of their range,
and terms that only follow the bends are no part of the law."""
COARSE = 2
"""Samples that are a time scale of at most this many apart may be those of a map."""


@dataclass(frozen=True)
class Problem:
    """One fit of `sindy`."""

    settings: "Sindy.Settings"
    data: symred.LatentData

    def solved(self) -> tuple[Equations, int]:
        """The equations, and the Runge-Kutta steps that a time step needs."""
        reducer = self.data.reducer
        affordable(self.settings.libraries[:1], reducer.dimension, self.data.order)
        dictionary, laws = self._flow_or_map()
        search = identify(dictionary, laws)
        whole = self._record.as_map() if dictionary.record.discrete else self._record
        same = len(whole) == len(dictionary.record) and not reducer.equations
        fitted = search if same else on_all(search, whole)
        phases = self._phases(dictionary)
        equations = described(Evidence(search, fitted), reducer.names(), phases, self._shifts)
        doubts = [
            *(equations.doubts or ()),
            *((reducer.equations and reducer.equations.doubts) or ()),
        ]
        equations = equations.replace(origin=reducer.origin, unit=reducer.unit, doubts=doubts)
        return equations, fitted.likelihood.substeps_in(self.data.dt, fitted.best)

    def _flow_or_map(self) -> tuple[Dictionary, list[Law]]:
        """A flow, unless a map misses by less than half as much."""
        record, wanted = self._record, self.settings.discrete
        regular = record.even and self.data.order == 1 and not (self._shifts or self.settings.known)
        if wanted and not regular:
            raise symred.UserError("A map needs even times, and a chart without phases.")
        kinds = [record.as_map()] if wanted else [record]
        if wanted is None and regular and record.coarse and record.time_scale <= COARSE:
            kinds.append(record.as_map())
        options = [(d, self._proposals(d)) for d in map(self._dictionary, kinds)]
        if len(options) == 1:
            return options[0]
        flow, iterated = (_trial(*option) for option in options)
        return options[flow > SOLVER_ERROR and iterated < flow / 2]

    def _dictionary(self, record: Record) -> Dictionary:
        wishes, libraries = self._wishes, self.settings.libraries
        if record.centre.any():
            wishes = wishes.about(record.centre)
        if self.data.reducer.equations:
            record = replace(record, precision=LEARNED_PRECISION)
        whole = Dictionary(record, libraries, wishes, self._symmetry(record))
        columns = max([1, *(shelf.columns for shelf in whole.shelves if shelf.plain)])
        most = np.clip(WORK / (len(record.centre) * columns**2), FEWEST_SEARCHED, MOST_SEARCHED)
        part = record.part(int(most))
        return whole if part is record else whole.on(part)

    def _proposals(self, dictionary: Dictionary) -> list[Law]:
        record, optimizers = dictionary.record, self.settings.optimizers
        laws = proposals(dictionary, optimizers)
        if self.data.charted.derivatives is not None and not record.discrete:
            exact = self._increments(record, lambda windows: windows.derivatives)
            laws.append(propose(exact, dictionary, (), widely=True))
        if (given := self.data.reducer.equations) and not record.discrete:
            laws.insert(0, dictionary.nearest(entries_of(given)))
        return laws

    def _phases(self, dictionary: Dictionary) -> Law:
        """The rates of the phases, which do not act back on the latents, as known entries."""
        if not self._shifts:
            return Law((), np.zeros(0))
        record = dictionary.record
        wishes = Wishes(
            offered=[term for term in self._wishes.offered if not any(f.constants for f in term)]
        )
        own = Dictionary(record, self.settings.libraries, wishes, None, range(self._shifts))
        drifts = self._increments(record, lambda windows: windows.drifts)
        law = propose(drifts, own, self.settings.optimizers, widely=False)
        entries = (
            Entry(atom[0].term, len(record.centre) + atom[0].equation, weight)
            for atom, weight in zip(law.atoms, law.weights, strict=True)
        )
        return Law((), np.zeros(0), tuple(entries))

    def _increments(self, record: Record, rates: Callable[[WeakForm], Tensor]) -> Increments:
        parts = self._windows.values, self._windows.weights, rates(self._windows)
        return Increments.of_rates(record, *(part.double().numpy() for part in parts))

    def _symmetry(self, record: Record) -> Symmetry | None:
        if not (commuting := self.data.charted.commuting):
            return None
        action = self.data.reducer.latent_action(commuting).to(torch.float64)
        size = len(record.centre)
        corners = torch.cat([torch.zeros(1, size), torch.eye(size)]).double()
        zero, *axes = self._variables(corners).numpy() - record.centre
        units = (np.array(axes) - zero).diagonal()
        matrices = action.matrices.numpy() * units / units[:, None]
        return Symmetry(record, matrices, zero + action.offsets.numpy() * units - zero @ matrices)

    def _variables(self, latents: Tensor) -> Tensor:
        return in_variables(latents, self.data.reducer.origin, self.data.reducer.unit)

    @cached_property
    def _record(self) -> Record:
        runs = [
            Samples(run.times, self._variables(run.values))
            for run in self.data.samples()
            if len(run.times) > 1
        ]
        if not runs:
            raise symred.UserError("Fitting equations needs two snapshots in a row in one chart.")
        if (count := sum(len(run.times) for run in runs)) > MOST_FITTED:
            runs = [
                Samples(*piece)
                for run in runs
                for piece in zip(run.times.split(PIECE), run.values.split(PIECE), strict=True)
            ]
            runs = [runs[i] for i in spread(len(runs), len(runs) * MOST_FITTED // count)]
        return Record.of(runs, self.data.order)

    @cached_property
    def _windows(self) -> WeakForm:
        reducer = self.data.reducer.to(torch.float64)
        return WeakForm.of(self.data.charted, WINDOWS).through(
            lambda rows: self._variables(reducer.encode_state(rows.double(), self.data.order))
        )

    @cached_property
    def _wishes(self) -> Wishes:
        given = self.settings
        reader = Reader(self.data.reducer.names(), self.data.order, given.constants)
        return reader.wishes(given.terms, given.required, given.forbidden, given.known)

    @property
    def _shifts(self) -> int:
        return self.data.charted.phases.shape[1]


def _trial(dictionary: Dictionary, laws: list[Law]) -> float:
    """How far the best plain law misses, on the shortest stretches."""
    search = started(dictionary, laws)[0]
    search.calibrate()
    search.improve(dictionary.plain, rounds=2)
    return search.likelihood.miss(search.best)
