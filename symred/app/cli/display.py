"""What the terminal shows."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from symred.registry import installed

if TYPE_CHECKING:
    from symred.analysis.branches.diagram import Diagram
    from symred.analysis.orbits.orbit import Orbit
    from symred.app.studies.plan import PlannedRun
    from symred.interfaces import Finding, SymmetryGroup
    from symred.library.scores import Scores
    from symred.symmetry.detection.found import FoundSymmetry

console = Console(markup=False, highlight=False, emoji=False)


def show_summary(scores: Scores, folder: Path) -> None:
    """A run's verdict, and then its scores."""
    from symred.report.summary import summary_rows

    verdict = scores.verdict
    console.print(verdict.headline, style="yellow" if verdict.warnings else "green", soft_wrap=True)
    console.print(*verdict.summary, "", sep="\n", soft_wrap=True)
    _show(" · ".join(scores["components"].values()), summary_rows(scores))
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)


def show_findings(findings: Iterable[Finding]) -> None:
    """One line for each check."""
    marks = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("unclear", "yellow")}
    for finding in findings:
        mark, colour = marks[finding.holds]
        console.print(
            Text.assemble((f"{mark:<8}", colour), f"{finding.law}: {finding.detail}"),
            soft_wrap=True,
        )


def show_symmetry(found: FoundSymmetry) -> None:
    """The candidates that matter most, and then the section that declares the confirmed ones."""
    console.print(found, "", found.section, sep="\n", soft_wrap=True)


def show_plan(runs: Iterable[PlannedRun]) -> None:
    """One line for each run of a study, with what is left to do."""
    for run in runs:
        state = "finished" if run.finished else f"skipped: {run.refusal}"
        if run.pipeline and not run.finished:
            kept = [name for name, stage in run.pipeline.stages.items() if stage.is_kept()]
            state = "to run" + (f"; cached: {', '.join(kept)}" if kept else "")
        labels = " ".join(f"{key}={value}" for key, value in run.labels.items())
        console.print(f"{labels}  {state}", soft_wrap=True)


def show_study(table: Any, folder: Path) -> None:
    """The medians of a study's main measures."""
    from symred.app.studies.report import PLOTTED, medians

    _show_table(*medians(table, ("dimension", *PLOTTED)))
    for status, count in table["status"].value_counts().items():
        console.print(f"{count} {status}", soft_wrap=True)
    console.print(f"Report: {folder / 'report.html'}", soft_wrap=True)


def show_orbits(orbits: Sequence[Orbit], symmetry: SymmetryGroup, folder: Path) -> None:
    """A table of the orbits, and where they were written."""
    from symred.report.orbits import orbit_rows

    if orbits:
        _show_table(*orbit_rows(orbits, symmetry))
    exact = sum(orbit.exact for orbit in orbits)
    counts = f"{exact} exact, in {folder / 'orbits.nc'}; {len(orbits) - exact} in the model only."
    console.print(counts, f"Report: {folder / 'report.html'}", sep="\n", soft_wrap=True)


def show_branches(branches: Diagram, file: Path, report: Path) -> None:
    """Tables of the branches and their bifurcations, and where they were written."""
    from symred.report.branches import bifurcation_rows, branch_rows

    for header, *rows in (branch_rows(branches), bifurcation_rows(branches)):
        _show_table(header, *rows) if rows else console.print(f"No {header[0]} was found.")
    lines = *branches.notes, f"Solutions: {file}", f"Report: {report}"
    console.print(*lines, sep="\n", soft_wrap=True)


def show_components() -> None:
    """Every preset, study and component."""
    registry = installed()
    for title, files in (("Presets", registry.presets), ("Studies", registry.studies)):
        _show(title, [(name, _first_comment(path)) for name, path in sorted(files.items())])
    for kind, entries in registry.entries.items():
        rows = [(name, entry.summary) for name, entry in entries.items()]
        if kind == "classifier":
            rows += [(name, "The chart's own indicator") for name in registry.entries["indicator"]]
        _show(kind.capitalize(), rows)
    console.print("`symred list NAME` shows a component's settings.")
    for problem in registry.problems:
        console.print(problem, style="yellow", soft_wrap=True)


def show_settings(name: str) -> None:
    """The settings of one component, or the text of one preset."""
    from symred.app.config.reference import describe

    registry = installed()
    kinds = [kind for kind, entries in registry.entries.items() if name in entries]
    if name in registry.presets:
        console.print(f"Preset {name}", style="bold")
        console.print(registry.presets[name].read_text(encoding="utf-8"), soft_wrap=True)
    elif not kinds:
        known = [known for entries in registry.entries.values() for known in entries]
        raise registry.unknown("component", name, known)
    for kind in kinds:
        rows = list(describe(registry.load(kind, name).Settings))
        _show(f"{kind.capitalize()} {name}", rows or [("It has no settings.",)])


def _show(title: str, rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(style="cyan", no_wrap=True, min_width=26)
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(Text(title, style="bold"), table, "", sep="\n")


def _show_table(header: Sequence[str], *rows: Sequence[str]) -> None:
    table = Table(box=None)
    for name in header:
        table.add_column(Text(name))
    for row in rows:
        table.add_row(*map(Text, row))
    console.print(table)


def _first_comment(path: Path) -> str:
    first = path.read_text(encoding="utf-8-sig").partition("\n")[0]
    return first.lstrip("# ").rstrip(".") if first.startswith("#") else ""
