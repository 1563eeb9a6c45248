"""A run's orbits, as one more section of its report."""

from collections.abc import Sequence
from pathlib import Path

import torch
from matplotlib.axes import Axes
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.orbits.orbit import Orbit
from symred.interfaces import SymmetryGroup
from symred.report.labels import observable_label
from symred.report.page import add_section, render
from symred.report.style import MODEL, MUTED, OTHER, Picture, canvas, house_style, plain
from symred.report.summary import number, without_empty_columns

COLUMNS, MOST_PANELS = 4, 12
SHOWN_MULTIPLIERS = 3


def orbit_rows(orbits: Sequence[Orbit], symmetry: SymmetryGroup) -> list[list[str]]:
    """A header, then a row for each orbit."""
    rows = [["", "period", "shift", "element", "residual", "largest |multipliers|", "exists in"]]
    for index, orbit in enumerate(orbits):
        moves = ", ".join(
            f"{round(v, 5) + 0.0:g}" for v in (orbit.shift if orbit.period else orbit.speed)
        )
        travels = not orbit.period and any(abs(v) > 1e-5 for v in orbit.speed)
        rows.append(
            [
                str(index),
                f"{orbit.period:.6g}" if orbit.period else "travels" if travels else "steady",
                moves if orbit.period else f"speed {moves}" * travels,
                symmetry.finite.names[orbit.element],
                number(orbit.residual),
                ", ".join(number(abs(m)) for m in orbit.multipliers[:SHOWN_MULTIPLIERS]),
                "the system" if orbit.exact else "the model only",
            ]
        )
    return without_empty_columns(rows)


def add_orbits(orbits: Sequence[Orbit], bench: EvaluationData, folder: Path) -> None:
    """Save the figures of the orbits in a run folder, and put them into its report."""
    with house_style():
        pictures = _pictures(orbits, bench) if orbits else []
    section = render("orbits.html", rows=orbit_rows(orbits, bench.symmetry), pictures=pictures)
    add_section(section, pictures, folder)


def _pictures(orbits: Sequence[Orbit], bench: EvaluationData) -> list[Picture]:
    """All orbits over the attractor, then each of the shortest in a panel of its own."""
    system, layout = bench.presentation, bench.model.layout
    cloud = bench.observables(bench.sample)
    names = list(cloud)
    pairs = [(pdf.x, pdf.y) for pdf in system.joint_pdfs()] or [
        (names[0], names[min(1, len(names) - 1)])
    ]
    paths = [
        bench.observables(bench.model.normalisation.apply(layout.tensor(orbit.path)))
        for orbit in orbits
    ]

    def draw(panel: Axes, names: Sequence[str], shown: Sequence[int], weight: float) -> None:
        panel.scatter(cloud[names[0]], cloud[names[1]], 2, MUTED, alpha=0.5, linewidths=0)
        for index in reversed(shown):
            orbit, points = (
                orbits[index],
                _closed(torch.stack([paths[index][name] for name in names])),
            )
            style = "o" if not orbit.period else "-" if orbit.exact else "--"
            colour = MODEL if orbit.exact else OTHER
            alpha = min(1, 2.5 / len(shown) ** 0.5) if orbit.period else 1
            panel.plot(*points, style, color=colour, lw=weight, ms=4, alpha=alpha)

    figure, (panels,) = canvas(4.4, 1, len(pairs))
    exact = [index for index, orbit in enumerate(orbits) if orbit.exact]
    for panel, (x, y) in zip(panels, pairs, strict=True):
        draw(panel, (x, y), exact or range(len(orbits)), 0.6)
        panel.set(xlabel=observable_label(x, layout), ylabel=observable_label(y, layout))
    caption = "Over the training data, in grey; dots are steady or travelling states. "
    caption += "One copy of each exact orbit." if exact else "All are of the model alone."
    pictures = [Picture("orbits.png", "Orbits over the attractor", caption, figure)]

    periodic = [index for index, orbit in enumerate(orbits) if orbit.period][:MOST_PANELS]
    if len(periodic) > 1:
        rows, columns = -(-len(periodic) // COLUMNS), min(COLUMNS, len(periodic))
        figure, grid = canvas(9.2 * rows / columns, rows, columns, sharex=True, sharey=True)
        for panel, index in zip(grid.flat, periodic, strict=False):
            draw(panel, pairs[0], [index], 1.2)
            panel.set_title(f"{index}: period {orbits[index].period:.4g} {plain(layout.time_unit)}")
        for panel in grid.flat[len(periodic) :]:
            panel.set_axis_off()
        figure.supxlabel(observable_label(pairs[0][0], layout), fontsize=10)
        figure.supylabel(observable_label(pairs[0][1], layout), fontsize=10)
        caption = "Solid ones are exact, and dashed ones exist in the model only."
        pictures.append(Picture("shortest-orbits.png", "The shortest orbits", caption, figure))
    return pictures


def _closed(points: Tensor) -> Tensor:
    """(observable, time), joined up unless the orbit's element changes an observable."""
    meets = (points[:, 0] - points[:, -1]).abs() <= 2 * points.diff().abs().amax(1)
    return torch.cat([points, points[:, :1]], 1) if meets.all() else points
