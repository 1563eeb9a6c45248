"""A study's page: medians and spread over seeds, and a figure for each varied setting."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symred.app.studies.results import MEASURES
from symred.atomic import write_text
from symred.report.page import render
from symred.report.style import Picture, canvas, house_style, plain
from symred.report.summary import number

PLOTTED = ("relative_mse", "error_early", "distribution_distance")
ALSO_PLOTTED = ("dimension", "exit_agreement", "forecast_seconds")
MOST_LEGEND_ENTRIES = 15


def settings_of(table: pd.DataFrame) -> list[str]:
    """The columns that tell one arm of the study from another."""
    labels = list(table.columns[: table.columns.get_loc("seed")])
    return [key for key in labels if table[key].nunique(dropna=False) > 1] or labels[:1]


def medians(table: pd.DataFrame, measures: tuple[str, ...]) -> list[list[str]]:
    """A header, then each arm with the median and the range of each measure that it has."""
    keys, done = settings_of(table), table[table["status"] == "ok"]
    shown = [measure for measure in measures if done[measure].notna().any()]
    rows = [[*keys, "runs", *(MEASURES[measure] for measure in shown)]]
    for arm, runs in done.groupby(keys, sort=False, dropna=False):
        rows.append([*map(str, arm), str(len(runs)), *(_spread(runs[m]) for m in shown)])
    return rows


def write_report(table: pd.DataFrame, name: str, folder: Path) -> None:
    """The study's page, from its table of runs."""
    done, keys = table[table["status"] == "ok"], settings_of(table)
    with house_style():
        pictures = list(_pictures(done, keys)) if len(done) else []
    runs = [
        (", ".join(f"{key} {row[key]}" for key in [*keys, "seed"]), row["status"], row["folder"])
        for _, row in table.iterrows()
    ]
    page = render(
        "study.html", name=name, rows=medians(table, tuple(MEASURES)), pictures=pictures, runs=runs
    )
    write_text(folder / "report.html", page)


def _spread(values: pd.Series) -> str:
    # A missing value is a forecast that was lost, so it ranks as the worst.
    low, middle, high = np.sort(values.fillna(np.inf))[[0, len(values) // 2, -1]]
    middle = values.median() if values.notna().all() else middle
    low, middle, high = (number(v if np.isfinite(v) else None) for v in (low, middle, high))
    return middle if low == high else f"{middle}\n({low} to {high})"


def _pictures(done: pd.DataFrame, keys: list[str]) -> Iterator[Picture]:
    # A measure earns a panel where the arms differ in it.
    arms = done.groupby(keys, sort=False, dropna=False)
    optional = [m for m in ALSO_PLOTTED if arms[m].median().nunique() > 1]
    measures = [*PLOTTED, *(m for m in optional if f"reducer.{m}" not in keys)]
    for key in keys:
        yield _by_setting(done, key, [other for other in keys if other != key], measures)

    figure, ((panel,),) = canvas(3.6, 1, 1)
    # Too many arms for a legend are coloured by their first setting alone.
    arms = arms if len(arms) <= MOST_LEGEND_ENTRIES else done.groupby(keys[:1], sort=False)
    for index, (arm, runs) in enumerate(arms):
        panel.plot(runs["fit_seconds"], runs["error_early"], ls="", **_style(index, arm))
    panel.set(xlabel=MEASURES["fit_seconds"], ylabel=MEASURES["error_early"])
    panel.set_yscale("log" if (done["error_early"] > 0).any() else "linear")
    if len(arms) <= MOST_LEGEND_ENTRIES:
        figure.legend(loc="outside right center")
    caption = "One point a run. A shared stage counts in full for each run that uses it."
    yield Picture("cost.png", "Cost against accuracy", caption, figure)


def _by_setting(done: pd.DataFrame, key: str, others: list[str], measures: list[str]) -> Picture:
    rows, values = -(-len(measures) // 3), list(done[key].unique())
    figure, panels = canvas(0.8 + 2.9 * rows, rows, -(-len(measures) // rows))
    lines = list(done.groupby(others, sort=False, dropna=False)) if others else [((), done)]
    joined = "-" if pd.api.types.is_numeric_dtype(done[key]) else ""
    for panel, measure in zip(panels.flat, measures, strict=False):
        for index, (arm, runs) in enumerate(lines):
            groups = runs.groupby(runs[key].map(values.index))[measure]
            middle, nudge = groups.median(), 0.5 * (index + 0.5) / len(lines) - 0.25
            bars = [middle - groups.min(), groups.max() - middle]
            panel.errorbar(
                middle.index + nudge, middle, bars, ls=joined, lw=1, **_style(index, arm)
            )
        names = [plain(f"{value!s:.28}") for value in values]
        slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 24 else {}
        panel.set_xticks(range(len(values)), names, **slant)
        wide = done[measure].max() > 10 * done[measure].min() > 0
        panel.set(title=MEASURES[measure], xlim=(-0.5, len(values) - 0.5))
        panel.set_yscale("log" if wide else "linear")
    for panel in panels.flat[len(measures) :]:
        panel.set_axis_off()
    if 1 < len(lines) <= MOST_LEGEND_ENTRIES:
        entries = panels[0, 0].get_legend_handles_labels()
        title, columns = plain(", ".join(others)), min(3, len(lines))
        figure.legend(*entries, loc="outside lower center", ncols=columns, title=title)
    return Picture("setting.png", f"By {key}", "Medians, with the range over seeds.", figure)


def _style(index: int, arm: tuple[Any, ...]) -> dict[str, Any]:
    label = plain(", ".join(map(str, arm)))
    return {"color": f"C{index % 10}", "marker": "osD^v"[index // 10 % 5], "ms": 5, "label": label}
