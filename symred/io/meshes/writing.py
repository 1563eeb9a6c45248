"""A trajectory for ParaView: a .pvd file that lists one .vtu file for each time."""

import html
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

from symred.atomic import replacing
from symred.data.layout import FIELD_AXIS, Layout
from symred.data.points import COORDINATES
from symred.errors import UserError
from symred.io.meshes.datasets import raising
from symred.io.meshes.geometry import grid_of


def write_series(
    path: Path, folder: Path, layout: Layout, states: Iterable[NDArray[Any]], dt: float
) -> None:
    """Write the states into `folder`, and their list to `path`, replacing an earlier series."""
    assert layout.points
    if folder.exists() and not (path.exists() and folder.is_dir() and _holds_only_steps(folder)):
        raise UserError(f"The snapshots of {path} belong in {folder}, which holds something else.")
    grid, writer = grid_of(layout.points.own), vtkXMLUnstructuredGridWriter()
    values = grid.GetPointData() if layout.points.owners is None else grid.GetCellData()
    writer.SetInputData(grid)
    writer.SetDataModeToBinary()
    writer.SetCompressionLevel(1)
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    listing = ElementTree.SubElement(root, "Collection")
    with replacing(path) as draft, TemporaryDirectory(None, draft.name, path.parent) as scratch:
        (steps := Path(scratch, "steps")).mkdir()
        for step, state in enumerate(states):
            name = f"step_{step:06}.vtu"
            for label, array in _arrays(state, layout):
                _add(values, label, array)
            _add(grid.GetFieldData(), "TimeValue", np.array([step * dt]))
            writer.SetFileName(str(steps / name))
            with raising():
                writer.Write()
            entry = {"timestep": f"{step * dt:.12g}", "file": f"{folder.name}/{name}"}
            ElementTree.SubElement(listing, "DataSet", entry)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(draft, "utf-8", xml_declaration=True)
        shutil.rmtree(folder, ignore_errors=True)
        steps.rename(folder)


def _holds_only_steps(folder: Path) -> bool:
    return all(re.fullmatch(r"step_\d+\.vtu", file.name) for file in folder.iterdir())


def _add(data: Any, name: str, values: NDArray[Any]) -> None:
    array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
    array.SetName(html.escape(name))  # vtk writes it into the XML as it is.
    data.AddArray(array)


def _arrays(state: NDArray[Any], layout: Layout) -> Iterator[tuple[str, NDArray[Any]]]:
    """The fields at the present, with the components of each vector joined again."""
    state = state[0] if layout.order == 2 else state
    state = state[0] if layout.axes[0].lag else state
    names = [layout.name]
    if FIELD_AXIS in layout.names:
        axis = layout.axis(FIELD_AXIS)
        names = list(axis.labels) or [f"{layout.name}_{i}" for i in range(axis.size)]
        state = np.moveaxis(state, layout.dim(FIELD_AXIS) + layout.complex, 0)
    rows = state.reshape(len(names), -1)
    fields = {name.removeprefix("cells/"): row for name, row in zip(names, rows, strict=True)}
    if layout.complex:
        parts = {"real": np.real, "imag": np.imag}
        fields = {f"{p}_{name}": of(row) for name, row in fields.items() for p, of in parts.items()}
    for stem in dict.fromkeys(name[:-2] for name in fields):
        components = [f"{stem}_{direction}" for direction in COORDINATES]
        if stem not in fields and len(fields.keys() & components) > 1:
            yield stem, np.stack([fields.pop(n, 0 * rows[0].real) for n in components], 1)
    yield from fields.items()
