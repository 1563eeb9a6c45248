"""Simulations and forecasts streamed to a file."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from symred.app.config.resolve import ResolvedConfig
from symred.app.config.sources import Table, read_source
from symred.app.pipeline.folders import CONFIG
from symred.app.pipeline.stages import Pipeline
from symred.data.layout import require_count
from symred.errors import UserError
from symred.io.controls import read_inputs
from symred.io.export import Blocks, Export, check_destination, folder_of
from symred.io.states import read_states
from symred.job import progress
from symred.library.fitting import announce
from symred.library.model import Model


def export_simulation(setup: ResolvedConfig, out: Path, overwrite: bool = False) -> tuple[int, ...]:
    """Write the training trajectories, and return their shape."""
    _require_unused(out, overwrite, {"the data itself": _data_files(setup.config.as_table())})
    announce(setup.notes)
    data = Pipeline(setup).train
    count, length = len(data.runs.lengths), data.runs.lengths[0]
    if set(data.runs.lengths) != {length}:
        raise UserError("These trajectories differ in length, so they do not form one array.")

    def blocks() -> Blocks:
        for run, first in enumerate(data.runs.firsts):
            for indices in data.chunks(first + torch.arange(length)):
                yield (
                    run,
                    int(indices[0] - first),
                    data.layout.write(data.read(indices), (1, len(indices))),
                )

    kind = data.layout.write(data.read(torch.arange(1)), ()).dtype
    columns = data.controls_at(torch.arange(len(data))).T.unflatten(1, (count, length)).numpy()
    controls = {
        name: values if name in data.layout.inputs else values[:, 0]
        for name, values in zip(data.layout.controls, columns, strict=True)
    }
    export = Export(data.layout, (count,), length, data.dt, kind, controls)
    export.write(out, blocks())
    return export.shape


def export_forecast(
    model: Model,
    run: Path,
    initial: Path,
    steps: int,
    out: Path,
    overwrite: bool = False,
    parameters: Mapping[str, Any] | None = None,
    forcing: Path | None = None,
) -> tuple[int, ...]:
    """Write the forecasts of the model in the folder `run`, and return their shape.

    `forcing` is the file that holds its inputs.
    """
    inputs = {
        "the inputs": [forcing] if forcing else [],
        "the initial states": [initial],
        "the run's training data": _data_files(read_source(run / CONFIG))
        if (run / CONFIG).is_file()
        else [],
        "the run's orbits": [run / "orbits.nc"],
    }
    _require_unused(out, overwrite, inputs)
    try:
        states, batch = model.layout.read(
            read_states(initial, model.layout), model.normalisation.present
        )
    except UserError as error:
        raise UserError(f"--initial {initial}: {error}") from None
    if len(batch) > 1:
        raise UserError(
            f"--initial {initial} has the axes {batch} before the state's. Give one state, or a "
            "batch along one axis: from trajectories, pick a time first."
        )
    starts = model.layout.write(states, (len(states),))

    needed = [name for name in model.layout.controls if name not in model.control_space.constant]
    for name in needed:
        if name not in (parameters or ()) and not (name in model.inputs and forcing):
            option = "--inputs FILE" if name in model.inputs else f"--parameter {name}=VALUE"
            raise UserError(f"This model depends on {name}. Give {option}.")
    variables = {n: model.summary.reading.get("controls", {}).get(n, n) for n in model.inputs}
    values = read_inputs(forcing, variables, model.dt, model.time_unit) if forcing else None

    def blocks() -> Blocks:
        time = 0
        with progress("forecasting", steps + 1) as bar:
            for block in model.stream(starts, steps, parameters=parameters, inputs=values):
                yield 0, time, block
                time += block.shape[1]
                bar.update(block.shape[1])

    export = Export(model.layout, batch, require_count(steps, "steps") + 1, model.dt, starts.dtype)
    export.write(out, blocks())
    return export.shape


def _data_files(config: Table) -> list[Path]:
    system = config.get("system")
    named = system.get("path", []) if isinstance(system, dict) else []
    patterns = [named] if isinstance(named, str) else named
    return [Path(name) for p in patterns for name in (p, *glob.glob(p, recursive=True))]  # noqa: PTH207


def _require_unused(out: Path, overwrite: bool, inputs: dict[str, list[Path]]) -> None:
    """An existing file stays unless the user says otherwise, and an input stays in any case."""
    check_destination(out)
    if not out.exists():
        return
    replaced = [out, *(folder.glob("*") if (folder := folder_of(out)) else ())]
    for what, paths in inputs.items():
        if any(path.exists() and own.samefile(path) for path in paths for own in replaced):
            raise UserError(f"--out {out} would replace {what}. Name another file.")
    if not overwrite:
        raise UserError(f"{out} exists, and stays as it is. Name another file, or add --force.")
