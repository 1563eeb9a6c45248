"""XDMF files, which vtk is handed one step at a time.

Its reader needs a time that grows as the square of the steps in a file. One that is used again
lends each step the arrays of the first. And it crashes on many a damaged file.
"""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

from symred.errors import UserError
from symred.io.isolation import rehearse
from symred.io.meshes.datasets import as_one_grid, raising
from symred.io.variable import reading


class XdmfSeries:
    """The `times` of a file's snapshots, if it has any, and the `grid` of each."""

    def __init__(self, path: Path) -> None:
        self.path, self._root = path, ElementTree.parse(path).getroot()
        _locate_numbers(path, self._root)
        rehearse(_read_every_step, path)
        temporal = self._root.iterfind(".//Grid[@CollectionType='Temporal']")
        self._steps = {
            collection: {step: float(time.attrib["Value"]) for step, time in pairs}
            for collection in temporal
            if (
                pairs := [
                    (s, t) for s in collection.findall("Grid") for t in s.findall("Time[@Value]")
                ]
            )
        }
        self.times = sorted({time for steps in self._steps.values() for time in steps.values()})
        if any(1 < len({*steps.values()}) < len(self.times) for steps in self._steps.values()):
            raise UserError(f"{path} holds series with different times. Save its fields together.")
        if not self.times:  # They may be listed apart from the steps.
            known = self._reader().GetOutputInformation(0)
            self.times = list(known.Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS()) or ())
        # Steps without times are only numbered, which must not pass for a time step of one.
        if self.times and self._root.find(".//Time") is None:
            raise UserError(f"{path} gives its snapshots no times. Add a <Time Value=...> to each.")

    def grid(self, index: int) -> Any:
        """One snapshot."""
        time = self.times[index] if self.times else 0.0
        for collection, steps in self._steps.items():
            first = next(iter(steps))  # The others may refer to it for their mesh.
            shared = [child for child in collection if child not in steps]
            collection[:] = shared + [s for s, own in steps.items() if s is first or own == time]
        with reading(self.path), raising():
            (reader := self._reader()).UpdateTimeStep(time)
        return as_one_grid([reader.GetOutputDataObject(0)], self.path)

    def _reader(self) -> Any:
        reader = vtkXdmfReader()
        reader.ReadFromInputStringOn()
        reader.SetInputString(ElementTree.tostring(self._root).decode())
        with raising():
            reader.UpdateInformation()
        return reader


def _read_every_step(path: Path) -> None:
    series = XdmfSeries(path)
    for index in range(max(1, len(series.times))):
        series.grid(index)


def _locate_numbers(path: Path, root: Any) -> None:
    """Refuse an array that is missing or short, and name the file of each other one in full."""
    folder = path.parent.absolute()
    for include in root.iterfind(".//*[@href]"):
        include.set("href", (folder / include.get("href")).as_uri())
    held: dict[str, dict[str, int]] = {}
    for item in root.iter("DataItem"):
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
            item.text = f"{folder / name}:{dataset}"
        elif form == "BINARY":
            item.text = str(folder / text)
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
