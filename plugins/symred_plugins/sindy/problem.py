"""From latent data and the settings of `sindy` to its equations."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, get_args

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

import symred
from symred.data.controls import Between, ControlSpace
from symred.data.samples import Samples
from symred.data.trajectories import spread
from symred.numerics.equations import Equations, in_variables
from symred_plugins.sindy.choice.description import described
from symred_plugins.sindy.choice.evidence import SOLVER_ERROR, Evidence
from symred_plugins.sindy.choice.identification import identify, on_all, proposals, started
from symred_plugins.sindy.choice.proposals import propose
from symred_plugins.sindy.laws.dictionary import Dictionary
from symred_plugins.sindy.laws.families import DEFAULT_TERMS, POLYNOMIALS
from symred_plugins.sindy.laws.law import Entry, Law
from symred_plugins.sindy.laws.symmetry import Symmetry
from symred_plugins.sindy.laws.translation import entries_of
from symred_plugins.sindy.laws.wishes import Reader, Wishes
from symred_plugins.sindy.libraries import affordable
from symred_plugins.sindy.likelihood.increments import Increments
from symred_plugins.sindy.measurements.record import Record
from symred_plugins.sindy.past import Past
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
SIGNIFICANT = 10
"""In χ². An input is taken to do otherwise between samples only if that fits this much better."""


class Option(NamedTuple):
    """One reading of the data, with the terms and the first laws for a part of it."""

    whole: Record
    dictionary: Dictionary
    laws: list[Law]


@dataclass(frozen=True)
class Problem:
    """One fit of `sindy`."""

    settings: Sindy.Settings
    data: symred.LatentData

    def solved(self) -> tuple[Equations, int, ControlSpace]:
        """The equations, the Runge-Kutta steps that a time step needs, and the space of the
        controls, with what each input does between samples."""
        reducer = self.data.reducer
        affordable(self.settings.libraries[:1], reducer.dimension, self.data.order)
        whole, dictionary, laws = self._flow_or_map()
        search = identify(dictionary, laws)
        same = len(whole) == len(dictionary.record) and not reducer.equations
        fitted = search if same else on_all(search, whole)
        phases = self._phases(dictionary)
        equations = described(Evidence(search, fitted), self._names, phases, self._shifts)
        doubts = [
            *(equations.doubts or ()),
            *((reducer.equations and reducer.equations.doubts) or ()),
        ]
        count = len(self._names)
        origin, unit = (None if t is None else t[:count] for t in (reducer.origin, reducer.unit))
        equations = equations.replace(origin=origin, unit=unit, doubts=doubts)
        return equations, fitted.likelihood.substeps_in(self.data.dt, fitted.best), whole.space

    def _flow_or_map(self) -> Option:
        """A flow, unless a map misses by less than half as much."""
        record, wanted = self._undriven, self.settings.discrete
        regular = record.even and self.data.order == 1 and not (self._shifts or self.settings.known)
        if wanted is False and self.past:
            raise symred.UserError("A state of past samples makes a map. Set `order` to 1 or 2.")
        if (wanted or self.past) and not regular:
            raise symred.UserError("A map needs even times, no `known` and a chart without phases.")
        if wanted or self.past:
            return self._map()
        flow = self._flow()
        if wanted is None and regular and record.coarse and record.time_scale <= COARSE:
            miss, iterated = _trial(flow), self._map()
            return iterated if miss > SOLVER_ERROR and _trial(iterated) < miss / 2 else flow
        return flow

    def _map(self) -> Option:
        space = self.past.space if self.past else self.data.control_space
        held = space.replace(between=dict.fromkeys(space.inputs, "held"))
        record = self._undriven.driven(self._runs, held).as_map()
        return self._option(replace(record, lagged=bool(self.past)))

    def _flow(self) -> Option:
        """With each input held, linear or smooth between samples, whichever lets paths fit best."""
        space = self.data.control_space
        best = self._option(self._undriven.driven(self._runs, space))
        unsettled = space.unsettled
        least = _trial(best) if unsettled else 0.0
        for name, kind in itertools.product(unsettled, get_args(Between)):
            if least > SOLVER_ERROR / 10 and kind != space.between[name]:
                other = best.whole.space.taking(name, kind)
                option = self._option(self._undriven.driven(self._runs, other), best.laws)
                miss = _trial(option)
                if miss < least * np.exp(-SIGNIFICANT / 2 / len(option.dictionary.record)):
                    best, least = option, miss
        return best if best.whole.space.between == space.between else self._option(best.whole)

    def _option(self, whole: Record, laws: list[Law] | None = None) -> Option:
        dictionary = self._dictionary(whole)
        return Option(whole, dictionary, laws or self._proposals(dictionary))

    def _dictionary(self, record: Record) -> Dictionary:
        wishes, libraries = self._wishes, self.settings.libraries
        if record.centre.any():
            wishes = wishes.about(record.centre)
        if self.past:
            wishes = self.past.with_shifts(wishes)
            libraries = POLYNOMIALS if libraries == DEFAULT_TERMS else libraries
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
        if self.past:
            laws.append(dictionary.nearest(self.past.linear_law(record)))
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
            Entry(atom[0].term, record.size + atom[0].equation, weight)
            for atom, weight in zip(law.atoms, law.weights, strict=True)
        )
        return Law((), np.zeros(0), tuple(entries))

    def _increments(self, record: Record, rates: Callable[[WeakForm], Tensor]) -> Increments:
        windows = self._windows
        parts = torch.cat([windows.values, windows.controls], 2), windows.weights, rates(windows)
        return Increments.of_rates(record, *(part.double().numpy() for part in parts))

    def _symmetry(self, record: Record) -> Symmetry | None:
        if not (commuting := self.data.charted.commuting):
            return None
        action = self.data.reducer.latent_action(commuting).to(torch.float64)
        size = action.matrices.shape[1]
        corners = torch.cat([torch.zeros(1, size), torch.eye(size)]).double()
        zero, *axes = self._variables(corners).numpy()
        units = (np.array(axes) - zero).diagonal()
        matrices = action.matrices.numpy() * units / units[:, None]
        offsets = action.offsets.numpy() * units
        if count := len(record.space.names):
            pairs = zip(matrices, np.asarray(self.data.charted.commuting_controls), strict=True)
            blocks = (self.past.acting(*pair) if self.past else pair for pair in pairs)
            matrices = np.stack([block_diag(*own) for own in blocks])
            offsets = np.pad(offsets[:, : record.size], ((0, 0), (0, count)))
            zero = np.pad(zero[: record.size], (0, count))
        zero = zero - record.centre
        return Symmetry(record, matrices, zero + offsets - zero @ matrices)

    def _variables(self, latents: Tensor) -> Tensor:
        return in_variables(latents, self.data.reducer.origin, self.data.reducer.unit)

    @cached_property
    def _undriven(self) -> Record:
        record = Record.of(self._runs, self.data.order)
        if not self.past:
            return record
        # The output's past is measured from the same centre as the output.
        centre = np.full(self.past.count, record.centre[0])
        return Record.of(self._runs, centre=centre, turns=0 * centre)

    @cached_property
    def _runs(self) -> list[Samples]:
        runs = [run.through(self._variables) for run in self.data.samples() if len(run.times) > 1]
        if not runs:
            raise symred.UserError("Fitting equations needs two snapshots in a row in one chart.")
        if (count := sum(len(run.times) for run in runs)) > MOST_FITTED:
            runs = [run[i : i + PIECE] for run in runs for i in range(0, len(run.times), PIECE)]
            runs = [runs[i] for i in spread(len(runs), len(runs) * MOST_FITTED // count)]
        return [*map(self.past.split, runs)] if self.past else runs

    @cached_property
    def past(self) -> Past | None:
        """How the latents hold the past of an output and its inputs, if they do."""
        reducer, past = self.data.reducer, self.data.charted.basis.layout.past
        if not past or reducer.compressed:
            return None
        units = {"origin": reducer.origin, "unit": reducer.unit}
        return Past(count=past + 1, names=reducer.names(), given=self.data.control_space, **units)

    @property
    def _names(self) -> list[str]:
        """Of the variables that have equations."""
        return self.data.reducer.names()[: self.past.count if self.past else None]

    @cached_property
    def _windows(self) -> WeakForm:
        reducer = self.data.reducer.to(torch.float64)
        windows, order = WeakForm.of(self.data.charted, WINDOWS), self.data.order
        controls = windows.controls.flatten(0, 1)
        return windows.through(
            lambda rows: self._variables(reducer.encode_state(rows.double(), order, controls))
        )

    @cached_property
    def _wishes(self) -> Wishes:
        given, space = self.settings, self.past.space if self.past else self.data.control_space
        reader = Reader(self._names, self.data.order, given.constants, space.names)
        return reader.wishes(given.terms, given.required, given.forbidden, given.known)

    @property
    def _shifts(self) -> int:
        return self.data.charted.phases.shape[1]


def _trial(option: Option) -> float:
    """How far the best plain law misses, on the shortest stretches."""
    search = started(option.dictionary, option.laws)[0]
    search.calibrate()
    search.improve(option.dictionary.plain, rounds=2)
    return search.likelihood.miss(search.best)
