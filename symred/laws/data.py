"""Whether a declared symmetry fits the dynamics that the data shows."""

from collections.abc import Iterator

from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.interfaces import Finding, SymmetryGroup
from symred.laws.local_law import LocalLaw
from symred.laws.polynomial_law import PolynomialLaw
from symred.laws.recurrence import Recurrences


def data_laws(
    recorded: Trajectories, declared: SymmetryGroup, normalisation: Normalisation
) -> Iterator[Finding]:
    """One finding for each shift and each generator, from recurrences and from equations."""
    data, symmetry = normalisation.of(recorded), declared.replace(scale=normalisation.scale)
    recurrences, equations = (
        Recurrences(data, symmetry),
        (LocalLaw(recorded), PolynomialLaw(recorded)),
    )
    for column, name in enumerate(symmetry.shifts):
        yield recurrences.of_shift(f"The data obeys shifts along {name}", column)
    for name, act in symmetry.finite.generators.items():
        finding = recurrences.of_generator(law := f"The data obeys {name}", act)
        proofs = (
            equation.of_generator(law, declared.finite.generators[name]) for equation in equations
        )
        yield next(filter(None, proofs), finding) if finding.holds is not False else finding
