"""The bifurcation diagram and its tables, alone or as one more section of a run's report."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from symred.analysis.branches.diagram import Branch, Diagram
from symred.report.labels import observable_label
from symred.report.page import add_section, render
from symred.report.style import MODEL, OTHER, TRUTH, Picture, canvas, house_style, plain
from symred.report.summary import without_empty_columns

MOST_PANELS = 3
LEAST_HEIGHT = 1e-4
"""Of a panel, in typical sizes. One that fits a constant branch would magnify its rounding."""
COLOURS = {"equilibrium": TRUTH, "travelling wave": OTHER, "periodic orbit": MODEL}
MARKERS = {
    "fold": "o",
    "pitchfork": "s",
    "transcritical": "X",
    "hopf": "D",
    "period-doubling": "^",
    "torus": "*",
}
STYLES: dict[bool, dict[str, Any]] = {
    True: {"linestyle": "-", "linewidth": 2.0},
    False: {"linestyle": "--", "linewidth": 0.9},
}
"""Of stable and of unstable solutions."""
MARKED: dict[str, Any] = {
    "linestyle": "",
    "color": "#edae49",
    "markeredgecolor": TRUTH,
    "zorder": 3,
}


def bifurcation_rows(diagram: Diagram) -> list[list[str]]:
    """A header, then a row for each bifurcation."""
    rows = [["bifurcation", diagram.along, "on branch", "period"]]
    for found in diagram.bifurcations:
        where = f"{found.branch}: {diagram[found.branch].kind}"
        period = f"{found.period:.5g}" if found.period else ""
        rows.append([found.kind, _value(found.value, diagram), where, period])
    return without_empty_columns(rows)


def branch_rows(diagram: Diagram) -> list[list[str]]:
    """A header, then a row for each branch."""
    rows = [["branch", diagram.along, "stable", "period", "ends"]]
    for number, branch in enumerate(diagram):
        stable = [branch.values[rows] for stable, rows in _stretches(branch) if stable]
        element = f" up to {branch.element}" * (branch.element != "e")
        periods = f"{branch.periods.min():.4g} to {branch.periods.max():.4g}"
        rows.append(
            [
                f"{number}: {branch.kind}{element}",
                _range(branch.values, diagram),
                "\n".join(_range(values, diagram) for values in stable) or "nowhere",
                periods if branch.periods.any() else "",
                "\n".join(dict.fromkeys(branch.ends)),
            ]
        )
    return without_empty_columns(rows)


def diagram_picture(diagram: Diagram) -> Picture:
    """The branches in the first few observables, with every symmetric copy."""
    names = list(diagram[0].ranges)[:MOST_PANELS] if diagram else [""]
    with house_style():
        figure, panels = canvas(1.6 + 2.6 * len(names), len(names), 1, sharex=True)
        for panel, name in zip(panels[:, 0], names, strict=True):
            for branch in diagram:
                _draw(panel, branch, name)
            for found in diagram.bifurcations:
                heights = diagram[found.branch].ranges[name][found.index].ravel()
                panel.plot(0 * heights + found.value, heights, marker=MARKERS[found.kind], **MARKED)
            (low, high), least = panel.get_ylim(), LEAST_HEIGHT * diagram.sizes.get(name, 0)
            if high - low < least:
                panel.set_ylim(low - least / 2, high + least / 2)
            panel.set(ylabel=observable_label(name, diagram.layout), xlim=diagram.between)
        panels[-1, 0].set_xlabel(plain(diagram.along))
        kinds = {branch.kind for branch in diagram} | {found.kind for found in diagram.bifurcations}
        legend = [Line2D([], [], color=c, label=k) for k, c in COLOURS.items() if k in kinds]
        legend += [
            Line2D([], [], marker=m, label=k, **MARKED) for k, m in MARKERS.items() if k in kinds
        ]
        figure.legend(handles=legend, loc="outside upper center", ncols=6)
    caption = (
        "Stable solutions are solid, and unstable ones dashed. A periodic orbit is drawn by the "
        "least and the greatest value along it."
    )
    return Picture("branches.png", "Bifurcation diagram", caption, figure)


def branches_html(diagram: Diagram, picture: Picture, template: str = "branches.html") -> str:
    """The diagram with its tables: as a section, or by another template as a whole page."""
    tables = {"bifurcations": bifurcation_rows(diagram), "branches": branch_rows(diagram)}
    return render(template, diagram=diagram, pictures=[picture], **tables)


def add_branches(diagram: Diagram, folder: Path) -> None:
    """Save the diagram in a run folder, and put it into its report."""
    picture = diagram_picture(diagram)
    add_section(branches_html(diagram, picture), [picture], folder)


def _draw(panel: Axes, branch: Branch, name: str) -> None:
    curves = branch.ranges[name].reshape(len(branch.values), -1)
    # Dashes of copies that coincide would fill each other's gaps.
    _, distinct = np.unique((curves / (np.ptp(curves) or 1)).round(4), return_index=True, axis=1)
    for stable, rows in _stretches(branch):
        shown = curves[rows][:, distinct]
        panel.plot(branch.values[rows], shown, color=COLOURS[branch.kind], **STYLES[stable])


def _stretches(branch: Branch) -> list[tuple[bool, slice]]:
    """The runs of stable and of unstable solutions, which share the points between them."""
    stretches, first = [], 0
    for stable, steps in groupby(branch.stable[1:] & branch.stable[:-1]):
        last = first + len(list(steps))
        stretches.append((bool(stable), slice(first, last + 1)))
        first = last
    return stretches


def _value(value: float, diagram: Diagram) -> str:
    """To a hundred thousandth of the range, so that zero reads as zero."""
    digits = 5 - int(np.floor(np.log10(np.ptp(diagram.between))))
    return f"{round(value, digits) + 0.0:.7g}"


def _range(values: np.ndarray, diagram: Diagram) -> str:
    return f"{_value(values.min(), diagram)} to {_value(values.max(), diagram)}"
