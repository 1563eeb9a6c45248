"""How well a model does on some trajectories: as numbers, as figures and as a page."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from symred.analysis.chaos import UNKNOWN
from symred.analysis.evaluation import Evaluation, evaluate
from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.verdict import Verdict, judge, trial_alone
from symred.atomic import write_text
from symred.data.trajectories import Trajectories
from symred.errors import UserError, unknown
from symred.interfaces import Presentation
from symred.job import available_threads, torch_defaults
from symred.library.summary import FitSummary
from symred.model import ReducedModel
from symred.model.charting import chart_data
from symred.report.summary import summary_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from symred.report.style import Picture


class Scores(Mapping[str, Any]):
    """A mapping with the keys of `metrics.json`, which can also draw and report itself.

    Printing it gives the verdict and a table of the scores, and a notebook shows it likewise.

    Example:
        >>> import numpy as np, symred
        >>> angles = 0.1 * np.arange(300)
        >>> circle = np.stack([np.cos(angles), np.sin(angles)], 1)
        >>> scores = symred.fit(circle[:200], dt=0.1, dynamics="linear").score(circle[200:])
        >>> max(scores["tracking"]["aligned"].values()) < 1e-3
        True
    """

    def __init__(
        self,
        evaluation: Evaluation,
        summary: FitSummary,
        notes: Sequence[str],
        seconds: Mapping[str, float],
    ) -> None:
        self._evaluation, metrics = evaluation, evaluation.metrics()
        self._metrics = metrics | {
            "snapshots": {"train": summary.snapshots, "test": len(evaluation.bench.test)},
            "components": summary.components,
            "notes": list(notes),
            "noise": summary.noise,
            "seconds": dict(seconds),
        }

    @property
    def verdict(self) -> Verdict:
        """The verdict that these scores lead to."""
        return self._evaluation.verdict

    def plot(self, name: str = "tracking") -> "Figure":
        """One figure of the report, to show, change or save.

        Args:
            name: One of "tracking", "fields", "series", "distributions", "domain", "dimension",
                "parameters", "phase", "transitions", "equations" and "sparsity", as far as the
                model has it.
        """
        from symred.report.page import SECTIONS, pictures_of

        if name not in SECTIONS:
            raise unknown("figure", name, SECTIONS)
        for picture in pictures_of(self._evaluation, [name]):
            if picture.name == name and picture.figure:
                # A notebook draws a figure by itself only once pyplot is in use.
                vars(picture.figure)["_repr_png_"] = lambda own=picture: replace(own).content
                return picture.figure
        known = dict.fromkeys(picture.name for picture in self.pictures)
        raise UserError(f"This model has no figure '{name}'. It has: {', '.join(known)}.")

    def report(self, path: str | Path) -> Path:
        """Write one self-contained HTML page with the verdict, the scores and every figure.

        An earlier report at `path` is replaced. Any other file is kept, and raises `UserError`.
        """
        from symred.report.page import is_report

        if (path := Path(path)).exists() and not is_report(path):
            raise UserError(f"{path} exists and is no report, so it stays. Name another file.")
        write_text(path, self.page())
        return path

    def page(self, config: str = "") -> str:
        """The report as HTML. It ends with the text of the `config`, if one is given."""
        from symred.report.page import render

        title = self._evaluation.bench.presentation.title() or self["components"].get("system")
        return render("run.html", **self._shown, title=title, pictures=self.pictures, config=config)

    @cached_property
    def pictures(self) -> list[Picture]:
        """Every figure of the report, with its title and caption."""
        from symred.report.page import SECTIONS, pictures_of

        return pictures_of(self._evaluation, SECTIONS)

    def __getitem__(self, key: str) -> Any:
        return self._metrics[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __repr__(self) -> str:
        rows = list(summary_rows(self))
        width = 2 + max(len(label) for label, _ in rows)
        table = (
            label.ljust(width) + text.replace("\n", "\n" + " " * width) for label, text in rows
        )
        return "\n".join([self.verdict.headline, *self.verdict.summary, "", *table])

    def _repr_html_(self) -> str:
        from symred.report.page import pictures_of, render

        pictures = pictures_of(self._evaluation, ["tracking"])
        return render("scores.html", **self._shown, pictures=pictures)

    @property
    def _shown(self) -> dict[str, Any]:
        return {"metrics": self._metrics, "rows": summary_rows(self), "verdict": self.verdict}


@torch_defaults()
@available_threads()
def score_model(
    model: ReducedModel,
    data: Trajectories,
    summary: FitSummary = FitSummary(),  # noqa: B008 - it is immutable
    presentation: Presentation = Presentation(),  # noqa: B008
    confirmed: bool = False,
    notes: Sequence[str] = (),
) -> Scores:
    """Score a model on trajectories in memory. This is `Model.score` for ready objects.

    Args:
        model: The model.
        data: Trajectories in the user's own numbers, with the model's layout and time step.
        summary: The evaluation settings and the baseline, as `Model.summary` holds them.
        presentation: The observables to compare.
        confirmed: Whether the symmetry has been confirmed.
        notes: Sentences on how the data was read, for the report.
    """
    started, baseline = time.perf_counter(), summary.baseline
    test = EvaluationData(model, presentation, data, summary.evaluation)
    single = replace(model.normalisation.of(data, torch.float32), derivatives=None)
    trial = trial_alone(test, baseline, chart_data(model.chart, model.basis, single).time_scale)
    evaluation = evaluate(trial, judge([trial], confirmed, held_out=True), {"test": data}, UNKNOWN)
    return Scores(evaluation, summary, notes, {"evaluation": time.perf_counter() - started})
