"""All the measurements of a run, and their numbers as `metrics.json` holds them."""

import math
from dataclasses import dataclass
from typing import Any

from symred.config.resolve import Setup
from symred.data.trajectories import Trajectories
from symred.evaluation.bench import Bench
from symred.evaluation.benefit import symmetry_benefit
from symred.evaluation.chaos import model_spectrum
from symred.evaluation.equations import EquationFindings, judge_equations
from symred.evaluation.equivariance import equivariance
from symred.evaluation.long_time import LongTime, long_time, phase_msd
from symred.evaluation.snapshots import classifier_agreement, reconstruction
from symred.evaluation.tracking import Tracking, track
from symred.job import progress
from symred.model import Model
from symred.numerics.lyapunov import Spectrum

POOR_RECONSTRUCTION = 0.1


@dataclass(frozen=True)
class Evaluation:
    bench: Bench
    training_snapshots: int
    reconstruction: dict[str, float]
    tracking: Tracking
    long_time: LongTime
    equivariance: dict[str, dict[str, float]]
    classifier: dict[str, float] | None
    equations: EquationFindings | None
    benefit: dict[str, Any] | None
    spectra: dict[str, Spectrum]

    def metrics(self) -> dict[str, Any]:
        """Plain JSON values. A number that is not finite, as after a divergence, is None."""
        bench, model, long = self.bench, self.bench.model, self.long_time
        evidence = model.reducer.evidence
        at = {self._time(step): self.tracking.steps.index(step) for step in bench.report_steps}
        metrics = {
            "components": {key: choice.name for key, choice in bench.setup.config.choices.items()},
            "snapshots": {"train": self.training_snapshots, "test": len(bench.test)},
            "dimension": model.dimension,
            "dimension_estimate": evidence
            and {
                "low": evidence.low,
                "high": evidence.high,
                "bound_only": len(evidence.errors) == 1,
            },
            "reconstruction": self.reconstruction,
            "tracking": {
                name: {time: float(curve[index]) for time, index in at.items()}
                for name, curve in self.tracking.curves.items()
            },
            "distributions": {
                f"{d.pdf.x}, {d.pdf.y}": {"model": d.distance, "truth": d.sampling_distance}
                for d in long.distributions
            },
            "phase_msd": self._phase_msd() if bench.setup.symmetry.shifts else None,
            "lyapunov": {name: s.model_dump() for name, s in self.spectra.items() if s.exponents},
            "equivariance": self.equivariance,
            "equations": self.equations and self.equations.metrics(),
            "symmetry_benefit": self.benefit,
            "classifier_agreement": self.classifier,
            "forecasts": {
                "count": len(long.forecasts.runs.lengths),
                "duration": (long.forecasts.runs.lengths[0] - 1) * model.dt,
                "diverged": long.diverged,
                "frozen": long.frozen,
            },
            "warnings": self._warnings(),
        }
        return dict(_finite_or_none(metrics))

    def _time(self, steps: int) -> str:
        return f"{steps * self.bench.test.dt:.4g}"

    def _phase_msd(self) -> dict[str, dict[str, float]]:
        bench, most = self.bench, max(self.bench.test.runs.lengths) - 1
        times = bench.setup.config.evaluation.phase_times
        lags = sorted({min(bench.steps(t), most) for t in times}) if times else bench.report_steps
        return {
            name: dict(zip(map(self._time, lags), phase_msd(series, lags).tolist(), strict=True))
            for name, series in (("model", self.long_time.forecasts), ("truth", bench.truth))
        }

    def _warnings(self) -> list[str]:
        long, curves, step = self.long_time, self.tracking.curves, self.bench.report_steps[0]
        count, early = len(long.forecasts.runs.lengths), self.tracking.steps.index(step)
        faults = {
            f"{long.diverged} of {count} long forecasts diverged.": long.diverged,
            f"{long.frozen} of {count} long forecasts froze.": long.frozen,
            f"At t = {self._time(step)} it tracks no better than persistence.": not (
                min(curves["aligned"][early], curves["unaligned"][early])
                < curves["persistence"][early]
            ),
            f"Reconstruction loses over {POOR_RECONSTRUCTION:.0%} of the variance.": not (
                self.reconstruction["relative"] <= POOR_RECONSTRUCTION
            ),
        }
        return [text for text, found in faults.items() if found]


def evaluate(
    model: Model,
    baseline: Model | None,
    setup: Setup,
    train: Trajectories,
    tests: dict[str, Trajectories],
    true_spectrum: Spectrum,
) -> Evaluation:
    bench = Bench(model, setup, tests["test"])
    measurements = (
        lambda: reconstruction(bench),
        lambda: track(bench, baseline),
        lambda: long_time(bench, train),
        lambda: equivariance(bench),
        lambda: classifier_agreement(bench) if len(model.chart.group) > 1 else None,
        lambda: judge_equations(bench, tests),
        lambda: symmetry_benefit(bench, train),
        lambda: {"model": model_spectrum(bench), "truth": true_spectrum},
    )
    results: list[Any] = []
    with progress("evaluating", len(measurements)) as bar:
        for measure in measurements:
            results.append(measure())
            bar.update()
    return Evaluation(bench, len(train), *results)


def _finite_or_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_or_none(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
