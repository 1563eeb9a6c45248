"""The commands and their options. Each imports what it needs, so that help comes at once."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from symred.app.config.sources import override, parse_assignments, path_from
from symred.errors import UserError
from symred.registry import installed

app = typer.Typer(
    help="Symmetry reduction, and exactly equivariant models of dynamical systems.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Source = Annotated[str, typer.Argument(metavar="PRESET|FILE.toml", show_default=False)]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting or swap a component."),
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="Load a local plugin.")
]
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="A .npy, .npz, .nc or .h5 file.")]
Force = Annotated[
    bool, typer.Option("--force", "--overwrite", help="Replace that file if it exists.")
]


@app.command()
def run(
    config: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a free folder under runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Draws the training.")] = None,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Fit a model, score it and write its report. After an interrupt, run it again to resume."""
    from symred.app.cli.display import show_summary
    from symred.app.config.resolve import resolve

    overrides = parse_assignments(assignments or []) | ({} if seed is None else {"seed": seed})
    setup = resolve(config, overrides, plugins=plugins or ())

    from symred.app.pipeline.runs import execute

    result = execute(setup, out, Path(config).stem)
    show_summary(result.scores, result.folder)


@app.command()
def simulate(
    config: Source,
    out: OutFile,
    force: Force = False,
    assignments: Assignments = None,
    plugins: Plugins = None,
) -> None:
    """Write a config's training trajectories, as (trajectory, time, *state)."""
    from symred.app.config.resolve import resolve
    from symred.app.pipeline.exports import export_simulation

    shape = export_simulation(
        resolve(config, parse_assignments(assignments or []), fits=False, plugins=plugins or ()),
        out,
        force,
    )
    typer.echo(f"Wrote states of shape {shape} to {out}.")


@app.command()
def forecast(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    initial: Annotated[Path, typer.Option(metavar="FILE", help="One state, or a batch of them.")],
    steps: Annotated[int, typer.Option(metavar="N", min=0, help="Steps of the model's dt.")],
    out: OutFile,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--parameter", metavar="NAME=VALUE", help="Or a list, one for each start."),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Each input by name, with steps + 1 values."),
    ] = None,
    force: Force = False,
    plugins: Plugins = None,
) -> None:
    """Forecast from given states, and write (trajectory, steps + 1, *state)."""
    from symred.app.api import load
    from symred.app.pipeline.exports import export_forecast

    values = parse_assignments(parameters or [], "--parameter", "mu=0.2")
    model = load(run, plugins or ())
    shape = export_forecast(model, run, initial, steps, out, force, values, inputs)
    typer.echo(f"Wrote states of shape {shape} to {out}.")


@app.command()
def study(
    file: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, under runs/.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", help="By default, one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of Dask.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
) -> None:
    """Run every combination of a study and compare them. Run it again to resume."""
    from symred.app.cli.display import show_plan, show_study
    from symred.app.studies.execute import StudyFolder, execute
    from symred.app.studies.plan import plan

    folder = StudyFolder.of(file, out)
    runs = plan(file, folder.path)
    if dry_run:
        show_plan(runs)
    else:
        show_study(execute(runs, folder, jobs, scheduler), folder.path)


@app.command()
def orbits(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    guesses: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Recurrences to try; by default up to 600."),
    ] = None,
    longest: Annotated[
        float | None, typer.Option(metavar="TIME", help="The longest period; by default 400 steps.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Find equilibria, travelling waves and periodic orbits, and add them to the run."""
    from symred.app.api import load
    from symred.app.cli.display import show_orbits
    from symred.app.pipeline.orbits import find_orbits

    model = load(run, plugins or ())
    show_orbits(find_orbits(model, run, guesses, longest), model.chart.symmetry, run)


@app.command()
def branches(
    source: Annotated[str, typer.Argument(metavar="RUN|PRESET|FILE.toml", show_default=False)],
    along: Annotated[str, typer.Option(metavar="NAME", help="A parameter, or a system's setting.")],
    between: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Its range; by default, the one trained on."),
    ] = None,
    held: Annotated[
        list[str] | None,
        typer.Option("--at", metavar="NAME=VALUE", help="Hold another parameter at this value."),
    ] = None,
    solver: Annotated[
        bool, typer.Option("--solver", help="Use a run's system, and not its model.")
    ] = False,
    most: Annotated[int, typer.Option(metavar="N", min=1, help="The most branches.")] = 20,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default the run, or one under runs/.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Follow equilibria, waves and periodic orbits along a parameter, and draw their diagram."""
    from symred.app.api import find_branches
    from symred.app.cli.display import show_branches
    from symred.app.pipeline.branches import written

    values = parse_assignments(held or [])
    found = find_branches(
        source, along, between, parameters=values, solver=solver, most=most, plugins=plugins or ()
    )
    show_branches(found, *written(found, Path(source), out))


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Empty it.")] = False) -> None:
    """Show the cache's place and size, or clear it while nothing is running."""
    from symred.app.pipeline.cache import cache_entries, cache_folder

    for entry in cache_entries() if clear else ():
        shutil.rmtree(entry)
    size = sum(file.stat().st_size for entry in cache_entries() for file in entry.iterdir())
    typer.echo(f"{cache_folder()}: {size / 1e9:.2f} GB in {len(cache_entries())} stages")


@app.command()
def inspect(
    files: Annotated[list[str], typer.Argument(metavar="DATAFILE...", help="Files, or a glob.")],
    assignments: Assignments = None,
) -> None:
    """Show what a data file holds, as a config to start from: redirect it to a .toml file."""
    from symred.app.config.suggestion import suggestion
    from symred.io.files import as_glob
    from symred.io.inspection import survey

    changes = parse_assignments(assignments or [])
    settings = override({}, {key.removeprefix("system."): value for key, value in changes.items()})
    patterns = as_glob(files)
    shown = [path_from(config.parent, p) for p in patterns] if (config := _redirected_to()) else ()
    # A config is UTF-8, whatever the terminal's encoding.
    typer.echo(survey(patterns, settings, shown, suggestion).encode(), nl=False)


def _redirected_to() -> Path | None:
    """The config that the output goes to, since paths in it count from its own folder."""
    import psutil

    targets = (Path(file.path) for file in psutil.Process().open_files() if file.fd == 1)
    return next((target for target in targets if target.suffix == ".toml"), None)


@app.command()
def symmetry(config: Source, assignments: Assignments = None, plugins: Plugins = None) -> None:
    """Find the symmetry of a config's training data, and print it as a section to paste."""
    from symred.app.cli.display import show_symmetry
    from symred.app.config.auto import symmetry_of
    from symred.app.config.resolve import resolve

    setup = resolve(config, parse_assignments(assignments or []), False, plugins or ())
    show_symmetry(symmetry_of(setup.system, setup.config.data))


@app.command()
def check(config: Source, assignments: Assignments = None, plugins: Plugins = None) -> None:
    """Test a config's symmetry against the solver or the data, and its components' laws."""
    from symred.app.cli.display import show_findings
    from symred.app.config.resolve import resolve
    from symred.app.pipeline.checks import all_findings

    findings = all_findings(
        resolve(config, parse_assignments(assignments or []), plugins=plugins or ())
    )
    show_findings(findings)
    if failed := [finding.law for finding in findings if finding.holds is False]:
        raise UserError(f"This does not hold: {'; '.join(failed)}.")


@app.command("new-plugin")
def new_plugin(name: Annotated[Path, typer.Argument(metavar="NAME")]) -> None:
    """Write a plugin package into the folder NAME, with a system and a preset of that name."""
    from symred.app import scaffold

    scaffold.new_plugin(name)
    typer.echo(
        f"Wrote {name}. Next: pip install --editable {name.absolute()} && symred run {name.name}"
    )


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Argument(help="A component, to see its settings.")] = None,
    plugins: Plugins = None,
) -> None:
    """List the presets and components, or the settings of one component."""
    from symred.app.cli.display import show_components, show_settings

    for path in plugins or ():
        installed().add_file(path)
    show_settings(name) if name else show_components()
