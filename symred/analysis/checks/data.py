"""Whether a declared symmetry fits the dynamics that the data shows."""

from collections.abc import Iterator
from contextlib import suppress

from symred.analysis.checks.polynomial_equation import PolynomialEquation
from symred.analysis.checks.recurrence import Recurrences
from symred.analysis.checks.symmetry import commutation_errors
from symred.data.normalisation import Normalisation
from symred.data.trajectories import Trajectories
from symred.errors import UserError
from symred.interfaces import Finding, Solver, SymmetryGroup

OBEYED, BROKEN = 0.01, 0.1
"""Shares of a step's change by which a found equation may fail to commute with a true symmetry,
since its coefficients are estimates; and by which it refutes one. Between them it cannot tell."""


def data_checks(
    recorded: Trajectories,
    declared: SymmetryGroup,
    normalisation: Normalisation,
    found: Solver | None = None,
) -> Iterator[Finding]:
    """One finding for each shift and each generator.

    Equations that were `found` behind the data decide, however far its images lie from it. Without
    them, recurrences do, and for a few variables a polynomial equation.
    """
    data, symmetry = normalisation.of(recorded), declared.normalised(normalisation)
    recurrences, polynomial = Recurrences(data, symmetry), PolynomialEquation(recorded)
    errors: dict[str, float] = {}
    with suppress(UserError):  # The solver may give up on images that no true state is like.
        errors = commutation_errors(found, declared, recorded.dt) if found else {}

    def by_equation(name: str) -> Finding | None:
        if name not in errors or not (errors[name] <= OBEYED or errors[name] >= BROKEN):
            return None
        detail = f"the data's own equation commutes with it to {errors[name]:.1e} of a step"
        return Finding(f"The data obeys {name}", errors[name] <= OBEYED, detail)

    for column, name in enumerate(action.label for action in symmetry.actions):
        yield by_equation(name) or recurrences.of_shift(f"The data obeys {name}", column)
    for name, act in symmetry.finite.generators.items():
        finding = by_equation(name) or recurrences.of_generator(f"The data obeys {name}", act)
        if finding.holds is not False:
            finding = (
                polynomial.of_generator(finding.law, declared.finite.generators[name]) or finding
            )
        yield finding
