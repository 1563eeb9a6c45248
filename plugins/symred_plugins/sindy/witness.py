"""Sparse equations as a witness of the symmetry, where they give no solver."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

import symred
from symred.data.controls import ControlSpace
from symred.data.layout import FIELD_AXIS
from symred.data.samples import Samples
from symred.data.trajectories import spread
from symred.job import threads_for
from symred.numerics.compiled import Array
from symred.symmetry.detection.law import CHANCE, LawWitness
from symred_plugins.sindy.choice.evidence import HIDDEN, Evidence
from symred_plugins.sindy.choice.identification import identify, proposals
from symred_plugins.sindy.fields.system import solver_behind
from symred_plugins.sindy.laws.dictionary import PLAIN_DEGREE, Dictionary
from symred_plugins.sindy.laws.families import DEFAULT_TERMS
from symred_plugins.sindy.laws.program import Program
from symred_plugins.sindy.likelihood.fit import RIDGE, solved
from symred_plugins.sindy.measurements.record import Record
from symred_plugins.sindy.problem import COARSE, PIECE

MOST_VARIABLES, FEWEST_SAMPLES = 8, 20
"""More variables take minutes to search, and fewer samples show no law."""
VALUES = {True: 20_000, False: 6000}
"""The measured numbers that a thorough search takes, and a quick one."""
QUICK_FIELD = 64**2
"""The largest state whose equations take about a second to find."""
STATES, DRAWS = 64, 6
"""Points at which the law is compared with its images, and draws of its errors."""


def law_behind(data: symred.Trajectories, thorough: bool) -> LawWitness | None:
    """The best equations of a few variables, of a ring of many, or of periodic fields."""
    layout = data.layout
    if layout.size > MOST_VARIABLES:
        return _of_fields(data) if thorough or layout.size <= QUICK_FIELD else None
    runs = _samples(data)
    measured = torch.cat([run.values for run in runs]).isfinite().sum(0)
    if measured[: layout.size // layout.order].min() < FEWEST_SAMPLES or layout.axes[0].lag:
        return None
    space = ControlSpace.of(layout, data.controls_at(torch.arange(len(data))), data.between)
    # Trial laws overflow as a matter of course, and their matrices are too small for threads.
    with threads_for(0), threadpool_limits(1), np.errstate(all="ignore"):
        record = Record.of(runs, layout.order).driven(runs, space)
        record = record.part(VALUES[thorough] // layout.size)
        if record.constant[: layout.size].all():
            return None
        may_be_map = record.even and layout.order == 1 and record.coarse
        if may_be_map and record.time_scale <= COARSE:
            iterated = _evidence(record.as_map(), thorough)
            if iterated.only_noise:
                return _witness(iterated, layout)
        return _witness(_evidence(record, thorough), layout)


def _samples(data: symred.Trajectories) -> list[Samples]:
    """Flat and in double precision: the measurements, or pieces from all over a long record."""
    if data.samples:
        return [run.through(lambda values: values.flatten(1)) for run in data.samples]
    runs = torch.arange(len(data)).split(list(data.runs.lengths))
    pieces = [piece for run in runs for piece in run.split(PIECE)]
    kept = spread(len(pieces), max(1, len(pieces) * VALUES[True] // len(data)))
    return [
        Samples(
            data.dt * rows.double(), data.read(rows).double().flatten(1), data.controls_at(rows)
        )
        for rows in (pieces[index] for index in kept)
    ]


def _evidence(record: Record, thorough: bool) -> Evidence:
    plain = [t for t in DEFAULT_TERMS if t.degree <= PLAIN_DEGREE and not t.functions]
    dictionary = Dictionary(record, DEFAULT_TERMS if thorough else plain)
    search = identify(dictionary, proposals(dictionary, ["stlsq", "frols"] if thorough else []))
    return Evidence(search, search)


def _witness(evidence: Evidence, layout: symred.Layout) -> LawWitness:
    paths, fit = evidence.search.likelihood, evidence.search.best
    record = paths.record

    def centred(states: Tensor, controls: Tensor) -> Array:
        variables = torch.cat([states.double().flatten(1), controls], 1).numpy()
        return np.ascontiguousarray((variables - record.centre).T)

    @np.errstate(all="ignore")
    def rates(program: Program, parameters: Array, states: Tensor, controls: Tensor) -> Tensor:
        found = program.field(parameters, at := centred(states, controls)) - record.discrete * at
        return torch.from_numpy(found[: layout.size].T).reshape(states.shape)

    program, changes = _lacking(evidence)

    def lacking(states: Tensor, controls: Tensor) -> Tensor:
        values = program.values(program.constants, centred(states, controls))[program.terms]
        atoms = np.zeros((program.count, len(states), layout.size))
        atoms[program.atoms, :, program.equations] = values
        return torch.from_numpy(changes @ atoms.reshape(len(atoms), -1)).view(-1, *states.shape)

    scales = evidence.errors + np.finfo(float).tiny
    strengths, axes = np.linalg.eigh(evidence.covariance / scales / scales[:, None])
    normal = np.random.default_rng(0).standard_normal((DRAWS, len(scales)))
    draws = fit.parameters + scales * (normal * np.sqrt(abs(strengths)) @ axes.T)
    path = torch.from_numpy(paths.path(fit) + record.centre)
    states, controls = path[spread(len(path), STATES)].tensor_split([layout.size], 1)
    return LawWitness(
        layout,
        partial(rates, fit.program, fit.parameters),
        states.reshape(-1, *layout.shape),
        controls,
        redrawn=[partial(rates, fit.program, draw) for draw in draws],
        rivals=[partial(rates, paths.program(law), law.parameters) for law in evidence.rivals],
        lacking=lacking if len(changes) else None,
        trusted=evidence.only_noise and evidence.hidden <= HIDDEN,
    )


def _lacking(evidence: Evidence) -> tuple[Program, Array]:
    """Atoms, and changes (term, atom) of their weights that the data allows.

    Each adds one plain term that the law lacks, as large as its best fit and CHANCE standard
    errors, and refits the law's own atoms to make up for it.
    """
    paths, fit = evidence.search.likelihood, evidence.search.best
    own, centre = fit.law.atoms, paths.record.centre
    plain = dict.fromkeys(a for shelf in evidence.search.dictionary.plain for a in shelf.atoms)
    others = [atom for atom in plain if atom not in own]
    form = paths.linearise(fit, program := Program([*others, *own], (), centre))
    new, kept = slice(len(others)), slice(len(others), None)
    imitations = solved(form.gram[kept, kept], form.gram[kept, new])
    information = (1 - (form.gram[kept, new] * imitations).sum(0)).clip(RIDGE)
    best = (form.slopes[new] - form.slopes[kept] @ imitations) / information
    errors = np.sqrt(paths.misfit.inflation(fit.chi2) / information)
    directions = np.c_[np.eye(len(others)), -imitations.T] / form.lengths
    return program, ((abs(best) + CHANCE * errors)[:, None] * directions)[:, : program.count]


def _of_fields(data: symred.Trajectories) -> LawWitness | None:
    """Many variables may be the sites of a ring, as those of Lorenz (1996) are."""
    layout, size = data.layout, data.layout.axes[0].size
    if layout.names == [FIELD_AXIS]:
        ring = layout.model_copy(update={"axes": (symred.Axis(name="i", size=size, period=size),)})
        data = replace(data, layout=ring)
        found = solver_behind(data) or solver_behind(data, exact=False)
    else:
        found = solver_behind(data, exact=False)
    return replace(found.witness(data.dt), layout=layout) if found else None
