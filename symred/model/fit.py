"""Fitting components to trajectories, one stage after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from symred.data.basis import BasisSettings
from symred.data.charted import ChartedData
from symred.data.controls import ControlSpace
from symred.data.layout import Layout
from symred.data.noise import estimate_noise, share_of
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.fitted import Fitted
from symred.interfaces import Chart, Classifier, Dynamics, LatentData, Reducer, SymmetryGroup
from symred.job import Job
from symred.model.charting import chart_data, fit_basis, require_consistent
from symred.model.controlling import with_controls
from symred.model.fencing import fenced
from symred.model.normalising import normalisation_of, quantities_of
from symred.model.parts import DOUBLE_BITS, SINGLE_BITS
from symred.model.reduced import ReducedModel
from symred.registry import name_of
from symred.settings import Choice

BITS_A_STEP = 18
"""Rounding a latent changes a typical step by a few parts in a million, far below a fit's error."""
LARGEST_BASELINE = 24
"""A model of whole fields has thousands of latents, and no simple model is that large."""
BASELINE_TERMS = 2000
"""Nor has a simple model more terms than this for each latent."""
SAMPLE = 2048
"""Steps from which the size of a typical one is taken."""

Keep = Callable[[str, type[Any], Callable[[Job], Any]], Any]
"""From a stage's name, the type of its result and a function that computes that, to the result."""


@dataclass(frozen=True)
class Method:
    """The components to fit, each with its settings."""

    chart: Choice
    basis: BasisSettings
    reducer: Choice
    dynamics: Choice
    classifier: Choice | None = None
    """None asks the chart's indicator."""
    baseline: tuple[Choice, Choice, Choice] | None = None
    """The chart, the reducer and the dynamics of a simple model to compare with."""
    scales: list[float] | None = None
    """The relative sizes of the fields; by default they follow from the data."""

    def require_taking(self, layout: Layout) -> None:
        """Refuse a component that would leave the layout's parameters or inputs unread."""
        chosen = (self.chart, self.reducer, self.dynamics, self.classifier, *(self.baseline or ()))
        for choice in chosen if layout.controls else ():
            if choice and not choice.component.takes_controls:
                raise UserError(
                    f"The {choice.kind} '{choice.name}' takes no parameters or inputs, and the "
                    f"data has {', '.join(layout.controls)}. Choose another. A class of your own "
                    "must read them, and say so with `takes_controls = True`."
                )


@dataclass(frozen=True)
class Fit:
    """Trajectories → normalisation → chart → basis → reducer → dynamics and classifier → model.

    Each stage is computed when it is first asked for, through `keep` if one is given.
    """

    data: Trajectories
    """In the user's own numbers."""
    symmetry: SymmetryGroup
    method: Method
    job: Job
    keep: Keep | None = None
    known: Normalisation | None = None
    """The normalisation, if another fit to this data has found it."""

    @cached_property
    def normalisation(self) -> Normalisation:
        """The offset, sizes and weights that lead from the user's numbers to normalised ones."""
        group, actions = self.symmetry.finite, self.symmetry.actions
        return self.known or normalisation_of(self.data, group, actions, self.method.scales)

    @cached_property
    def normalised(self) -> Trajectories:
        """What the components are fitted to, in single precision."""
        return self.normalisation.of(self.data, torch.float32)

    @cached_property
    def normalised_symmetry(self) -> SymmetryGroup:
        """The symmetry as it acts on normalised states."""
        return self.symmetry.normalised(self.normalisation)

    @cached_property
    def chart(self) -> Chart:
        """How states split into patterns, elements and phases."""
        chart = self._fit(
            "chart", Chart, self.method.chart, self.normalised, self.normalised_symmetry
        )
        require_consistent(chart)
        if self.data.samples and not chart.is_trivial:
            raise UserError(
                f"The chart '{self.method.chart.name}' needs even, complete data, since it moves "
                "each whole state. Leave the chart out."
            )
        return chart

    @cached_property
    def charted(self) -> ChartedData:
        """The basis, and every training snapshot's coordinates in it."""
        chart, users = self.chart, (self.method.reducer.component, self.method.dynamics.component)
        wanted = any(component.uses_derivatives for component in users)

        def compute(job: Job) -> ChartedData:
            data = self.normalised if wanted else replace(self.normalised, derivatives=None)
            data, noise = chart.training_data(data, job), estimate_noise(self.data)
            levels = self.normalisation.apply_linearly(noise).float()
            basis = fit_basis(self.method.basis, chart, data, levels, self.normalisation)
            charted = chart_data(chart, basis, data, not self.method.dynamics.component.on_grid)
            charted = with_controls(charted, chart, data)
            return charted.replace(noise=share_of(noise, self.data))

        return self._stage("basis", ChartedData, compute)

    @cached_property
    def model(self) -> ReducedModel:
        """The reducer, the dynamics and any classifier, joined with the stages before them."""
        return self._model_of(self.method.reducer)

    @cached_property
    def baseline(self) -> ReducedModel | None:
        """The method's simple model, with as many coordinates as the model has, phases included."""
        if not self.method.baseline:
            return None
        chart, reducer, dynamics = self.method.baseline
        size = self.model.dimension + len(self.chart.modes) * (chart != self.method.chart)
        size = min(size, LARGEST_BASELINE // self.data.layout.order)
        # A quadratic law has about n²/2 terms for n latents, and as many again for each parameter.
        size = min(
            size, max(1, math.isqrt(2 * BASELINE_TERMS // (1 + len(self.data.layout.parameters))))
        )
        chosen = (self.method.reducer.component, self.method.dynamics, self.model.dimension)
        if self.symmetry.is_trivial and chosen == (reducer.component, dynamics, size):
            return self.model
        basis = BasisSettings(tolerance=0, most_modes=size)
        method = Method(chart, basis, reducer, dynamics, scales=self.method.scales)
        data = replace(self.data, derivatives=None)
        first = Fit(data, self.symmetry, method, Job(self.job.seed), known=self.normalisation)
        size = min(size, first.charted.basis.size // self.data.layout.order)
        sized = replace(reducer, settings=reducer.component.with_dimension(reducer.settings, size))
        return first._model_of(sized)

    def components(self) -> dict[str, str]:
        """The name of each component that was really fitted, by kind."""
        model = self.model
        fitted = {
            "symmetry": self.symmetry,
            "chart": model.chart,
            "reducer": model.reducer,
            "dynamics": model.dynamics,
            "classifier": model.classifier or model.chart.indicator,
        }
        return {kind: name_of(type(part)) for kind, part in fitted.items() if part}

    def notes(self) -> list[str]:
        """Sentences on how the fields were scaled and cut, and on whatever has no effect."""
        basis, notes = self.method.basis, self._scaling_notes()
        if self.data.controls is not None:
            notes += ControlSpace.of(self.data.layout, self.data.controls, {}).unlearned()
        if left_out := self._values_left_out():
            notes.append(
                f"Only a disc can be rotated. {left_out:,} values lie outside it and are no "
                "constant far field, so the model leaves them out, and gives NaN there."
            )
        if not basis.compress and basis != BasisSettings(compress=False):
            notes.append("The basis compresses nothing here, so its other settings have no effect.")
        return notes

    def _values_left_out(self) -> int:
        if (present := self.normalisation.present) is None:
            return 0
        return int((self.data.layout.values(self.data.sample(1)).isfinite() & ~present).sum())

    def _scaling_notes(self) -> list[str]:
        layout = self.data.layout
        if (
            self.method.scales
            or not self.method.basis.compress
            or len(set(quantities_of(layout))) < 2
        ):
            return []
        sizes = self.normalisation.sizes.flatten()
        names = layout.field_labels or [f"field {i}" for i in range(len(sizes))]
        factors = [
            f"{name} × {sizes.max() / size:.3g}" for name, size in zip(names, sizes, strict=True)
        ]
        return [
            "The fields are not known to share a unit, so each is scaled to the same size before "
            f"compression: {', '.join(factors[:8] + ['…'] * bool(factors[8:]))}. To keep their "
            "sizes, give them one unit in `units`, or set data.scales."
        ]

    def _model_of(self, choice: Choice) -> ReducedModel:
        method = self.method
        method.require_taking(self.data.layout)
        reducer = self._fit("reducer", Reducer, choice, self.charted)
        data = LatentData(self.charted, reducer, self.chart, self.normalised.samples)
        dynamics = self._fit("dynamics", Dynamics, method.dynamics, data)
        classifier, space = None, data.control_space
        if method.classifier and len(self.chart.group) > 1:
            classifier = self._fit("classifier", Classifier, method.classifier, data)
        model = ReducedModel(
            dt=self.charted.dt,
            normalisation=self.normalisation,
            chart=self.chart,
            basis=self.charted.basis,
            action=self.charted.action,
            reducer=reducer,
            dynamics=dynamics,
            classifier=classifier,
            control_space=space.replace(between=space.between | dynamics.between),
            margin=self.chart.overlap / 2,
            bits=_bits(data).clamp(min=dynamics.least_bits),
        )
        steps = method.dynamics.component.trial_steps(method.dynamics.settings, len(self.data))
        steps = min(steps, self.job.most_steps or steps)
        return fenced(model, data, steps) if steps else model

    def _fit[Result: Fitted](
        self, name: str, kind: type[Result], choice: Choice, *inputs: Any
    ) -> Result:
        def compute(job: Job) -> Result:
            fitted = choice.component.fit(choice.settings, *inputs, job)
            if not isinstance(fitted, kind):
                raise UserError(f"The `fit` of '{choice.name}' must return the fitted {name}.")
            return fitted.finished()

        return self._stage(name, kind, compute)

    def _stage[Result: Fitted](
        self, name: str, kind: type[Result], compute: Callable[[Job], Result]
    ) -> Result:
        return self.keep(name, kind, compute) if self.keep else compute(self.job)


def _bits(data: LatentData) -> Tensor:
    """As many as single precision has, or more where a step is a small part of the latent."""
    now, later = data.segments(1, SAMPLE)[0].double().unbind(1)
    ratios: Tensor = (now.norm(dim=0) / (later - now).norm(dim=0)).nan_to_num(1)
    return (ratios.log2().ceil() + BITS_A_STEP).clamp(SINGLE_BITS, DOUBLE_BITS - 1).long()
