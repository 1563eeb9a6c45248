"""The snapshots that one file holds or lists."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np
from numpy.typing import NDArray
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

from symred.errors import UserError
from symred.io.meshes.datasets import as_one_grid, raising, read_dataset, stored_time
from symred.io.variable import reading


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
            return _xdmf(path)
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


def _xdmf(path: Path) -> Snapshots:
    _require_numbers(path, tree := ElementTree.parse(path))

    def opened() -> Any:
        reader = vtkXdmfReader()
        reader.SetFileName(str(path))
        with raising():
            reader.UpdateInformation()
        return reader

    times = opened().GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    # Steps without times are only numbered, which must not pass for a time step of one.
    if times and tree.find(".//Time") is None:
        raise UserError(f"{path} gives its snapshots no times. Add a <Time Value=...> to each.")

    def grid(index: int) -> Any:
        with reading(path), raising():
            # A reader that is used again lends each step the arrays of the one that it read first.
            (reader := opened()).UpdateTimeStep(times[index] if times else 0.0)
        return as_one_grid([reader.GetOutputDataObject(0)], path)

    return Snapshots(np.array(times).squeeze() if times else None, grid)


def _require_numbers(path: Path, tree: Any) -> None:
    """vtk crashes on an array that is missing or short, so each is looked for first."""
    held: dict[str, dict[str, int]] = {}
    for item in tree.iter("DataItem"):
        if len(item) or "Reference" in item.attrib:
            continue
        text, size = (
            (item.text or "").strip(),
            math.prod(map(int, item.get("Dimensions", "").split())),
        )
        form = item.get("Format", "XML").upper()
        if form.startswith(("HDF", "H5")):
            name, _, dataset = text.rpartition(":")
            held.setdefault(name, {})[dataset] = size
        elif form == "BINARY":
            needed = size * int(item.get("Precision", 4)) + int(item.get("Seek", 0))
            with reading(file := path.parent / text):
                if file.stat().st_size < needed and "Compression" not in item.attrib:
                    raise ValueError(f"{path.name} expects {needed} bytes")
        elif len(text.split()) < size:
            raise ValueError(f"an array has fewer than its {size} numbers")
    for name, datasets in held.items():
        if not (file := path.parent / name).is_file():
            raise UserError(f"{path} keeps its numbers in {name}, which is not there.")
        with reading(file), h5py.File(file, locking=False) as opened:
            for dataset, size in datasets.items():
                if dataset not in opened or opened[dataset].size != size:
                    raise UserError(f"{path} expects {size} numbers in {dataset} of {name}.")
