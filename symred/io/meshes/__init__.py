"""Meshes in the formats of VTK and XDMF, read and written through the optional library vtk."""

from importlib.util import find_spec

from symred.errors import UserError

if not find_spec("vtkmodules"):
    raise UserError('Meshes are read and written by vtk. Install it: pip install "symred[mesh]"')
