"""`orbits.nc`, with the exact orbits' states; and `orbits.json`, which lists every orbit."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symred.analysis.orbits.orbit import MULTIPLIERS, Orbit
from symred.atomic import replacing, write_text
from symred.interfaces import SymmetryGroup
from symred.io.export import netcdf_states

CONVENTION = (
    "After `period`, `state` equals its image under `element`, moved forward by `shift`. "
    "At period 0 it moves at `speed`."
)


def listed(orbits: Sequence[Orbit], symmetry: SymmetryGroup) -> list[dict[str, Any]]:
    """The entries of `orbits.json`. A multiplier is a pair of its real and imaginary parts."""
    return [
        {
            "exact": orbit.exact,
            "period": orbit.period,
            "shift": orbit.shift,
            "speed": orbit.speed,
            "element": symmetry.finite.names[orbit.element],
            "residual": orbit.residual,
            "multipliers": [[value.real, value.imag] for value in orbit.multipliers],
            "step": orbit.step,
        }
        for orbit in orbits
    ]


def write_orbits(orbits: Sequence[Orbit], symmetry: SymmetryGroup, folder: Path) -> None:
    """Write both files into `folder`, in place of those of an earlier search."""
    import h5netcdf

    exact, layout = [orbit for orbit in orbits if orbit.exact], symmetry.layout
    multipliers = np.full((len(exact), MULTIPLIERS), complex(np.nan, np.nan))
    for row, orbit in zip(multipliers, exact, strict=True):
        row[: len(orbit.multipliers)] = orbit.multipliers
    with replacing(folder / "orbits.nc") as draft, h5netcdf.File(draft, "w") as file:
        file.attrs["convention"] = CONVENTION
        file.dimensions = {"orbit": len(exact), "rank": MULTIPLIERS}
        states = netcdf_states(
            file, layout, ["orbit"], np.dtype(complex if layout.complex else float)
        )
        for index, orbit in enumerate(exact):
            states[index] = orbit.state
        for name in ("period", "element", "residual", "step"):
            values = np.array(
                [getattr(o, name) for o in exact], int if name == "element" else float
            )
            file.create_variable(name, ["orbit"], data=values)
        file["element"].attrs["names"] = ", ".join(symmetry.finite.names)
        count = max(1, len(symmetry.shifts))
        if count > 1:
            file.dimensions["direction"] = count
        for name in ("shift", "speed"):
            values = np.array([getattr(o, name) or [0.0] for o in exact]).reshape(-1, count)
            dims, values = (
                (["orbit", "direction"], values) if count > 1 else (["orbit"], values[:, 0])
            )
            file.create_variable(name, dims, data=values).attrs["along"] = ", ".join(
                symmetry.shifts
            )
        for part in ("real", "imag"):
            file.create_variable(
                f"multiplier_{part}", ["orbit", "rank"], data=getattr(multipliers, part)
            )
    write_text(folder / "orbits.json", json.dumps(listed(orbits, symmetry), indent=1) + "\n")
