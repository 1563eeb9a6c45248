"""Checks of a declared symmetry and of fitted components, each of which gives a `Finding`."""

from collections.abc import Iterable

from symred.errors import UserError
from symred.interfaces import Finding


def upheld(findings: Iterable[Finding]) -> list[Finding]:
    """The findings on a declared symmetry, unless one of them refutes it."""
    kept = []
    for finding in findings:
        if finding.holds is False:
            raise UserError(
                f"The declared symmetry is refuted. This does not hold: {finding.law} "
                f"({finding.detail}). Mend or remove it under [symmetry]."
            )
        kept.append(finding)
    return kept


def confirms(findings: list[Finding]) -> bool:
    """Whether there are findings, and each one holds."""
    return bool(findings) and all(finding.holds for finding in findings)
