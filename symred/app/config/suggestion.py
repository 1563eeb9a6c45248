"""What `symred inspect` says about the symmetry of the data that it has drafted a config for."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from symred.app.config.auto import symmetry_of
from symred.app.config.resolve import make_system
from symred.app.config.sources import Table, anchored
from symred.errors import UserError
from symred.interfaces import DataSettings, System

MOST_VALUES, FEWEST_SNAPSHOTS = 1 << 22, 64
"""A first look reads this much of the data, and passes over states so large that it is fewer."""
MESH_SNAPSHOTS = 400
"""A mesh is judged at a few of its points, so only the time to read it counts."""
NEARLY = 0.03
"""A candidate that is broken by less is worth naming, though a short record cannot confirm it."""
LATER = "Once this config is right, `symred symmetry` on it looks more closely."


def suggestion(section: Table) -> Iterator[str]:
    """Lines on the symmetry that a quick search confirms, for a `[system]` section."""
    try:
        system = make_system(anchored({"system": section}, Path())["system"])
        snapshots = MESH_SNAPSHOTS if system.layout.points else MOST_VALUES // system.layout.size
        if snapshots < FEWEST_SNAPSHOTS:
            raise UserError("The states are too large for a quick look.")
        found = symmetry_of(system, _at_most(snapshots, system), thorough=False)
    except UserError:
        yield from ("The symmetry has not been sought.", LATER)
        return
    yield found.headline
    if found.used:
        yield from ("To use it, uncomment these lines:", *found.section.splitlines())
    elif likely := [one for one in found.undecided if one.broken < NEARLY][:1]:
        yield f"It nearly confirms {likely[0].name}: {likely[0].detail}."
        yield "If the physics has that symmetry, uncomment these lines:"
        yield from replace(found, table=likely[0].table).section.splitlines()
    if found.undecided:
        yield LATER


def _at_most(snapshots: int, system: System) -> DataSettings:
    try:
        system.check_data(settings := DataSettings(snapshots=snapshots))
    except UserError:  # The data has fewer.
        return DataSettings()
    return settings
