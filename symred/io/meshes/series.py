"""The snapshots that one file holds or lists."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from symred.errors import UserError
from symred.io.meshes.datasets import as_one_grid, read_dataset, stored_time
from symred.io.meshes.xdmf import XdmfSeries


@dataclass(frozen=True)
class Snapshots:
    """`grid(index)` reads one of them."""

    times: NDArray[Any] | None
    """A row for a series. A lone snapshot has one number, or none."""
    grid: Callable[[int], Any]


def snapshots_in(path: Path) -> Snapshots:
    """By the file's suffix."""
    match path.suffix.lower():
        case ".pvd":
            entries = ElementTree.parse(path).iter("DataSet")
            return _listed(
                path, [(entry.attrib["timestep"], entry.attrib["file"]) for entry in entries]
            )
        case ".series":
            files = json.loads(path.read_bytes())["files"]
            return _listed(path, [(entry["time"], entry["name"]) for entry in files])
        case ".xdmf" | ".xmf":
            series = XdmfSeries(path)
            return Snapshots(
                np.array(series.times).squeeze() if series.times else None, series.grid
            )
    dataset = read_dataset(path)
    return Snapshots(stored_time(dataset), lambda _: as_one_grid([dataset], path))


def _listed(path: Path, entries: list[tuple[Any, str]]) -> Snapshots:
    """Files of one time are pieces of one snapshot."""
    pieces: dict[float, list[Path]] = {}
    for time, name in entries:
        if not (file := path.parent / name).is_file():
            raise UserError(f"{path} lists {name}, which is not there.")
        pieces.setdefault(float(time), []).append(file)
    if not (times := sorted(pieces)):
        raise UserError(f"{path} lists no snapshots.")

    def grid(index: int) -> Any:
        files = pieces[times[index]]
        return as_one_grid([read_dataset(file) for file in files], files[0])

    return Snapshots(np.array(times).squeeze(), grid)
