"""Sparse identification of nonlinear dynamics (Brunton, Proctor and Kutz 2016)."""

import math
from typing import ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from threadpoolctl import threadpool_limits
from torch import Tensor

import symred
from symred.data.controls import ControlSpace
from symred.data.samples import Samples
from symred.interfaces import Conditions
from symred.job import threads_for
from symred.numerics.equations import Equations, in_variables
from symred_plugins.sindy.laws.families import DEFAULT_TERMS, Terms
from symred_plugins.sindy.libraries import affordable
from symred_plugins.sindy.past import Past
from symred_plugins.sindy.regression import Optimizer
from symred_plugins.sindy.stepping import stepped


class Sindy(symred.Dynamics):
    """Sparse equations z' = Θ(z, c) Ξ, fitted and chosen by the likelihood of whole paths.

    The controls c are any parameters and inputs. Equations that the reducer brings are one more
    proposal.

    Example:
        >>> times = np.arange(200) * 0.05
        >>> model = symred.fit(3 * np.exp(-0.5 * times), 0.05, fields=["x"])
        >>> model.dynamics.equations.coefficients.round(decimals=4).tolist()
        [[-0.5]]
    """

    class Settings(symred.Settings):
        libraries: list[Terms] = Field(default=DEFAULT_TERMS, min_length=1)
        """Tables of `degree`, `sines`, `cosines`, `any_rates` and `functions`, simplest first.
        Those of over 1,000 coefficients are passed over, except the first."""
        optimizers: list[Optimizer] = Field(default=["stlsq", "frols"], min_length=1)
        """The optimisers of pysindy that propose laws, each over its whole range of sparsity, where
        the search finds no exact equation in clean data, or ends at more than six terms."""
        terms: list[str] = []
        """Further candidates for every equation, such as "x*exp(-E/T)"."""
        constants: dict[str, float] = {}
        """A rough value for each constant that `terms` or `required` name. They are fitted."""
        required: dict[str, list[str]] = {}
        """For a variable, the terms that its equation must hold. Their coefficients are fitted."""
        forbidden: dict[str, list[str]] | list[str] = []
        """Terms that no equation may hold or, by variable, that its equation may not."""
        known: list[str] = []
        """Whole equations that are taken as they stand, such as "x' = v"."""
        discrete: bool | None = None
        """Whether the law is a map from one sample to the next. By default the data decides."""

    uses_derivatives: ClassVar[bool] = True
    takes_samples: ClassVar[bool] = True
    takes_controls: ClassVar[bool] = True
    continuous: ClassVar[bool] = True
    equivariant: ClassVar[bool] = True
    suited_chart: ClassVar[str | None] = "equivariant"

    equations: Equations
    dt: float
    substeps: int
    """The Runge-Kutta steps in `dt`."""
    control_space: ControlSpace = ControlSpace()
    """That of the equations, with what each input does between samples."""
    past: Past | None = None

    @classmethod
    def check(cls, settings: Settings, plan: symred.Plan) -> None:
        reducer, layout = plan.choices["reducer"], plan.system.layout
        kept = None if reducer.component.compressed else layout.size // layout.order
        if dimension := getattr(reducer.settings, "dimension", kept):
            affordable(settings.libraries[:1], dimension, layout.order)
        if settings.discrete and (layout.order == 2 or settings.known):
            raise symred.UserError(
                "A map has no rates: `discrete` suits neither order 2 nor `known`."
            )

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        from symred_plugins.sindy.problem import Problem

        # Trial laws overflow as a matter of course, and their matrices are too small for threads.
        with threads_for(0), threadpool_limits(1), np.errstate(all="ignore"):
            problem = Problem(settings, data)
            equations, substeps, space = problem.solved()
        return cls(
            equations=equations,
            dt=data.dt,
            substeps=substeps,
            control_space=space,
            past=problem.past,
            between={} if problem.past else space.between,
        )

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        return self.advance(latents, Conditions(self.dt))

    def advance(self, latents: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        equations, size = self.equations, latents.shape[1]
        course = conditions.course
        if self.past:
            return self.past.stepped(equations, latents, conditions.at(1.0)), latents[:, :0]
        if equations.discrete:
            controls = None if course is None else course[:, 0]
            return equations.next_latents(latents, controls), latents[:, :0]
        substeps = max(1, math.ceil(self.substeps * abs(conditions.fraction)))
        state = stepped(equations, latents, course, conditions.dt, substeps)
        return equations.wrapped(state[:, :size]), state[:, size:]

    def estimate(self, samples: Samples) -> Tensor:
        from symred_plugins.sindy.likelihood.smoothing import smoothed_states

        equations, past = self.equations, self.past
        scaling = (past.origin, past.unit) if past else (equations.origin, equations.unit)
        run = samples.through(lambda latents: in_variables(latents, *scaling))
        # The first samples lack a past, and stay as they were measured.
        skipped = past.count - 1 if past else 0
        if past and len(run.times) < skipped + 2 * past.count:
            raise symred.UserError(f"This state needs {skipped + 2 * past.count} samples or more.")
        run = past.split(run)[skipped:] if past else run
        with np.errstate(all="ignore"):
            states = smoothed_states(equations, run, self.dt, self.control_space, bool(past))
        latents = samples.values.nan_to_num()
        latents[skipped:, : equations.size] = equations.wrapped(
            equations.latents_of(torch.from_numpy(states))
        )
        return latents
