"""Figures of how forecasts fare: tracking, long-time distributions, and the phase's diffusion."""

from collections.abc import Iterator

import numpy as np
from matplotlib.colors import LogNorm

from symred.analysis.evaluation import Evaluation
from symred.analysis.long_time import phase_msd
from symred.report.labels import observable_label, time_label
from symred.report.style import MODEL, MUTED, OTHER, SEQUENTIAL, TRUTH, Picture, canvas, plain
from symred.report.summary import number

SERIES_STEPS = 2000
MOST_PANELS = 3
CURVES = {
    "aligned": ("model", MODEL, "-"),
    "unaligned": ("model, unaligned", MODEL, ":"),
    "quiescent": ("quiescent starts", OTHER, "-"),
    "bursting": ("bursting starts", "#edae49", "-"),
    "persistence": ("persistence", MUTED, "--"),
    "baseline": ("baseline", TRUTH, "--"),
}


def tracking_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """The tracking error e(t) beside the baselines, on a linear and a logarithmic scale."""
    tracking, bench = evaluation.tracking, evaluation.bench
    times = np.array(tracking.steps) * bench.test.dt
    figure, ((linear, logarithmic),) = canvas(3.5, 1, 2)
    for name, curve in tracking.curves.items():
        if name != "unaligned" or bench.symmetry.shifts:
            label, colour, style = CURVES[name]
            linear.plot(times, curve, style, color=colour, label=label)
            logarithmic.plot(times[1:], curve[1:].clamp(1e-9, 1e3), style, color=colour)
    lead_time = time_label(bench.test.layout, "time since the start")
    linear.set(xlabel=lead_time, ylabel="tracking error e(t)", ylim=(0, 1.3))
    logarithmic.set(xlabel=lead_time, yscale="log")
    figure.legend(loc="outside right center")
    caption = (
        "The mean distance from forecast to truth, over that between two random snapshots: at 1, "
        "nothing is left of the start. The baseline is a simple model of the same size: by "
        "default, a quadratic law for POD modes that knows nothing of the symmetry."
    )
    yield Picture("tracking.png", "Tracking error", caption, figure)


def parameter_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """The tracking error against each parameter, beside the values that were trained at."""
    tracking, bench = evaluation.tracking, evaluation.bench
    space = bench.model.control_space
    if not (tracking.by_parameters and space.varying_parameters):
        return
    rows, curves = (np.array(part) for part in zip(*tracking.by_parameters, strict=True))
    columns = space.varying[: min(space.varying_parameters, MOST_PANELS)]
    figure, (panels,) = canvas(3.2, 1, len(columns))
    for panel, column in zip(panels, columns, strict=True):
        trained = np.unique(np.array(space.trained)[:, column])
        panel.axvspan(trained[0], trained[-1], color=MUTED, alpha=0.12, lw=0, label="trained range")
        places = panel.get_xaxis_transform()
        panel.plot(
            trained,
            0 * trained,
            "^",
            color=TRUTH,
            transform=places,
            clip_on=False,
            label="trained values",
        )
        for step, colour in zip(bench.report_steps, (MODEL, OTHER, MUTED), strict=False):
            errors = curves[:, tracking.steps.index(step)].clip(1e-9, 1e3)
            panel.plot(
                rows[:, column], errors, "o", color=colour, label=f"e({step * bench.test.dt:.4g})"
            )
        panel.set(xlabel=plain(space.names[column]), yscale="log")
    panels[0].set_ylabel("tracking error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    caption = (
        "Each error is measured against the spread of the data at its own value. Inside the shaded "
        "range the model interpolates, and outside it the model extrapolates."
    )
    yield Picture("parameters.png", "Tracking error by parameter", caption, figure)


def distribution_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """Joint histograms of pairs of observables, in the data and in long forecasts."""
    if not (distributions := evaluation.long_time.distributions):
        return
    figure, axes = canvas(3.0 if len(distributions) > 1 else 4, 1, 2 * len(distributions))
    layout = evaluation.bench.test.layout
    norm = LogNorm(1e-5, max(float(d.truth.max()) for d in distributions))
    for pair, found in zip(axes.reshape(-1, 2), distributions, strict=True):
        titles = ("truth", f"model (distance {number(found.distance)})")
        for panel, shares, title in zip(pair, (found.truth, found.model), titles, strict=True):
            extent = (*found.limits[0], *found.limits[1])
            image = panel.imshow(
                shares.T, SEQUENTIAL, norm, origin="lower", aspect="auto", extent=extent
            )
            x, y = (observable_label(name, layout) for name in (found.pdf.x, found.pdf.y))
            panel.set(xlabel=x, ylabel=y, title=title)
    figure.colorbar(image, ax=axes, label="share of snapshots", pad=0.01)
    caption = "Over all the long forecasts. The distance is the total variation, from 0 to 1."
    yield Picture("distributions.png", "Joint distributions", caption, figure)


def series_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """One observable through a long forecast, over its true course."""
    bench, forecasts = evaluation.bench, evaluation.long_time.forecasts
    bursts = bench.presentation.bursts()
    name = bursts.observable if bursts else next(iter(bench.truth.observables))
    figure, ((panel,),) = canvas(2.4, 1, 1)
    for series, colour, label in ((bench.truth, TRUTH, "truth"), (forecasts, MODEL, "model")):
        values = series.observables[name][: min(series.runs.lengths[0], SERIES_STEPS)]
        panel.plot(np.arange(len(values)) * bench.test.dt, values, color=colour, lw=1, label=label)
        if series is bench.truth:
            low, high = panel.get_ylim()
    # A forecast that diverges must not flatten the truth.
    panel.set_ylim(np.clip(panel.get_ylim(), low - (high - low), high + (high - low)))
    layout = bench.test.layout
    panel.set(xlabel=time_label(layout), ylabel=observable_label(name, layout))
    figure.legend(loc="outside right center")
    caption = "The first trajectory. Under chaos the two must part, but should stay alike."
    yield Picture("series.png", "A long forecast", caption, figure)


def phase_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """How far the phases of the continuous symmetries wander, in the data and in forecasts."""
    bench = evaluation.bench
    if not bench.symmetry.shifts:
        return
    longest = max(1, max(bench.test.runs.lengths) // 3)
    lags = sorted({round(lag) for lag in np.geomspace(1, longest, 30)})
    figure, ((panel,),) = canvas(3.2, 1, 1)
    sources = (
        (bench.truth, "-", TRUTH, "truth"),
        (evaluation.long_time.forecasts, "--", MODEL, "model"),
    )
    for series, style, colour, label in sources:
        msd = phase_msd(series, lags).clamp(min=1e-16)
        panel.loglog(np.array(lags) * bench.test.dt, msd, style, color=colour, label=label)
    lag_label = time_label(bench.test.layout, "time lag")
    panel.set(xlabel=lag_label, ylabel="mean squared change of phase (rad²)")
    panel.legend()
    caption = "The phase's mean squared displacement: slope 2 is steady drift, 1 a random walk."
    yield Picture("phase.png", "Phase diffusion", caption, figure)
