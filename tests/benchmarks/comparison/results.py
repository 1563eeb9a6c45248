"""The figure and the table of the comparison, from the rows of its models."""

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .systems import SYSTEMS

PEERS = {
    "pysindy": ("#0072B2", "o"),
    "opinf": ("#009E73", "s"),
    "PyDMD": ("#E69F00", "^"),
    "reservoirpy": ("#CC79A7", "D"),
    "neuraloperator": ("#56B4E9", "v"),
}
OWN = ("black", "*")
UNJUDGED = "symred without its verdict"
TUNED = {UNJUDGED: ("black", "."), **PEERS}
AS_ACCURATE = 1.25
"""Errors within this factor count as equal. Else a peer's slow model that is hardly better than its
fast one would flatter symred, and the error of the data's own solver would decide between laws."""


def draw(rows):
    """A panel for each system. A line joins a library's models, from the fastest to the best."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True)
    for panel, (system, (title, _)) in zip(panels.flat, SYSTEMS.items(), strict=True):
        panel.set(title=title, xscale="log", yscale="log")
        panel.grid(color="0.9")
        panel.margins(0.12)
        for library, (color, marker) in TUNED.items():
            points = sorted((row["seconds"], row["error"]) for row in _of(rows, system, library))
            panel.plot(*zip(*points, strict=True), color=color, marker=marker, linewidth=1)
        for row in _of(rows, system, "symred"):
            point = row["seconds"], row["error"]
            panel.plot(*point, color=OWN[0], marker=OWN[1], markersize=11)
            name = row["method"].removeprefix("pod + ")
            panel.annotate(name, point, (0, 7), textcoords="offset points", ha="center", size=9)
    figure.supxlabel("Processor time of one fit (s)")
    figure.supylabel("Forecast error")
    styles = {"symred": OWN, **TUNED}
    keys = [
        Line2D([], [], color=c, marker=m, linestyle="", markersize=8) for c, m in styles.values()
    ]
    figure.legend(keys, styles, loc="outside upper center", ncols=len(keys), frameon=False)
    return figure


def tabulate(rows):
    """Every route of symred, and each other library's best model on the validation data."""
    lines = ["| System | Library | Method | Dimension | Time (s) | Error |", "|---" * 6 + "|"]
    for system, (title, _) in SYSTEMS.items():
        best = [row for library in TUNED if (row := _best(rows, system, library))]
        ranked = sorted(_of(rows, system, "symred") + best, key=lambda row: row["error"])
        for place, row in enumerate(ranked):
            library = row["library"].replace("symred", "**symred**")
            method = row["method"] + " †" * (row["library"] == "symred" and bool(row["remark"]))
            numbers = f"{row['dimension']:,}", _rounded(row["seconds"]), _rounded(row["error"])
            lines.append(f"| {' | '.join(['' if place else title, library, method, *numbers])} |")
    return "\n".join(lines) + "\n"


def tabulate_ratios(rows):
    """The time that symred takes to reach each peer's least error, over the time that it takes."""
    lines = [f"| System | {' | '.join(PEERS)} |", "|---" * (1 + len(PEERS)) + "|"]
    for system, (title, _) in SYSTEMS.items():
        own = _of(rows, system, "symred") + _of(rows, system, UNJUDGED)
        cells = [_ratio(own, _of(rows, system, library)) for library in PEERS]
        lines.append(f"| {' | '.join([title, *cells])} |")
    return "\n".join(lines) + "\n"


def _ratio(own, theirs):
    if not theirs:
        return ""
    enough = AS_ACCURATE * min(row["error"] for row in theirs)
    ours, other = ([r["seconds"] for r in rows if r["error"] <= enough] for rows in (own, theirs))
    return _rounded(min(ours) / min(other)) if ours else "Not reached"


def _best(rows, system, library):
    return min(_of(rows, system, library), key=lambda row: row["validation"], default=None)


def _of(rows, system, library):
    return [row for row in rows if (row["system"], row["library"]) == (system, library)]


def _rounded(value):
    """To two digits."""
    if value < 1e-3:
        return f"{value:.1e}".replace("e-0", "e-")
    return f"{value:#.2g}" if value < 9.95 else f"{float(f'{value:.2g}'):.0f}"
