"""A study's page: medians and spread over seeds, and a figure for each varied setting."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

from symred.atomic import write_text
from symred.report.page import render
from symred.report.style import RC, Picture, canvas, plain, png
from symred.report.summary import number
from symred.studies.results import MEASURES

PLOTTED = ("relative_mse", "error_early", "distribution_distance")
MOST_LEGEND_ENTRIES = 12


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
    done, keys = table[table["status"] == "ok"], settings_of(table)
    with matplotlib.rc_context(RC):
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
    for key in keys:
        figure, (panels,) = canvas(3.6, 1, len(PLOTTED))
        values, others = list(done[key].unique()), [k for k in keys if k != key]
        lines = list(done.groupby(others, sort=False, dropna=False)) if others else [((), done)]
        for panel, measure in zip(panels, PLOTTED, strict=True):
            for index, (arm, runs) in enumerate(lines):
                groups = runs.groupby(runs[key].map(values.index))[measure]
                middle, nudge = groups.median(), 0.3 * (index + 0.5) / len(lines) - 0.15
                bars = [middle - groups.min(), groups.max() - middle]
                label = plain(", ".join(map(str, arm))) if measure == PLOTTED[0] else None
                panel.errorbar(middle.index + nudge, middle, bars, fmt="o", capsize=3, label=label)
            panel.set_xticks(
                range(len(values)), [plain(f"{v!s:.28}") for v in values], rotation=30, ha="right"
            )
            panel.set(
                title=MEASURES[measure], yscale="log" if (done[measure] > 0).any() else "linear"
            )
        if 1 < len(lines) <= MOST_LEGEND_ENTRIES:
            figure.legend(loc="outside lower center", ncols=min(4, len(lines)))
        yield Picture(
            "setting.png", f"By {key}", "Medians, with the range over seeds.", png(figure)
        )

    figure, ((panel,),) = canvas(3.6, 1, 1)
    arms = list(done.groupby(keys, sort=False, dropna=False))
    for arm, runs in arms:
        panel.plot(
            runs["fit_seconds"], runs["error_early"], "o", label=plain(", ".join(map(str, arm)))
        )
    panel.set(xlabel=MEASURES["fit_seconds"], ylabel=MEASURES["error_early"])
    panel.set_yscale("log" if (done["error_early"] > 0).any() else "linear")
    if len(arms) <= MOST_LEGEND_ENTRIES:
        figure.legend(loc="outside right center")
    caption = "One point a run. A shared stage counts in full for each run that uses it."
    yield Picture("cost.png", "Cost against accuracy", caption, png(figure))
