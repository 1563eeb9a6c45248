"""Figures of the state space: the fundamental domain, the dimension, and moves between charts."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from symred.analysis.evaluation import Evaluation
from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.long_time import transitions
from symred.numerics.pod import pod
from symred.report.labels import observable_label
from symred.report.style import MODEL, OTHER, TRUTH, Picture, canvas, plain

MOST_DRAWN_ELEMENTS = 16


def domain_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """The snapshots in two or three coordinates, before and after the finite group is removed."""
    bench = evaluation.bench
    patterns, elements, _ = bench.chart.split(bench.sample)
    aligned = bench.chart.align(bench.sample)[0]
    before, after = _portrait(bench, aligned), _portrait(bench, patterns)
    names, charted = list(before), len(bench.model.chart.group) > 1
    if len(names) < 2:
        return
    views = [("as recorded", before), ("in the fundamental domain", after)][: 1 + charted]
    pairs = list(pairwise(names))
    figure, axes = canvas(3.0 if charted and len(pairs) > 1 else 4, 1, len(views) * len(pairs))
    panels = iter(axes[0])
    for x, y in pairs:
        first = None
        for title, points in views:
            panel = next(panels)
            panel.scatter(points[x], points[y], 2, _element_colours(elements), linewidths=0)
            panel.set(xlabel=x, ylabel=y, title=title if charted else "")
            first = first or panel
            panel.set(xlim=first.get_xlim(), ylim=first.get_ylim())
    caption = "Each dot is a snapshot" + (
        ", coloured by the copy of the fundamental domain in which it lies. Factoring the "
        "group out lays those copies over each other."
        if charted
        else "."
    )
    title = "The data in the fundamental domain" if charted else "The data"
    yield Picture("domain.png", title, caption, figure)


def dimension_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """The evidence for the dimension, if the reducer estimated it."""
    model = evaluation.bench.model
    if not (evidence := model.reducer.evidence):
        return
    figure, ((spectra, errors),) = canvas(3.4, 1, 2)
    for shade, (step, values) in zip(
        np.linspace(0.95, 0, len(evidence.spectra)), sorted(evidence.spectra.items()), strict=True
    ):
        label = f"step {step}" if step in (min(evidence.spectra), max(evidence.spectra)) else None
        floored = np.maximum(values, 1e-16)
        spectra.semilogy(
            range(1, len(values) + 1), floored, ".-", color=colormaps["viridis"](shade), label=label
        )
    spectra.set(
        xlabel="index",
        ylabel="singular value / largest",
        title="Latent covariance through training",
    )
    errors.semilogy(*zip(*sorted(evidence.errors.items()), strict=True), "o-", color=TRUTH)
    errors.axvspan(
        evidence.low - 0.4, evidence.high + 0.4, color=OTHER, alpha=0.15, lw=0, label="estimate"
    )
    errors.axvline(model.dimension, color=MODEL, linestyle="--", label="model")
    errors.set(xlabel="dimension", ylabel="share of variance lost", title="Error after short fits")
    for panel in (spectra, errors):
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        if panel.get_legend_handles_labels()[0]:
            panel.legend()
    caption = (
        "A gap in the spectrum bounds the dimension from above. The estimate is the foot of a "
        "cliff in the validation error or, where there is none, the range in which it levels off."
    )
    yield Picture("dimension.png", "The dimension", caption, figure)


def transition_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    """How often the state moves from one copy of the fundamental domain to another."""
    bench = evaluation.bench
    names = bench.model.chart.group.names
    if len(names) == 1:
        return
    figure, axes = canvas(4.4, 1, 2)
    sources = (("truth", bench.truth), ("model", evaluation.long_time.forecasts))
    chances = [transitions(series, len(names)) for _, series in sources]
    moves = [table * (1 - torch.eye(len(names))) for table in chances]
    largest = float(torch.stack(moves).max()) or 1.0
    for panel, (title, series), table in zip(axes[0], sources, moves, strict=True):
        starts = series.runs.starts(1)
        stays = (series.elements[starts] == series.elements[starts + 1]).double().mean()
        panel.set_title(f"{title}: stays in its chart on {stays:.1%} of steps")
        if len(names) <= MOST_DRAWN_ELEMENTS:
            _draw_moves(panel, table / largest, names)
        else:
            panel.imshow(table, "Greys", vmin=0, vmax=largest)
            panel.set(xlabel="to element", ylabel="from element")
    caption = (
        f"Heavier marks are likelier moves; the heaviest has a chance of {largest:.1%} a step."
    )
    yield Picture("transitions.png", "Moves between charts", caption, figure)


def _draw_moves(panel: Axes, weights: Tensor, names: list[str]) -> None:
    """The elements on a circle, with an arrow for each move whose weight (0 to 1) is not zero."""
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(names)) / len(names)
    places = [(float(np.cos(angle)), float(np.sin(angle))) for angle in angles]
    for source, target in weights.nonzero().tolist():
        weight = float(weights[source, target]) ** 0.5
        arrow = FancyArrowPatch(
            places[source],
            places[target],
            connectionstyle="arc3,rad=0.1",
            arrowstyle="-|>",
            mutation_scale=10,
            shrinkA=17,
            shrinkB=17,
            color=TRUTH,
            linewidth=0.3 + 2 * weight,
            alpha=0.1 + 0.9 * weight,
        )
        panel.add_patch(arrow)
    panel.scatter(
        np.cos(angles),
        np.sin(angles),
        s=950,
        c=_element_colours(torch.arange(len(names))),
        alpha=0.45,
        lw=0,
    )
    for place, name in zip(places, names, strict=True):
        panel.text(*place, plain(name), ha="center", va="center", fontsize=8)
    panel.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    panel.set_axis_off()


def _portrait(bench: EvaluationData, states: Tensor) -> dict[str, Tensor]:
    """Up to three coordinates of the states, by their labels."""
    if names := bench.presentation.portrait():
        observables = bench.observables(states)
        return {observable_label(name, bench.test.layout): observables[name] for name in names}
    coordinates = bench.parts.basis.project(states)
    if bench.parts.basis.modes is None:
        sample = bench.parts.basis.project(bench.sample[:: 1 + len(bench.sample) // 512])
        mean = sample.mean(0)
        coordinates = (coordinates - mean) @ pod([sample - mean], 3)[1].T.to(sample)
    return {f"amplitude of mode {i}": column for i, column in enumerate(coordinates.T[:3], 1)}


def _element_colours(elements: Tensor) -> np.ndarray:
    return np.asarray(colormaps["tab10"](elements.numpy() % 10))
