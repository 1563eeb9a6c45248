"""Whether a model can be trusted, and how far ahead, in a few plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from symred.analysis.behaviour import Behaviour, Patterns
from symred.analysis.coverage import coverage
from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.motion import motion_sentences
from symred.analysis.readable import Readable, conserved_sums
from symred.analysis.rollouts import LOST, Rollouts
from symred.analysis.skill import COMPARED_TIME_SCALES, Skill
from symred.analysis.snapshots import squared_error
from symred.data.controls import Place
from symred.fitted import Fitted
from symred.model import ReducedModel
from symred.numerics.equations import Equations

POOR_RECONSTRUCTION = 0.1
"""A share of the variance. Losing it is an error of about the size at which the horizon ends."""
MOST_NOISE = 1.1
"""The power of the noise is known only to about a tenth, which may be more than a small pattern."""
LONGEST = 10_000
"""The most steps of a long forecast, which bounds the time that a verdict takes."""
FEWEST_STEPS, TIME_SCALES, TRAINING_FORECASTS = 1500, 20, 16
"""Forecasts of the training data last this many steps or time scales, whichever is longer. They
find what held-out data is too short or too quiet to show."""
UNJUDGED = "This model was made without a verdict. `model.score(data).verdict` gives one."
"""It is a warning, so that no program takes such a model for a sound one."""


class Verdict(Fitted):
    """The outcome of comparing a model's forecasts with data. Printing it gives its sentences.

    Example:
        >>> print(Verdict(warnings=["Long forecasts diverge."], summary=[]))
        This model is poor. Long forecasts diverge.
    """

    warnings: list[str]
    """One sentence for each fault; none for a sound model."""
    summary: list[str]
    """What was found besides: the horizon, the long forecasts, the dimension and the symmetry."""
    horizon: float | None = None
    """The time until the mean error reaches 0.3 of the distance between two random snapshots."""
    horizon_is_bound: bool = False
    """True if the forecasts were still better than that when the data ended."""
    held_out: bool = False
    """Whether the horizon is measured on data that the fit has not seen."""
    dimension: Literal["estimate", "range", "bound"] | None = None
    """What the data says about the dimension; None if it was not asked."""
    symmetry: Literal["confirmed", "untested"] | None = None
    """None without a symmetry. One that is refuted stops the fit."""
    equations: Literal["identified", "approximate"] | None = None
    """None without equations. They are approximate unless they are shown to be the only law."""
    parameters: Place | None = None
    """What the judged data asks of the model at most: "trained" values of the parameters,
    "interpolation" between them, or "extrapolation". None without parameters."""

    @classmethod
    def unknown(cls, warnings: list[str] | None = None) -> Self:
        """For a model that was not judged. One of format 1 may have the warnings of its run."""
        if warnings is None:
            return cls(warnings=[UNJUDGED], summary=[])
        return cls(warnings=warnings, summary=[UNJUDGED])

    @property
    def headline(self) -> str:
        """The first sentence, with the warnings after it."""
        if self.warnings == [UNJUDGED]:
            return UNJUDGED
        if self.warnings:
            return " ".join(["This model is poor.", *self.warnings])
        return "This model passes every check against the data."

    def __str__(self) -> str:
        return " ".join([self.headline, *self.summary])

    __repr__ = __str__


@dataclass(frozen=True)
class Trial:
    """Forecasts of one set of trajectories, measured against the spread of the training data."""

    rollouts: Rollouts
    patterns: Patterns
    baseline: ReducedModel | None
    time_scale: int

    @cached_property
    def behaviour(self) -> Behaviour:
        """How the long forecasts end up."""
        return Behaviour.of(self.rollouts, self.patterns, self.time_scale)

    @cached_property
    def skill(self) -> Skill:
        """How the error grows, beside that of simple rivals."""
        return Skill.of(self.rollouts, self.patterns.bench, self.baseline, self.time_scale)

    @cached_property
    def lost_variance(self) -> float:
        """The share that reconstruction loses, of what is not noise."""
        bench = self.rollouts.bench
        return (squared_error(bench, 2048) - MOST_NOISE * bench.noise) / self.patterns.variance

    def faults(self) -> dict[str, bool]:
        """Each warning, and whether it applies. The numbers are in the summary."""
        behaviour, skill = self.behaviour, self.skill
        return {
            "Long forecasts diverge.": behaviour.diverged > 0,
            "Long forecasts leave the range of the data.": behaviour.strayed > behaviour.diverged,
            "Long forecasts freeze where the data keeps moving.": behaviour.frozen > 0,
            "Long forecasts lose the statistics of the data.": behaviour.unlike,
            "It forecasts little better than standing still.": not skill.beats_standing_still,
            "The baseline model forecasts far better.": skill.is_far_behind("baseline"),
            "Repeating the training data forecasts far better.": skill.is_far_behind("analogue"),
            f"Reconstruction loses over {POOR_RECONSTRUCTION:.0%} of the variance.": not (
                self.lost_variance <= POOR_RECONSTRUCTION
            ),
        }


def trials(
    train: EvaluationData,
    test: EvaluationData | None,
    baseline: ReducedModel | None,
    time_scale: int,
) -> list[Trial]:
    """On the training data, and then on the held-out data if there is any."""
    patterns, fewest = Patterns(train), COMPARED_TIME_SCALES * time_scale

    def trial(bench: EvaluationData, count: int, steps: int, brief: bool = False) -> Trial:
        rollouts = Rollouts.of(bench, train, count, (fewest, steps), brief)
        return Trial(rollouts, patterns, baseline, time_scale)

    steps = min(LONGEST, max(FEWEST_STEPS, TIME_SCALES * time_scale))
    # Identified equations have passed a sharper test of this data than forecasts are. Any fault in
    # their brief trial is left to a full one, and so are controls, which a few starts cannot cover.
    written = train.model.dynamics.equations or train.model.dynamics.field_equations
    brief = bool(written and written.identified and not train.model.control_space)
    first = trial(train, TRAINING_FORECASTS, steps, brief)
    if brief and any(first.faults().values()):
        first = trial(train, TRAINING_FORECASTS, steps)
    return [first, trial(test, test.settings.long_forecasts, LONGEST)] if test else [first]


def trial_alone(test: EvaluationData, baseline: ReducedModel | None, time_scale: int) -> Trial:
    """Without the training data at hand: the test data's own spread is the measure."""
    span = (COMPARED_TIME_SCALES * time_scale, LONGEST)
    rollouts = Rollouts.of(test, test, test.settings.long_forecasts, span)
    return Trial(rollouts, Patterns(test), baseline, time_scale)


def judge(tried: Sequence[Trial], confirmed: bool, held_out: bool, found: str = "") -> Verdict:
    """A fault in any trial counts. The horizon is that of the last, which may be `held_out`.

    `confirmed` says whether the data or the solver has confirmed the symmetry. `found` states
    any equations that were found behind the data, besides the model.
    """
    last, faults = tried[-1], [trial.faults() for trial in tried]
    model, steps = last.rollouts.bench.model, last.skill.horizon()
    evidence, declared = model.reducer.evidence, model.chart.symmetry
    has_symmetry = not declared.is_trivial
    status: Literal["confirmed", "untested"] = "confirmed" if confirmed else "untested"
    sentences = [_horizon(last, held_out), _long_forecasts(tried), _dimension(model)]
    place, on_controls = coverage(model.control_space, last.rollouts.bench.test)
    sentences += on_controls
    sentences += motion_sentences(last.patterns.bench)
    if model.fence:
        sentences.append(
            "Free forecasts left the data's range, so the model has a fence that holds them near "
            "the training data."
        )
    equations = model.dynamics.equations
    sentences += _equations(equations) if equations else []
    if fields := model.dynamics.field_equations:
        sentences += _identification(fields.doubts, ["; ".join(r.lines()) for r in fields.rivals])
    elif found:
        sentences.append(
            f"One law for every point explains this data, and may forecast far better: {found}."
        )
    written = equations or fields
    if has_symmetry and status == "confirmed":
        sentences.append("The symmetry is confirmed.")
    elif has_symmetry:
        sentences.append(
            "The symmetry is untested: the data neither confirms nor refutes it, so the model's "
            "forecasts for symmetric copies of the data rest on your word."
        )
    return Verdict(
        warnings=[text for text in faults[0] if any(own[text] for own in faults)],
        summary=[sentence for sentence in sentences if sentence],
        horizon=model.dt * (last.rollouts.steps if steps is None else steps),
        horizon_is_bound=steps is None,
        held_out=held_out,
        parameters=place,
        dimension=evidence.kind if evidence else None,
        symmetry=status if has_symmetry else None,
        equations=("identified" if written.identified else "approximate") if written else None,
    )


def _horizon(trial: Trial, held_out: bool) -> str:
    model, skill = trial.rollouts.bench.model, trial.skill
    data = "held-out data" if held_out else "the training data (none was held out)"
    measure = f"the error reaches {LOST:.0%} of the distance between two random snapshots"

    def duration(steps: float) -> str:
        time = f"{float(f'{steps * model.dt:.3g}'):g} {model.layout.time_unit or 'time units'}"
        return (
            f"{time} ({steps:,.0f} step{'s' * (round(steps) != 1)})"
            if steps
            else "less than one step"
        )

    steps, still = skill.horizon(), skill.horizon("standing still")
    if steps is None:
        own = f"over {duration(trial.rollouts.steps)}: the longest forecasts end before {measure}"
    else:
        own = f"{duration(steps)}, when {measure}"
    rival = (
        "The data hardly moves in that time."
        if still is None
        else f"Standing still holds for {duration(still)}."
    )
    return f"On {data}, the forecast horizon is {own}. {rival}"


def _long_forecasts(tried: Sequence[Trial]) -> str:
    count, strayed, frozen = (
        sum(getattr(trial.behaviour, name) for trial in tried)
        for name in ("count", "strayed", "frozen")
    )
    sources = f", {tried[-1].behaviour.count} of them from held-out data," if tried[1:] else ""
    forecasts = f"{count} long forecasts{sources}"
    if strayed or frozen:
        return f"Of {forecasts.rstrip(',')}, {strayed} leave the data's range and {frozen} freeze."
    unlike = any(trial.behaviour.unlike for trial in tried)
    alike = "" if unlike else ", keep its statistics,"
    return f"All {forecasts} stay in the data's range{alike} and settle only with it."


def _equations(equations: Equations) -> list[str]:
    sums = [f"The sum {text} is conserved." for text in conserved_sums(equations)]
    rivals = equations.rivals[: equations.trusted]
    lines = ["; ".join(Readable.of(rival).lines()) for rival in rivals]
    return [*_identification(equations.doubts, lines), *sums]


def _identification(doubts: list[str] | None, rivals: list[str]) -> list[str]:
    if doubts == []:
        found = "they leave only noise, the data excites every term, and no rival fits as well"
        return [f"The equations are identified: {found}."]
    shown = [f"The likeliest rival is {rival}." for rival in rivals[:1]]
    return ["The equations are approximate.", *(doubts or ()), *shown]


def _dimension(model: ReducedModel) -> str:
    if not (evidence := model.reducer.evidence):
        return ""
    low, high = evidence.low, evidence.high
    span = f"about {high}" if low == high else f"between {low} and {high}"
    found = {
        "estimate": f"The dimension is estimated as {high}, where the error falls steeply",
        "range": f"The dimension is {span}, with no sharp answer",
        "bound": f"The dimension is not estimated: {high} is only a bound, the most that was tried",
    }[evidence.kind]
    return found + ("." if model.dimension == high else f"; the model has {model.dimension}.")
