"""Whether a declared symmetry fits the dynamics that the data shows."""

from collections.abc import Iterator

from symred.data.trajectories import Trajectories
from symred.interfaces import Finding, SymmetryGroup
from symred.laws.local_law import LocalLaw
from symred.laws.recurrence import Recurrences


def data_laws(data: Trajectories, symmetry: SymmetryGroup) -> Iterator[Finding]:
    recurrences, local = Recurrences(data, symmetry), LocalLaw(data)
    for column, name in enumerate(symmetry.shifts):
        yield recurrences.of_shift(f"The data obeys shifts along {name}", column)
    for name, act in symmetry.finite.generators.items():
        finding = recurrences.of_generator(law := f"The data obeys {name}", act)
        yield (finding.holds is not False and local.of_generator(law, act)) or finding
