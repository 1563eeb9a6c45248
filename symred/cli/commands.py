"""The commands and their options. Each imports what it needs, so that help comes at once."""

from pathlib import Path
from typing import Annotated

import typer

from symred.config.sources import parse_assignments
from symred.errors import UserError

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
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="A .npy, .npz, .nc or .h5 file.")]


@app.command()
def run(
    config: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a free folder under runs/.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Draws the training.")] = None,
    assignments: Assignments = None,
) -> None:
    """Fit a model, score it and write its report. After an interrupt, run it again to resume."""
    from symred.cli.display import show_summary
    from symred.config.resolve import resolve

    overrides = parse_assignments(assignments or []) | ({} if seed is None else {"seed": seed})
    setup = resolve(config, overrides)

    from symred.pipeline.runs import execute

    result = execute(setup, out, Path(config).stem)
    show_summary(result.metrics, result.folder)


@app.command()
def simulate(config: Source, out: OutFile, assignments: Assignments = None) -> None:
    """Write a config's training trajectories, as (trajectory, time, *state)."""
    from symred.config.resolve import resolve
    from symred.pipeline.exports import export_simulation

    shape = export_simulation(
        resolve(config, parse_assignments(assignments or []), fits=False), out
    )
    typer.echo(f"Wrote states of shape {shape} to {out}.")


@app.command()
def forecast(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    initial: Annotated[Path, typer.Option(metavar="FILE", help="One state, or a batch of them.")],
    steps: Annotated[int, typer.Option(metavar="N", min=0, help="Steps of the model's dt.")],
    out: OutFile,
) -> None:
    """Forecast from given states, and write (trajectory, steps + 1, *state)."""
    from symred.model import Model
    from symred.pipeline.exports import export_forecast

    if out.exists() and initial.exists() and out.samefile(initial):
        raise UserError(f"--out would replace the initial states in {initial}. Name another file.")
    shape = export_forecast(Model.load(run), initial, steps, out)
    typer.echo(f"Wrote states of shape {shape} to {out}.")


@app.command("list")
def list_(
    name: Annotated[str | None, typer.Argument(help="A component, to see its settings.")] = None,
) -> None:
    """List the presets and components, or the settings of one component."""
    from symred.cli.display import show_components, show_settings

    show_settings(name) if name else show_components()
