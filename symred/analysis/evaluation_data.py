"""What every measurement starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.analysis.settings import EvaluationSettings
from symred.data.noise import estimate_noise
from symred.data.normalisation import balance
from symred.data.trajectories import Runs, Trajectories, spread
from symred.interfaces import Chart, Presentation, SymmetryGroup
from symred.model import Code, ReducedModel
from symred.numerics.fourier import unwrap
from symred.symmetry.domains import deepest

DEFAULT_STEPS = (40, 120, 200)
"""When tracking is reported, by convention. At usual time steps they span a short to a lost
forecast."""
SAMPLE = 6000
"""Snapshots that stand for the data: their mean distances are good to about a percent."""
PAIRS = 512
"""Pairs of snapshots whose mean distance is the unit of errors, to about two percent."""
FAINT = 0.05
"""A mode's coefficient, as a share of its terms' sizes, under which noise or interpolation would
decide its angle. A pattern that repeats along its axis has no first mode at all."""
NUDGE = 1e-2
"""A shift in radians that is small against the finest waves, and large against rounding."""


@dataclass(frozen=True)
class Series:
    """The few numbers a snapshot that long-time statistics need, run after run."""

    runs: Runs
    observables: dict[str, Tensor]
    phases: Tensor
    elements: Tensor


@dataclass(frozen=True)
class EvaluationData:
    """A model, some trajectories to measure it on, and the observables to measure."""

    model: ReducedModel
    presentation: Presentation
    recorded: Trajectories
    """In the user's own numbers."""
    settings: EvaluationSettings

    @cached_property
    def test(self) -> Trajectories:
        """The trajectories normalised, in their own precision."""
        return self.model.normalisation.of(self.recorded)

    @cached_property
    def parts(self) -> ReducedModel:
        """The model, with components that take states of that precision."""
        return self.model.in_precision(self.sample.dtype)

    @property
    def chart(self) -> Chart:
        """The model's chart, in the data's precision."""
        return self.parts.chart

    @property
    def symmetry(self) -> SymmetryGroup:
        """The declared symmetry, as it acts on normalised states."""
        return self.model.chart.symmetry

    @cached_property
    def truth(self) -> Series:
        """The observables, phases and elements of every snapshot."""
        return self.series(map(self.test.read, self.test.chunks()), self.test.runs)

    @cached_property
    def sample(self) -> Tensor:
        """Normalised snapshots spread over the data."""
        return self.test.sample(SAMPLE)

    @cached_property
    def factors(self) -> Tensor:
        """On states, to make rates count as values do."""
        return balance(self.sample, self.test.layout)

    @cached_property
    def noise(self) -> float:
        """The mean square of the norm that white noise adds to a snapshot."""
        levels = self.model.normalisation.apply_linearly(estimate_noise(self.recorded))
        return float((levels * self.factors).square().sum())

    @cached_property
    def aligned_variance(self) -> float:
        """The phase-aligned data's variance, summed over a state; never that of mere rounding."""
        variance = float((self.symmetry.aligned(self.sample) * self.factors).var(0).sum())
        return max(variance, 1e-10 * self.test.layout.size)

    @cached_property
    def apart(self) -> tuple[float, float]:
        """The mean distance between two random snapshots: as they are, and aligned."""
        sample = self.sample[spread(len(self.sample), PAIRS)]
        others = sample[torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))]
        plain, aligned = self.distances(sample, others), self.aligned_distances(sample, others)
        return float(plain.mean()), float(aligned.mean())

    def mean_error(self, distances: Tensor, unit: float) -> Tensor:
        """Of distances to these snapshots, less their noise. A diverged forecast counts as 2."""
        clean = (distances.double().square() - self.noise).clamp(min=0).sqrt() / unit
        return clean.nan_to_num(2, 2).clamp(max=2).mean()

    @cached_property
    def report_steps(self) -> list[int]:
        """The steps at which tracking is reported. They leave half of a run to start from."""
        most = max(1, (max(self.test.runs.lengths) - 1) // 2)
        if times := self.settings.times:
            return sorted({min(self.steps(time), most) for time in times})
        shrink = min(1, most / DEFAULT_STEPS[-1])
        return sorted({max(1, round(steps * shrink)) for steps in DEFAULT_STEPS})

    def steps(self, time: float) -> int:
        """A time as a number of steps, at least one."""
        return max(1, round(time / self.test.dt))

    def starts(self, steps: int, most: int) -> Tensor:
        """Snapshots spread over the data, each with `steps` more after it."""
        possible = self.test.runs.starts(steps)
        return possible[spread(len(possible), most)]

    def code_at(self, indices: Tensor, model: ReducedModel | None = None) -> Code:
        """The codes of these snapshots under their own controls, in the model or in another."""
        return (model or self.model).code_of(
            self.test.read(indices), self.test.controls_at(indices)
        )

    def courses(self, starts: Tensor, steps: int, skipped: int = 0) -> Tensor | None:
        """Of any inputs, over `steps` from `skipped` after each start. Past a run, they hold."""
        if not self.test.layout.inputs:
            return None
        ahead = (skipped + torch.arange(steps)).minimum(self.test.runs.remaining[starts, None])
        return self._courses[starts[:, None] + ahead]

    def forecast(self, starts: Tensor, steps: int, model: ReducedModel | None = None) -> Code:
        """The paths from these snapshots, under the parameters and inputs that really followed."""
        code = self.code_at(starts, model)
        return (model or self.model).path_from(code, steps, self.courses(starts, steps))

    @cached_property
    def _courses(self) -> Tensor:
        assert self.test.controls is not None
        return self.model.control_space.courses_along(self.test.runs.lengths, self.test.controls)

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """In the data's inner product."""
        return torch.as_tensor((first - second).mul_(self.factors).flatten(1).norm(dim=1))

    def aligned_distances(self, moved: Tensor, fixed: Tensor) -> Tensor:
        """The distances once each of `moved` is shifted onto its partner, where that helps.

        The first modes suggest a shift. They mislead where they are weak, so no shift is tried
        too, and a Gauss-Newton step improves the better of the two.
        """
        symmetry, least = self.symmetry, self.distances(moved, fixed)
        if not symmetry.shifts:
            return least
        turned = symmetry.shift(moved, (symmetry.phase(fixed) - symmetry.phase(moved)).nan_to_num())
        better = (distances := self.distances(turned, fixed)) < least
        best = torch.where(better.view(-1, *[1] * (moved.ndim - 1)), turned, moved).nan_to_num(
            0, 0, 0
        )
        nudges = NUDGE * torch.eye(len(symmetry.shifts)).to(best)
        slopes = torch.stack(
            [(symmetry.shift(best, n.expand(len(best), -1)) - best).flatten(1) for n in nudges], 1
        )
        gram, moments = slopes @ slopes.mT, slopes @ (fixed - best).flatten(1)[..., None]
        step = (NUDGE * torch.linalg.solve_ex(gram, moments)[0][..., 0]).nan_to_num(0, 0, 0)
        refined = self.distances(symmetry.shift(best, step), fixed)
        return least.where(~least.isfinite(), least.minimum(distances).minimum(refined))

    def observables(self, states: Tensor) -> dict[str, Tensor]:
        """The system's own; or else the size and the roughness of the deviation from the mean."""
        if own := self.presentation.observables(self.model.normalisation.undo(states)):
            return own
        layout, normalisation = self.test.layout, self.model.normalisation
        unit = float(normalisation.sizes.max())
        values = layout.values(states).double()
        if layout.points:  # Their order means nothing, so there are no steps between them.
            peaks = (values / normalisation.weights.sqrt()).flatten(1).abs().amax(1)
            sizes = values.flatten(1).norm(dim=1) / values[0].numel() ** 0.5
            return {"rms": unit * sizes, "largest deviation": unit * peaks}
        axis = max(layout.spatial or layout.axes, key=lambda axis: axis.size)
        dim, plain = layout.dim(axis.name), values / normalisation.weights.sqrt()
        steps = plain.roll(1, dim) - plain if axis.period else plain.diff(dim=dim)
        parts = (unit * part.flatten(1).square().mean(1).sqrt() for part in (values, steps))
        return dict(zip(("rms", f"rms step along {axis.name}"), parts, strict=True))

    @cached_property
    def _takes_chart_phases(self) -> bool:
        """Whether the chart has modes of its own, and a first mode is faint in most snapshots."""
        values = self.test.layout.values(self.sample[spread(len(self.sample), PAIRS)])
        return bool(self.chart.modes) and any(
            not (mode.coefficient(values).abs() / mode.size_of_terms(values)).median() >= FAINT
            for mode in self.symmetry.first_modes
        )

    def series(self, chunks: Iterable[Tensor], runs: Runs) -> Series:
        """The same numbers as `truth`, for normalised states that come in chunks."""
        followed, done = None, 0
        columns: list[Tensor] = []
        for states in chunks:
            aligned, chart = states, self.model.in_precision(states.dtype).chart
            phases = self.symmetry.phase(states).double().nan_to_num()
            if chart.indicator or self._takes_chart_phases:
                followed = chart.follow(states.nan_to_num(0, 0, 0), followed).nan_to_num()
                phases = followed if self._takes_chart_phases else phases
                aligned = chart.symmetry.shift(states, -followed)
            observed = self.observables(states)
            parts = (
                phases,
                deepest(chart.depths(aligned)),
                *observed.values(),
            )
            # Small pieces kept between large chunks would keep the heap from reusing those.
            columns = columns or [part.new_empty(len(runs), *part.shape[1:]) for part in parts]
            for column, part in zip(columns, parts, strict=True):
                column[done : done + len(part)] = part
            done += len(states)
        phases, elements, *values = columns
        return Series(runs, dict(zip(observed, values, strict=True)), unwrap(phases), elements)
