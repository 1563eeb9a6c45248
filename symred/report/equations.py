"""Figures of a model's equations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from symred.analysis.evaluation import Evaluation
from symred.analysis.readable import Readable
from symred.numerics.equations import Equations
from symred.report.style import DIVERGING, MODEL, MUTED, TRUTH, Picture, canvas, plain

MOST_LABELS = 30
ATTRACTOR_STEPS = 2000


def equation_pictures(evaluation: Evaluation) -> Iterator[Picture]:
    if not (findings := evaluation.equations):
        return
    equations = findings.equations
    if equations.trusted:
        blocks = {
            "In the model's coordinates": findings.latent,
            "In the true coordinates": findings.true,
        }
        caption = f"They miss {equations.residual:.1e} of the derivatives' mean square."
        if equations.doubts is not None:
            caption = (
                " ".join([caption, *equations.doubts])
                if equations.doubts
                else f"{caption} They are identified."
            )
        if findings.true:
            caption += " The true coordinates are used only here, through a fitted affine map."
        yield Picture("equations.png", "Equations", caption, _typeset(blocks))

    figure, ((matrix, attractor, path),) = canvas(3.6, 1, 3, width_ratios=[1, 1.3, 1.3])
    _coefficients(matrix, equations, findings.latent)
    _attractor(attractor, evaluation, equations)
    if equations.path:
        terms, errors = zip(*equations.path, strict=True)
        path.semilogy(terms, np.maximum(errors, 1e-9), "o", color=TRUTH)
        path.axvline(equations.terms, color=MODEL, linestyle="--")
        path.set(xlabel="terms", ylabel="error of short forecasts", title="Error against sparsity")
        path.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        path.set_axis_off()
    caption = (
        "" if equations.trusted else "No sparse model fits: these are the best equations found."
    )
    yield Picture("sparsity.png", "Coefficients, latent attractor and sparsity", caption, figure)


def _typeset(blocks: dict[str, Readable | None]) -> Figure:
    import sympy

    lines: list[tuple[str, dict[str, Any]]] = []
    for title, block in blocks.items():
        if block:
            lines.append((title, {"color": MUTED, "fontsize": 10}))
            for (left, right), side in zip(block.latex(), block.right, strict=True):
                size = min(14, 70 / len(sympy.Add.make_args(side)))
                lines.append((f"${left} = {right}$", {"fontsize": size}))
    figure, ((panel,),) = canvas(0.2 + 0.36 * len(lines), 1, 1)
    for row, (text, style) in enumerate(lines):
        panel.text(0.02, row + 0.5, text, va="center", in_layout=False, **style)
    panel.set_ylim(len(lines), 0)
    panel.set_axis_off()
    return figure


def _coefficients(panel: Axes, equations: Equations, latent: Readable) -> None:

    values = equations.coefficients.numpy()
    limit = float(abs(values).max(initial=0)) or 1.0
    if values.size:
        panel.imshow(
            values,
            DIVERGING,
            SymLogNorm(limit / 100, vmin=-2 * limit, vmax=2 * limit),
            aspect="auto",
        )
    panel.set(title="Coefficients", xlabel="equation", ylabel="term")
    if values.shape[1] <= MOST_LABELS // 3 and len(values) <= MOST_LABELS:
        terms = equations.term_names
        panel.set_xticks(range(values.shape[1]), list(map(plain, latent.sides())))
        panel.set_yticks(range(len(terms)), list(map(plain, terms)))
        for row, column in zip(*values.nonzero(), strict=True) if values.shape[1] <= 4 else ():
            dark = abs(values[row, column]) > limit / 10
            panel.text(
                column,
                row,
                f"{values[row, column]:.3g}",
                ha="center",
                va="center",
                fontsize=8,
                color="white" if dark else "black",
            )


def _attractor(panel: Axes, evaluation: Evaluation, equations: Equations) -> None:
    bench = evaluation.bench
    steps = min(ATTRACTOR_STEPS, bench.test.runs.lengths[0] - 1)
    forecast = evaluation.trial.rollouts.path[0, : steps + 1]
    codes = bench.code_at(bench.test.sample_indices(len(bench.sample))), forecast
    truth, path = (equations.variables_of(code.flat()[0]).numpy() for code in codes)
    if truth.shape[1] == 1:
        truth, path = (np.c_[z, np.zeros(len(z))] for z in (truth, path))
    path[1:][np.diff(forecast.element) != 0] = np.nan  # No line across a change of chart.
    names = [*equations.variables, ""]
    panel.scatter(truth[:, 0], truth[:, 1], 2, MUTED, linewidths=0, label="held-out data")
    panel.set(
        xlim=panel.get_xlim(), ylim=panel.get_ylim(), xlabel=plain(names[0]), ylabel=plain(names[1])
    )
    panel.plot(path[:, 0], path[:, 1], color=MODEL, lw=0.9, label="forecast")
    panel.set_title("Latent attractor")
    panel.legend(fontsize=8)
