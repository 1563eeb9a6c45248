"""`branches.nc`: the points of all branches laid end to end, and the bifurcations among them."""

from pathlib import Path
from typing import Any

import numpy as np

from symred.analysis.branches.diagram import Diagram
from symred.analysis.orbits.files import CONVENTION
from symred.analysis.orbits.orbit import MULTIPLIERS
from symred.atomic import replacing
from symred.io.export import netcdf_states


def write_diagram(diagram: Diagram, path: Path) -> None:
    """Write a NetCDF file, in place of any that is there."""
    import h5netcdf
    import h5py

    layout, lengths = diagram.layout, np.array([len(b.values) for b in diagram], int)
    firsts, found = lengths.cumsum() - lengths, diagram.bifurcations
    shifts = diagram[0].shifts.shape[1] if diagram else 0

    def joined(rows: list[Any], *shape: int) -> Any:
        return np.concatenate(rows) if rows else np.zeros((0, *shape))

    multipliers = joined([b.multipliers for b in diagram], MULTIPLIERS)
    numbers = {
        "value": (["solution"], joined([b.values for b in diagram])),
        "on_branch": (["solution"], np.arange(len(diagram)).repeat(lengths)),
        "period": (["solution"], joined([b.periods for b in diagram])),
        "unstable": (["solution"], joined([b.unstable for b in diagram])),
        "multiplier_real": (["solution", "rank"], multipliers.real),
        "multiplier_imag": (["solution", "rank"], multipliers.imag),
        "bifurcation_value": (["bifurcation"], np.array([b.value for b in found], float)),
        "bifurcation_solution": (
            ["bifurcation"],
            np.array([firsts[b.branch] + b.index for b in found], int),
        ),
    }
    if shifts:
        numbers["shift"] = ["solution", "direction"], joined([b.shifts for b in diagram])
        numbers["speed"] = ["solution", "direction"], joined([b.speeds for b in diagram])
    words = {
        "branch_kind": ("branch", [b.kind for b in diagram]),
        "branch_element": ("branch", [b.element for b in diagram]),
        "bifurcation_kind": ("bifurcation", [b.kind for b in found]),
    }
    with replacing(path) as draft, h5netcdf.File(draft, "w") as file:
        source = "the system's solver" if diagram.exact else "a model"
        file.attrs.update(parameter=diagram.along, source=source, convention=CONVENTION)
        for dims, values in numbers.values():
            new = zip(dims, values.shape, strict=True)
            file.dimensions.update({dim: size for dim, size in new if dim not in file.dimensions})
        file.dimensions["branch"] = len(diagram)
        for name, (dims, values) in numbers.items():
            file.create_variable(name, dims, data=values)
        for name, (dim, texts) in words.items():
            file.create_variable(name, [dim], h5py.string_dtype())[:] = np.array(texts, object)
        kind = np.dtype(complex if layout.complex else float)
        states = netcdf_states(file, layout, ["solution"], kind)
        for first, branch in zip(firsts, diagram, strict=True):
            states[first : first + len(branch.states)] = branch.states
