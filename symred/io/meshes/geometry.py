"""From a grid's cells to the points of a layout, and back."""

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import (
    VTK_LINE,
    VTK_TETRA,
    VTK_TRIANGLE,
    vtkCellArray,
    vtkUnstructuredGrid,
)
from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader, vtkXMLUnstructuredGridWriter

from symred.data.points import COORDINATES, POINT_AXIS, Points
from symred.io.meshes.datasets import arrays, connectivity, vertices
from symred.numerics.simplices import FLAT, sizes

CELL_AXIS = "cell"
SIMPLICES = {2: VTK_LINE, 3: VTK_TRIANGLE, 4: VTK_TETRA}
"""By the number of corners."""


@dataclass(frozen=True)
class Cells:
    """A grid without its values. Equal ones share the work of finding their points."""

    digest: str
    grid: Any = field(compare=False)

    @classmethod
    def of(cls, grid: Any) -> Self:
        """The cells of an unstructured grid."""
        bare, digest = vtkUnstructuredGrid(), hashlib.sha256(vertices(grid).tobytes())
        bare.CopyStructure(grid)
        digest.update(connectivity(grid)[0].tobytes())
        return cls(digest.hexdigest(), bare)


@lru_cache(2)
def points_of(cells: Cells, axis: str) -> Points:
    """The vertices or the cells' centres, without the coordinates that are the same for all."""
    grid, places = cells.grid, vertices(cells.grid).astype(float)
    members, starts = connectivity(grid)
    mesh, (simplices, owners) = _as_bytes(grid), _simplices(grid)
    if not len(simplices):
        rows = {COORDINATES[i]: places[:, i] for i in _varying(places)}
        return Points.scattered(rows or {"x": places[:, 0]}).replace(mesh=mesh)
    counts, parts = np.diff(starts), sizes(places[simplices])
    volumes = np.bincount(owners, parts, len(counts))
    if axis == POINT_AXIS:
        positions = places
        weights = np.bincount(members, np.repeat(volumes / counts.clip(1), counts), len(places))
    else:
        positions, weights = (
            np.add.reduceat(places[members], starts[:-1]) / counts[:, None],
            volumes,
        )
    kept = _varying(positions)
    for flat in {0, 1, 2} - set(kept) if simplices.shape[1] > len(kept) + 1 else ():
        simplices, owners = _lowest_faces(places[:, flat], simplices, owners)
    at_cells = {"vertices": places[:, kept], "owners": owners} if axis == CELL_AXIS else {}
    numbers = {"positions": positions[:, kept], "weights": weights, "simplices": simplices}
    tensors = {name: torch.from_numpy(array.copy()) for name, array in (numbers | at_cells).items()}
    return Points.parse(
        {"axis": axis, "names": [COORDINATES[i] for i in kept], "mesh": mesh} | tensors
    )


def grid_of(points: Points) -> Any:
    """The user's own mesh, or else the simplices between their points."""
    if points.mesh is not None:
        reader = vtkXMLUnstructuredGridReader()
        reader.ReadFromInputStringOn()
        reader.SetInputString(points.mesh.numpy().tobytes().decode())
        reader.Update()
        return reader.GetOutput()
    named = set(points.names) <= set(COORDINATES)
    columns = [COORDINATES.index(name) if named else i for i, name in enumerate(points.names)]
    places, corners = np.zeros((len(points), 3)), points.simplices.shape[1]
    places[:, columns] = points.positions.numpy()
    grid, nodes, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
    nodes.SetData(numpy_to_vtk(places, deep=True))
    members = points.simplices.long().numpy().ravel()
    cells.SetData(corners, numpy_to_vtkIdTypeArray(members, deep=True))
    grid.SetPoints(nodes)
    grid.SetCells(SIMPLICES[corners], cells)
    return grid


def _simplices(grid: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The cells of the highest dimension, cut into simplices; and the cell of each."""
    if not (dimension := grid.GetNumberOfCells() and grid.GetMaxSpatialDimension()):
        return np.zeros((0, 1), np.int32), np.zeros(0, np.int32)
    numbered, cutter = vtkUnstructuredGrid(), vtkDataSetTriangleFilter()
    numbered.CopyStructure(grid)
    numbers = numpy_to_vtk(np.arange(grid.GetNumberOfCells(), dtype=np.int32), deep=True)
    numbers.SetName(CELL_AXIS)
    numbered.GetCellData().AddArray(numbers)
    cutter.SetInputData(numbered)
    cutter.Update()
    members, starts = connectivity(cutter.GetOutput())
    full = np.flatnonzero(np.diff(starts) == dimension + 1)
    simplices = members[starts[full, None] + np.arange(dimension + 1)]
    return simplices.astype(np.int32), arrays(cutter.GetOutput().GetCellData())[CELL_AXIS][full]


def _varying(positions: NDArray[Any]) -> list[int]:
    extents = np.ptp(positions, axis=0)
    rounding = FLAT * np.minimum(abs(positions).max(0), 1e3 * extents.max()).clip(extents.max())
    return list(np.flatnonzero(extents > rounding).tolist())


def _lowest_faces(
    heights: NDArray[Any], simplices: NDArray[Any], owners: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The floor of a mesh that is one cell thick, as finite-volume solvers hold a plane."""
    low = heights[simplices] < (heights.min() + heights.max()) / 2
    standing = low.sum(1) == (corners := simplices.shape[1] - 1)
    return simplices[standing][low[standing]].reshape(-1, corners), owners[standing]


def _as_bytes(grid: Any) -> torch.Tensor:
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(grid)
    writer.SetDataModeToBinary()
    writer.WriteToOutputStringOn()
    writer.Write()
    return torch.frombuffer(bytearray(writer.GetOutputString().encode()), dtype=torch.uint8)
