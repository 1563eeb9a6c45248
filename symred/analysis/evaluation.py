"""All the measurements of a run, and their numbers as `metrics.json` holds them."""

import math
from dataclasses import dataclass
from typing import Any

from symred.analysis.benefit import symmetry_benefit
from symred.analysis.chaos import model_spectrum
from symred.analysis.equations import EquationFindings, field_metrics, judge_equations
from symred.analysis.equivariance import equivariance
from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.long_time import LongTime, long_time, phase_msd
from symred.analysis.snapshots import classifier_agreement, reconstruction
from symred.analysis.tracking import Tracking, track
from symred.analysis.verdict import Trial, Verdict
from symred.data.trajectories import Trajectories
from symred.job import progress
from symred.machine import HEAP
from symred.numerics.lyapunov import Spectrum


@dataclass(frozen=True)
class Evaluation:
    """Everything that was measured of one model on one set of trajectories."""

    trial: Trial
    verdict: Verdict
    reconstruction: dict[str, float]
    tracking: Tracking
    long_time: LongTime
    equivariance: dict[str, dict[str, float]]
    classifier: dict[str, float] | None
    equations: EquationFindings | None
    benefit: dict[str, Any] | None
    spectra: dict[str, Spectrum]

    @property
    def bench(self) -> EvaluationData:
        """The model, with the trajectories that it was measured on."""
        return self.trial.rollouts.bench

    def metrics(self) -> dict[str, Any]:
        """Plain JSON values. A number that is not finite, as after a divergence, is None."""
        bench, model, long = self.bench, self.bench.model, self.long_time
        evidence, behaviour = model.reducer.evidence, self.trial.behaviour
        at = {self._time(step): self.tracking.steps.index(step) for step in bench.report_steps}
        metrics = {
            "verdict": self.verdict.model_dump(),
            "dimension": model.dimension,
            "dimension_estimate": evidence
            and {
                "low": evidence.low,
                "high": evidence.high,
                "bound_only": evidence.kind == "bound",
            },
            "reconstruction": self.reconstruction,
            "tracking": {
                name: {time: float(curve[index]) for time, index in at.items()}
                for name, curve in self.tracking.curves.items()
            },
            "by_parameters": [
                {
                    "parameters": dict(zip(model.layout.parameters, row, strict=True)),
                    "place": model.control_space.place(row),
                    "tracking": _finite_or_none({t: float(curve[i]) for t, i in at.items()}),
                }
                for row, curve in self.tracking.by_parameters
            ],
            "distributions": {
                f"{d.pdf.x}, {d.pdf.y}": {"model": d.distance, "truth": d.sampling_distance}
                for d in long.distributions
            },
            "phase_msd": self._phase_msd() if bench.symmetry.shifts else None,
            "lyapunov": {name: s.model_dump() for name, s in self.spectra.items() if s.exponents},
            "equivariance": self.equivariance,
            "equations": self.equations.metrics() if self.equations else field_metrics(model),
            "symmetry_benefit": self.benefit,
            "classifier_agreement": self.classifier,
            "forecasts": {
                "count": behaviour.count,
                "duration": self.trial.rollouts.steps * model.dt,
                "diverged": behaviour.diverged,
                "out_of_range": behaviour.strayed,
                "frozen": behaviour.frozen,
            },
            "warnings": self.verdict.warnings,
        }
        return dict(_finite_or_none(metrics))

    def _time(self, steps: int) -> str:
        return f"{steps * self.bench.test.dt:.4g}"

    def _phase_msd(self) -> dict[str, dict[str, float]]:
        bench, most = self.bench, max(self.bench.test.runs.lengths) - 1
        times = bench.settings.phase_times
        lags = sorted({min(bench.steps(t), most) for t in times}) if times else bench.report_steps
        return {
            name: dict(zip(map(self._time, lags), phase_msd(series, lags).tolist(), strict=True))
            for name, series in (("model", self.long_time.forecasts), ("truth", bench.truth))
        }


def evaluate(
    trial: Trial, verdict: Verdict, tests: dict[str, Trajectories], true_spectrum: Spectrum
) -> Evaluation:
    """Go on from a trial to all the scores. `tests` hold the user's own numbers, by name."""
    bench, reference = trial.rollouts.bench, trial.patterns.bench
    # Some scores set two true samples side by side. Without the training data, halves serve,
    # as they do where that has other parameters.
    model = bench.model
    alone = reference is bench or model.layout.parameters
    samples = bench.test.halves() if alone else (reference.test, bench.test)
    measurements = (
        lambda: reconstruction(bench),
        lambda: track(bench, trial.baseline),
        lambda: long_time(trial.rollouts, samples),
        lambda: equivariance(bench),
        lambda: classifier_agreement(bench) if len(model.chart.group) > 1 else None,
        lambda: judge_equations(bench, tests),
        lambda: symmetry_benefit(bench, *samples),
        lambda: {"model": model_spectrum(bench), "truth": true_spectrum},
    )
    results: list[Any] = []
    with progress("evaluating", len(measurements)) as bar:
        for measure in measurements:
            results.append(measure())
            HEAP.trim()
            bar.update()
    return Evaluation(trial, verdict, *results)


def _finite_or_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_or_none(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
