"""Sparse identification of nonlinear dynamics (Brunton, Proctor and Kutz 2016)."""

from functools import cache
from typing import Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor

import symred
from symred.job import threads_for
from symred.numerics.equations import Equations, in_variables
from symred.numerics.library import Candidates, Library
from symred.numerics.ode import advance
from symred_plugins.sindy.ensemble import inclusion
from symred_plugins.sindy.libraries import DEFAULT_LIBRARIES, affordable
from symred_plugins.sindy.regression import Optimizer, least_squares, sizes_of, sparse_path
from symred_plugins.sindy.selection import NEGLIGIBLE, SLACK, Rollouts, scored
from symred_plugins.sindy.weak_form import WeakForm, clearest_width

WINDOWS = 8000
OFF_CENTRE, ONLY_CENTRED = 5, 1000
"""Deviations from zero at which powers about the data are tried too, and at which powers about zero
differ by too little to tell them apart."""


class Sindy(symred.Dynamics):
    """Takes the reducer's equations if it has any, and otherwise fits its own."""

    class Settings(symred.Settings):
        libraries: list[Candidates] = Field(
            default=[
                *DEFAULT_LIBRARIES,
                Candidates(degree=3, any_rates=True),
                Candidates(degree=5),
            ],
            min_length=1,
        )
        """Tables of `degree`, `sines`, `cosines` and `any_rates`, simplest first. Those of over
        1,000 coefficients are passed over, except the first."""
        optimizers: list[Optimizer] = Field(default=["stlsq", "frols"], min_length=1)
        """The optimisers of pysindy that propose models, each over its whole range of sparsity."""

    uses_derivatives: ClassVar[bool] = True

    equations: Equations
    dt: float
    substeps: int

    @classmethod
    def check(cls, settings: Any, plan: symred.Plan) -> None:
        reducer, layout = plan.choices["reducer"], plan.system.layout
        kept = None if reducer.component.compressed else layout.size // layout.order
        if dimension := getattr(reducer.settings, "dimension", kept):
            affordable(settings.libraries, dimension, layout.order)

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        reducer = data.reducer.to(torch.float64)

        def encode(coordinates: Tensor) -> Tensor:
            latents = reducer.encode_state(coordinates.double(), data.order)
            return in_variables(latents, reducer.origin, reducer.unit)

        @cache
        def windows(width: int) -> WeakForm:
            return WeakForm.of(data.charted, WINDOWS, width).through(encode)

        def residual(width: int) -> float:
            libraries = _libraries(settings, windows(width), data.order)
            return min(
                _dense_residual(library, windows(width), data.order) for library in libraries
            )

        rates, rollouts = (
            windows(clearest_width(data.charted, residual)),
            Rollouts.of(data.charted, encode),
        )
        training, validation = rates.part(validation=False), rates.part(validation=True)
        with threads_for(0):
            equations = reducer.equations or rollouts.choose(
                [scored(found, validation) for found in _proposals(settings, data, training)]
            )
        equations = _with_phases(scored(equations, validation), training, settings.optimizers)
        if equations.trusted:
            equations = _with_inclusion(equations, rates, job)
        used = equations.coefficients.any(1)
        equations = equations.replace(
            library=equations.library.only(used), coefficients=equations.coefficients[used]
        )
        equations = equations.replace(origin=reducer.origin, unit=reducer.unit)
        return cls(equations=equations, dt=data.dt, substeps=rollouts.substeps(equations))

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.nn.functional.pad(latents, (0, len(self.equations.phase_names)))
        state = advance(self.equations.of_latents, state, self.dt, "rk4", self.substeps)
        return state[:, : latents.shape[1]], state[:, latents.shape[1] :]


def _libraries(settings: Any, rates: WeakForm, order: int) -> list[Library]:
    """About zero; and about the data too, if that lies so far off that its powers look alike."""
    values = rates.values.flatten(0, 1)
    libraries = affordable(settings.libraries, values.shape[1] // order, order)
    deviations, means = torch.std_mean(values, 0)
    if not (far := (means.abs() > OFF_CENTRE * deviations) & (deviations > 0)).any():
        return libraries
    places = deviations.log10().floor().nan_to_num(0, 0, 0).int().tolist()
    centre = torch.tensor(
        [round(m, -p) for m, p in zip(means.tolist(), places, strict=True)], dtype=torch.float64
    )
    centred = [library.replace(centre=centre * far) for library in libraries]
    return centred if (means.abs() > ONLY_CENTRED * deviations)[far].any() else libraries + centred


def _proposals(settings: Any, data: symred.LatentData, rates: WeakForm) -> list[Equations]:
    names, found = data.reducer.names(), []
    targets = rates.derivatives[:, -len(names) :]
    for library in _libraries(settings, rates, data.order):
        theta = rates.mean(library(rates.values))
        for mask in sparse_path(theta, targets, settings.optimizers):
            coefficients = least_squares(theta, targets, mask)
            found.append(
                Equations(library=library, coefficients=coefficients, names=names, order=data.order)
            )
    return found


def _dense_residual(library: Library, rates: WeakForm, order: int) -> float:
    theta, targets = rates.mean(library(rates.values)), rates.derivatives.chunk(order, 1)[-1]
    missed = targets - theta @ least_squares(theta, targets)
    return float((sizes_of(missed) / sizes_of(targets)).square().mean())


def _with_inclusion(equations: Equations, rates: WeakForm, job: symred.Job) -> Equations:
    theta = rates.mean(equations.library(rates.values))
    targets = torch.cat([rates.derivatives[:, -len(equations.names) :], rates.drifts], 1)
    counts = equations.coefficients.count_nonzero(0)
    chances = inclusion(theta, targets, counts, job.rng("ensemble"))
    terms = equations.term_names
    tables = [
        {t: p for t, p, c in zip(terms, *columns, strict=True) if p or c}
        for columns in zip(chances.T.tolist(), equations.coefficients.T.tolist(), strict=True)
    ]
    return equations.replace(inclusion=tables)


def _with_phases(equations: Equations, rates: WeakForm, optimizers: list[Optimizer]) -> Equations:
    """Add the sparsest equations of the phases that fit about as well as the best."""
    if not rates.drifts.shape[1]:
        return equations
    theta, drifts = rates.mean(equations.library(rates.values)), rates.drifts.double()
    fits = [least_squares(theta, drifts, mask) for mask in sparse_path(theta, drifts, optimizers)]
    errors = torch.stack(
        [(sizes_of(theta @ fit - drifts) / sizes_of(drifts)).mean() for fit in fits]
    )
    good = [
        fit
        for fit, error in zip(fits, errors, strict=True)
        if error <= SLACK * errors.min() + NEGLIGIBLE
    ]
    sparsest = min(good, key=lambda fit: int(fit.count_nonzero()))
    return equations.replace(coefficients=torch.cat([equations.coefficients, sparsest], 1))
