"""Files as vtk's unstructured grids. vtk only logs its errors, so here they are raised."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

from symred.errors import UserError
from symred.io.clock import time_rank
from symred.io.isolation import rehearse
from symred.io.variable import reading


@contextmanager
def raising() -> Iterator[None]:
    """Whatever vtk complains of becomes an `OSError`."""
    usual, log = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(log)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(usual)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_INFO)
    if lines := log.GetOutput().splitlines():
        raise OSError(" ".join(lines[1:2]).rpartition("): ")[2])


def read_dataset(path: Path) -> Any:
    """All that a VTK file holds, of whatever kind."""
    with reading(path), raising():
        path.open("rb").close()
        reader: Any = vtkXMLGenericDataObjectReader()
        if path.suffix.lower() == ".vtk":
            rehearse(_read_as_grid, path)
            reader = _legacy_reader(path)
        reader.SetFileName(str(path))
        reader.Update()
        return reader.GetOutputDataObject(0)


def _legacy_reader(path: Path) -> Any:
    reader = vtkDataSetReader()
    for kind in ("Scalars", "Vectors", "Tensors", "Normals", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    with path.open("rb") as file:
        header = [file.readline() for _ in range(3)]
        # Where a text ends within a number, vtk would fill the rest of that array with zeros.
        if header[-1].strip().upper() == b"ASCII":
            reader.ReadFromInputStringOn()
            reader.SetInputString(b"".join([*header, file.read(), b"\n"]))
    return reader


def _read_as_grid(path: Path) -> Any:
    return as_one_grid([read_dataset(path)], path)


def as_one_grid(datasets: Sequence[Any], source: Path) -> Any:
    """Pieces of a domain joined, without the patches of its boundary."""
    parts = [
        part
        for dataset in datasets
        for part in _leaves(dataset)
        if part.GetPointData().GetNumberOfArrays() + part.GetCellData().GetNumberOfArrays()
    ]
    if not parts:
        raise UserError(f"{source} holds no values on points or cells.")
    for part in parts:
        _require_whole(part, source)
    dimension = max(part.GetMaxSpatialDimension() for part in parts)
    first, *others = (_joined([p]) for p in parts if p.GetMaxSpatialDimension() == dimension)
    if not all(np.array_equal(vertices(first), vertices(other)) for other in others):
        return _joined([first, *others])
    kinds = (first.POINT, first.CELL)
    for other in others:  # Some solvers write the mesh once for each field.
        for own, further in ((first.GetAttributes(k), other.GetAttributes(k)) for k in kinds):
            for name, values in arrays(further).items():
                if not np.array_equal(arrays(own).get(name, values), values, equal_nan=True):
                    raise UserError(f"{source} holds two arrays '{name}' for one mesh and time.")
                own.AddArray(further.GetArray(name))
    return first


def vertices(grid: Any) -> NDArray[Any]:
    """(vertex, 3)"""
    return np.asarray(vtk_to_numpy(grid.GetPoints().GetData()))


def connectivity(grid: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The vertices of all the cells in a row, and where each cell starts in that."""
    if not grid.GetNumberOfCells():
        return np.zeros(0, int), np.zeros(1, int)
    cells = grid.GetCells()
    return vtk_to_numpy(cells.GetConnectivityArray()), vtk_to_numpy(cells.GetOffsetsArray())


def arrays(data: Any) -> dict[str, NDArray[Any]]:
    """The numeric arrays among a dataset's point, cell or field data."""
    held = (data.GetArray(index) for index in range(data.GetNumberOfArrays()))
    return {a.GetName(): vtk_to_numpy(a) for a in held if a is not None and a.GetName()}


def stored_time(dataset: Any) -> NDArray[Any] | None:
    """The time that a solver or ParaView has noted in a file, if any."""
    times = (
        values.reshape(())
        for part in (dataset, *_leaves(dataset))
        for name, values in arrays(part.GetFieldData()).items()
        if values.size == 1 and (name == "TimeValue" or time_rank(name) > 1)
    )
    return next(times, None)


def _leaves(dataset: Any) -> Iterator[Any]:
    if dataset is None:
        return
    if not dataset.IsA("vtkCompositeDataSet"):
        yield from [dataset] if dataset.GetNumberOfPoints() else []
        return
    blocks = dataset.NewIterator()
    while not blocks.IsDoneWithTraversal():
        yield from _leaves(blocks.GetCurrentDataObject())
        blocks.GoToNextItem()


def _require_whole(part: Any, source: Path) -> None:
    """vtk would crash on a cell whose vertex is not there."""
    if not part.IsA("vtkPointSet"):
        return
    surface = part.IsA("vtkPolyData") and (part.GetPolys(), part.GetLines(), part.GetVerts())
    held = surface or ([part.GetCells()] if part.IsA("vtkUnstructuredGrid") else [])
    rows = (vtk_to_numpy(cells.GetConnectivityArray()) for cells in held if cells is not None)
    count, finite = part.GetNumberOfPoints(), np.isfinite(vertices(part)).all()
    if not finite or any(((row < 0) | (row >= count)).any() for row in rows):
        raise UserError(f"{source} is damaged: its cells name points that have no position.")


def _joined(parts: Sequence[Any]) -> Any:
    if len(parts) == 1 and parts[0].IsA("vtkUnstructuredGrid"):
        return parts[0]
    append = vtkAppendFilter()
    for part in parts:
        append.AddInputData(part)
    append.Update()
    return append.GetOutput()
