"""Whether a declared symmetry fits the dynamics that the data shows."""

from collections.abc import Iterator

from symred.analysis.checks.local_equation import LocalEquation
from symred.analysis.checks.polynomial_equation import PolynomialEquation
from symred.analysis.checks.recurrence import Recurrences
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.interfaces import Finding, SymmetryGroup


def data_checks(
    recorded: Trajectories, declared: SymmetryGroup, normalisation: Normalisation
) -> Iterator[Finding]:
    """One finding for each shift and each generator, from recurrences and from equations."""
    data, symmetry = normalisation.of(recorded), declared.replace(scale=normalisation.scale)
    recurrences, equations = (
        Recurrences(data, symmetry),
        (LocalEquation(recorded), PolynomialEquation(recorded)),
    )
    for column, name in enumerate(symmetry.shifts):
        yield recurrences.of_shift(f"The data obeys shifts along {name}", column)
    for name, act in symmetry.finite.generators.items():
        finding = recurrences.of_generator(law := f"The data obeys {name}", act)
        proofs = (
            equation.of_generator(law, declared.finite.generators[name]) for equation in equations
        )
        yield next(filter(None, proofs), finding) if finding.holds is not False else finding
