"""What `symred inspect` prints: a file's contents as comments, then a config to start from."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tomli_w
from numpy.typing import NDArray

from symred.data.points import Points
from symred.errors import UserError
from symred.io.clock import elapsed, time_rank
from symred.io.description import TIME, TRAJECTORY, Description
from symred.io.files import matching, read_file
from symred.io.grids import is_counter, is_even, is_evenly_spaced, repeats_end, wraps_smoothly
from symred.io.locating import own_coordinates
from symred.io.picking import (
    FEW_FIELDS,
    FIELD,
    axis_names,
    main_variables,
    time_dim,
    time_variable,
    variables_named,
)
from symred.io.roles import Roles, title
from symred.io.table import Table
from symred.io.variable import Coordinate, Variable, Variables, reading

MOST_LISTED = 40
SAMPLE = 32


def survey(
    patterns: Sequence[str],
    settings: Mapping[str, Any] | None = None,
    shown: Sequence[str] = (),
    advice: Callable[[dict[str, Any]], Iterable[str]] = lambda _: (),
) -> str:
    """A config for these files or globs, from the first file and from `settings` of `[system]`.

    `shown` are the patterns as the config is to name them. The `advice` on its `[system]` section
    ends it, as comments.
    """
    files = [path for pattern in patterns for path in matching(pattern)]
    said, paths = Description.parse(settings or {}, "system"), list(shown or patterns)
    contents = read_file(files[0], said.table)
    draft = _Draft(said, len(files), {"name": "files", "path": paths if paths[1:] else paths[0]})
    with reading(files[0]):
        if isinstance(contents, Table):
            listing = draft.fill_from_table(contents, str(files[0]))
        else:
            listing = draft.fill_from_arrays(contents)
    if len(listing) > MOST_LISTED:
        listing[MOST_LISTED:] = [f"  and {len(listing) - MOST_LISTED} more"]
    first = f", the first of {len(files)} files," * (len(files) > 1)
    system = draft.system | dict(settings or {})
    parts = [
        _comment([f"{files[0].name}{first} holds:", *listing]),
        _comment(f"QUESTION: {question}" for question in draft.questions),
        tomli_w.dumps({"system": system}),
        _comment(advice(system | {"path": list(patterns)})),
    ]
    return "\n".join(part for part in parts if part)


@dataclass
class _Draft:
    said: Description
    files: int
    system: dict[str, Any]
    questions: list[str] = field(default_factory=list)

    def fill_from_table(self, table: Table, source: str) -> list[str]:
        """Returns what each column is taken for."""
        roles, columns = Roles.of(table, self.said, source), table.columns
        (groups, notes), times = roles.trajectories(), roles.times()
        names = [column.name for column in columns]

        def named(indices: list[int]) -> Any:
            keys = [names[i] if names[i] and names.count(names[i]) == 1 else i for i in indices]
            return keys if len(keys) > 1 else keys[0]

        wide = len(roles.state) > FEW_FIELDS and not any(names)
        self.system["axes"] = [TIME, "x" if wide else FIELD]
        if roles.trajectory:
            self.system["trajectory"] = named(roles.trajectory)
        if times:
            self.system["time"] = named(roles.time)
            notes += self._check_steps(
                "the time", Coordinate(times.values[groups[0]], times.unit), None
            )
        else:
            self.questions.append("Is each row one snapshot? If each column is, reverse `axes`.")
            self._ask_for_dt(None)
        runs = f" in {len(groups)} trajectories" * (len(groups) > 1)
        return [
            f"  {len(columns[0].values)} rows{runs}",
            *(f"  {note}" for note in (*table.notes, *notes)),
            *(f"  column {title(c, i)}: {roles.describe(i)}" for i, c in enumerate(columns)),
        ]

    def fill_from_arrays(self, variables: Variables) -> list[str]:
        """Returns each variable's shape."""
        asked = variables_named(self.said.variable, variables, "the file")
        names = asked or main_variables(variables)[0]
        main, shape = variables[names[0]], variables[names[0]].parts[0].shape
        alike = [name for name in names[1:] if variables[name].parts[0].shape == shape]
        if alike and not (main.dims or asked):
            self.questions.append(
                f"Are {', '.join(alike)} further fields? Then list them under `variable`."
            )
        several = len(names) > 1 and bool(main.dims or asked)
        self.system["variable"] = names if several else names[0]
        own, time = main.coordinates.get(time_dim(main) or TIME), time_variable(main, variables)
        times = own or (Coordinate(_whole(variables[time]), variables[time].unit) if time else None)
        steps = times.values.size if times else None
        axes = self.said.axes or self._axes(main, several, steps, _vectors(variables))
        self.system["axes"] = axes
        if time and not own and (TIME in axes) == (steps != 1):
            self.system["time"] = time
        stored, notes = _stored_step(variables), []
        if not times or (steps == 1 and self.files == 1):
            self._ask_for_dt(stored)
        elif steps != 1:
            notes = self._check_steps(time or "the time", times, stored)
        if "?" not in axes and not (main.mesh or own_coordinates(main)):
            self._fill_periods(main, axes, _vectors(variables))
        notes += [_describe_mesh(main.mesh)] if main.mesh else []
        return [*(_describe(*item) for item in variables.items()), *(f"  {n}" for n in notes)]

    def _axes(
        self, main: Variable, several: bool, steps: int | None, vectors: dict[str, NDArray[Any]]
    ) -> list[str]:
        shape = main.parts[0].shape
        if main.dims and (time_dim(main) or self.files > 1 or main.mesh):
            return axis_names(main, self.said, several)
        # Many files without times are more often snapshots than trajectories.
        snapshots = self.files > 1 and (steps == 1 or (not steps and self.files > FEW_FIELDS))
        wanted = steps if steps and steps > 1 else max(shape, default=0)
        fitting = [] if snapshots else [i for i, size in enumerate(shape) if size == wanted]
        if snapshots:
            self.questions.append('Is each file one snapshot? If it is a run, name an axis "time".')
        elif len(fitting) != 1:
            self.questions.append(
                f'Which axis of the shape {shape} is time? Replace each "?" by "time", '
                '"trajectory", "field" or a name such as "x". If each file is one snapshot, '
                "none is."
            )
            return ["?"] * len(shape)
        elif wanted != steps:
            self.questions.append(
                'Is the longest axis time? Name an axis that counts runs "trajectory".'
            )
        lengths = {name: len(values) for name, values in vectors.items() if name.isidentifier()}
        axes: list[str] = []
        for index, size in enumerate(shape):
            options = [
                *filter(None, main.dims[index : index + 1]),
                *(n for n in lengths if lengths[n] == size),
            ]
            options += [FIELD] * (size <= FEW_FIELDS and not several) + [
                "x",
                "y",
                "z",
                f"axis{index}",
            ]
            axes.append(TIME if index in fitting else next(o for o in options if o not in axes))
        return axes

    def _ask_for_dt(self, stored: float | None) -> None:
        self.system["dt"] = stored or 1.0
        if not (stored or self.said.dt):
            self.questions.append("What is the time between snapshots? Set `dt`.")

    def _check_steps(self, name: str, given: Coordinate, stored: float | None) -> list[str]:
        """Returns a line that gives the step."""
        times, unit = elapsed(Coordinate(np.sort(given.values.ravel()), given.unit))
        if len(times) < 2:
            raise UserError("The data has one snapshot only.")
        step = float(times[-1] - times[0]) / (len(times) - 1)
        if not is_even(times):
            self.questions.append(
                f"The steps of {name} are uneven. Can you resample the data evenly?"
            )
            return []
        if stored and not math.isclose(stored, step, rel_tol=1e-3):
            self.questions.append(
                f"The file's dt = {stored:g} disagrees with {name}, which steps by {step:g}. Is "
                "dt only the solver's step? If it is the snapshots', replace `time` by `dt`."
            )
        return [f"The snapshots are {step:g} {unit or 'units of time'} apart."]

    def _fill_periods(
        self, main: Variable, axes: list[str], vectors: dict[str, NDArray[Any]]
    ) -> None:
        array = main.parts[0]
        if len(axes) != len(array.shape):
            return
        sizes = dict(zip(axes, array.shape, strict=True))
        picks = {TIME: slice(None, None, 1 + sizes.get(TIME, 0) // SAMPLE), TRAJECTORY: slice(4)}
        index = tuple(picks.get(name, slice(None)) for name in axes)
        sample, periodic = np.asarray(array[index]), {}
        for dim, (name, size) in enumerate(zip(axes, array.shape, strict=True)):
            if name in (TIME, TRAJECTORY, FIELD):
                continue
            own = main.coordinates.get(main.dims[dim]) if main.dims else None
            positions = own.values if own else vectors.get(name, np.zeros(0))
            known = positions.size == size > 1 and positions.dtype.kind in "iuf"
            if known and not is_evenly_spaced(positions):
                self.questions.append(
                    f"The points along {name} are unevenly spaced, and are weighted by the space "
                    "that each stands for. If they are no positions, set `weights = false`."
                )
            elif wraps_smoothly(sample, dim, ends := repeats_end(sample, dim)):
                spacing = abs(float(positions[-1] - positions[0])) / (size - 1) if known else 1.0
                periodic[name] = float(f"{spacing * (size - ends):.10g}")
                length = "" if known and not is_counter(positions) else ", and how long is it"
                self.questions.append(
                    f"The data wraps round along {name}{', whose end point repeats' * ends}. Is it "
                    f"periodic{length}? If not, delete it from `periodic`."
                )
        if periodic:
            self.system["periodic"] = periodic


def _whole(variable: Variable) -> NDArray[Any]:
    return np.asarray(variable.parts[0][...]).real.ravel()


def _vectors(variables: Variables) -> dict[str, NDArray[Any]]:
    """The variables that could be positions: one row or column, which rises or falls throughout."""
    shapes = {n: v.parts[0].shape for n, v in variables.items() if len(v.parts) == 1}
    rows = {
        name: _whole(variables[name])
        for name, shape in shapes.items()
        if 2 < math.prod(shape) == max(shape, default=0) and time_rank(name) < 2
    }
    return {
        name: row for name, row in rows.items() if abs(np.sign(np.diff(row)).sum()) == len(row) - 1
    }


def _stored_step(variables: Variables) -> float | None:
    named = (
        v for n, v in variables.items() if n.lower().replace("/", ".").rpartition(".")[2] == "dt"
    )
    return next((float(_whole(v)[0]) for v in named if math.prod(v.parts[0].shape) == 1), None)


def _describe(name: str, variable: Variable) -> str:
    shapes = " or ".join(list(dict.fromkeys(str(part.shape) for part in variable.parts))[:3])
    cells = f"{len(variable.parts)} cells of " * (len(variable.parts) > 1)
    dims = f" [{', '.join(variable.dims)}]" * bool(variable.dims)
    unit = f", in {variable.unit}" * bool(variable.unit)
    unused = f", left out as {variable.unused}" * bool(variable.unused)
    return f"  {name}: {cells}{shapes} {variable.parts[0].dtype}{dims}{unit}{unused}"


def _describe_mesh(points: Points) -> str:
    ends = zip(points.names, *points.positions.aminmax(dim=0), strict=True)
    ranges = ", ".join(f"{name} from {low:.4g} to {high:.4g}" for name, low, high in ends)
    return f"The mesh has {len(points):,} {points.axis}s, with {ranges}."


def _comment(lines: Iterable[str]) -> str:
    # Names come from the file, and a line break in one must not start a line of config.
    return "".join(f"# {''.join(c if c.isprintable() else '?' for c in line)}\n" for line in lines)
