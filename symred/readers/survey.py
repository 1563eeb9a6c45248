"""What `symred inspect` prints: a file's contents as comments, then a config to start from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from numpy.typing import NDArray

from symred.readers import TABLE, Variable, read_file
from symred.readers.grids import is_even, repeats_end, wraps_smoothly
from symred.readers.variable import TIME_NAME, reading

MOST_LISTED = 40
MOST_FIELDS = 12
SAMPLE = 32


def survey(path: Path) -> str:
    variables = read_file(path)
    draft = _Draft(variables, {"name": "files", "path": str(path.resolve())})
    with reading(path):
        draft.fill()
    listing = [f"{path.name} holds:", *map(_describe, list(variables.items())[:MOST_LISTED])]
    if len(variables) > MOST_LISTED:
        listing.append(f"  and {len(variables) - MOST_LISTED} more")
    questions = [f"QUESTION: {question}" for question in draft.questions]
    parts = [
        _comment(listing),
        _comment(questions),
        tomli_w.dumps({"system": draft.system}),
        _comment(draft.hints()),
    ]
    return "\n".join(part for part in parts if part)


@dataclass
class _Draft:
    variables: dict[str, Variable]
    system: dict[str, Any]
    questions: list[str] = field(default_factory=list)

    def fill(self) -> None:
        name = max(
            self.variables, key=lambda n: sum(math.prod(p.shape) for p in self.variables[n].parts)
        )
        main = self.variables[name]
        if name == TABLE:
            self._fill_table(main)
            return
        shape = main.parts[0].shape
        self.system["variable"] = name
        if alike := [
            n for n, v in self.variables.items() if n != name and v.parts[0].shape == shape
        ]:
            self.questions.append(
                f"Are {', '.join(alike)} further fields? Then list them under `variable`."
            )
        times = {
            n: v
            for n, v in self._vectors(len(main.parts)).items()
            if TIME_NAME.fullmatch(n) and len(v) in shape
        }
        time = next(iter(times), None)
        axes = self._axes(main, len(times[time]) if time else None)
        self.system["axes"] = axes
        self._fill_time(time, times.get(time or ""))
        if "time" in axes:
            self._fill_periods(main, axes)

    def hints(self) -> Iterator[str]:
        yield "QUESTION: Has the system a symmetry? Declare it, and test it with `symred check`:"
        yield "[symmetry]"
        spatial = [
            axis for axis in self.system["axes"] if axis not in ("time", "trajectory", "field", "?")
        ]
        if periodic := list(self.system.get("periodic", ())):
            yield f"translate = {periodic}".replace("'", '"')
        yield (
            f'generators = [{{ reflect = ["{spatial[0]}"], sign = -1 }}]'
            if spatial
            else "generators = [{ sign = -1 }]"
        )
        if any(variable.parts[0].dtype.kind == "c" for variable in self.variables.values()):
            yield "phase = true"

    def _fill_table(self, table: Variable) -> None:
        values = table.parts[0]
        named = [i for i, name in enumerate(table.columns) if TIME_NAME.fullmatch(name)]
        rising = [
            i
            for i in named[:1] or [0]
            if values.shape[1] > 1 and (named or _rises_evenly(values[:, i]))
        ]
        wide = values.shape[1] - len(rising) > MOST_FIELDS and not table.columns
        self.system["axes"] = ["time", "x" if wide else "field"]
        if not rising:
            self.questions.append("Is each row one snapshot? If each column is, reverse `axes`.")
        time = (table.columns[rising[0]] if table.columns else rising[0]) if rising else None
        self._fill_time(time, values[:, rising[0]] if rising else None)

    def _axes(self, main: Variable, steps: int | None) -> list[str]:
        shape = main.parts[0].shape
        if main.dims and (named := [dim for dim in main.dims if TIME_NAME.fullmatch(dim)]):
            return ["time" if dim == named[0] else dim for dim in main.dims]
        fitting = [i for i, size in enumerate(shape) if size == (steps or max(shape, default=0))]
        if len(fitting) != 1:
            self.questions.append(
                f'Which axis of the shape {shape} is time? Replace each "?" by "time", '
                '"trajectory", '
                '"field" or a name such as "x". If each file is one snapshot, none is.'
            )
            return ["?"] * len(shape)
        if not steps:
            self.questions.append(
                'Is the longest axis time? Name an axis that counts runs "trajectory".'
            )
        coordinates = {
            n: len(v)
            for n, v in self._vectors(1).items()
            if n.isidentifier() and not TIME_NAME.fullmatch(n) and _rises_evenly(v)
        }
        axes: list[str] = []
        for index, size in enumerate(shape):
            options = [
                *main.dims[index : index + 1],
                *(n for n, length in coordinates.items() if length == size),
            ]
            options += ["field"] * (size <= MOST_FIELDS) + ["x", "y", "z", f"axis{index}"]
            axes.append(
                "time" if index == fitting[0] else next(o for o in options if o not in axes)
            )
        return axes

    def _fill_time(self, name: str | int | None, times: NDArray[Any] | None) -> None:
        scalars = (
            v.parts[0] for n, v in self.variables.items() if n.lower().rpartition(".")[2] == "dt"
        )
        stored = next(
            (float(np.real(np.asarray(s[...]).item())) for s in scalars if math.prod(s.shape) == 1),
            None,
        )
        if times is None or len(times) < 2:
            self.system["dt"] = stored or 1.0
            if not stored:
                self.questions.append("What is the time between snapshots? Set `dt`.")
            return
        self.system["time"] = name
        step = float(times[-1] - times[0]) / (len(times) - 1)
        if not is_even(times):
            self.questions.append(
                f"The steps of {name} are uneven. Can you resample the data evenly?"
            )
        elif stored and not math.isclose(stored, step, rel_tol=1e-3):
            self.questions.append(
                f"The file's dt = {stored:g} disagrees with {name}, which steps by {step:g}. Is "
                "dt only the "
                "solver's step? If it is the snapshots', replace `time` by `dt`."
            )

    def _fill_periods(self, main: Variable, axes: list[str]) -> None:
        array, time = main.parts[0], axes.index("time")
        stride = max(1, array.shape[time] // SAMPLE)
        sample = np.asarray(array[(slice(None),) * time + (slice(None, None, stride),)])
        periodic, vectors = {}, self._vectors(1)
        for index, name in enumerate(axes):
            ends = repeats_end(sample, index)
            if name not in ("time", "trajectory", "field") and wraps_smoothly(sample, index, ends):
                known = name in vectors and len(vectors[name]) == array.shape[index]
                spacing = abs(float(np.diff(vectors[name]).mean())) if known else 1.0
                periodic[name] = float(f"{spacing * (array.shape[index] - ends):.10g}")
                self.questions.append(
                    "The data wraps round along "
                    f"{name}{', whose end point repeats' if ends else ''}. Is it "
                    f"periodic{'' if known else ', and how long is it'}? If not, delete it from "
                    "`periodic`."
                )
        if periodic:
            self.system["periodic"] = periodic

    def _vectors(self, parts: int) -> dict[str, NDArray[Any]]:
        """The variables that are one row or column (in each of so many cells), by their first."""
        firsts = {n: v.parts[0] for n, v in self.variables.items() if len(v.parts) in (1, parts)}
        return {
            n: np.asarray(a[...]).real.ravel()
            for n, a in firsts.items()
            if 1 < math.prod(a.shape) == max(a.shape, default=0)
        }


def _rises_evenly(values: NDArray[Any]) -> bool:
    return len(values) > 2 and is_even(values)


def _describe(item: tuple[str, Variable]) -> str:
    name, variable = item
    shapes = " or ".join(list(dict.fromkeys(str(part.shape) for part in variable.parts))[:3])
    cells = f"{len(variable.parts)} cells of " if len(variable.parts) > 1 else ""
    labels = variable.dims or variable.columns[:MOST_LISTED]
    return f"  {name}: {cells}{shapes} {variable.parts[0].dtype}" + (
        f" [{', '.join(labels)}]" if labels else ""
    )


def _comment(lines: Iterator[str] | list[str]) -> str:
    # Names come from the file, and a line break in one must not start a line of config.
    return "".join(f"# {''.join(c if c.isprintable() else '?' for c in line)}\n" for line in lines)
