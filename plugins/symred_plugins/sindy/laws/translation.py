"""Between the search's `Law` and the `Equations` that a model stores."""

import re
from collections.abc import Sequence

import numpy as np
import torch

from symred.numerics.compiled import Array
from symred.numerics.equations import Equations
from symred.numerics.library import Formula, Library
from symred_plugins.sindy.laws.law import Entry, Factor, Law, product
from symred_plugins.sindy.measurements.record import Record


def equations_of(
    law: Law, record: Record, names: Sequence[str], errors: Array | None = None, phases: int = 0
) -> Equations:
    """The law in stored form, with the `errors` of its parameters. Equations past the state's
    variables are those of the `phases`."""
    size = len(record.centre)
    first = record.size - len(names)
    errors = np.zeros(len(law.parameters)) if errors is None else errors
    parts = [*zip(law.atoms, law.weights, errors, strict=False), (law.known, 1.0, 0.0)]
    used = {entry.term for atom, *_ in parts for entry in atom if entry.equation >= first}
    terms = sorted(used, key=lambda term: (any(f.variable is None for f in term), len(term), term))
    coefficients, variances = np.zeros((2, len(terms), len(names) + phases))
    for atom, weight, error in parts:
        for term, equation, share in atom:
            if equation >= first:
                coefficients[terms.index(term), equation - first] += weight * share
                variances[terms.index(term), equation - first] += (error * share) ** 2

    table = _table(size)
    others = list(dict.fromkeys(f for term in terms for f in term if f not in table))
    rest = iter(errors[len(law.atoms) :].tolist())
    spreads = {factor: [next(rest) for _ in factor.constants] for factor in law.factors}
    factors = torch.zeros(len(terms), max([1, *map(len, terms)]), dtype=torch.long)
    for row, term in zip(factors, terms, strict=True):
        row[: len(term)] = torch.tensor([[*table, *others].index(factor) + 1 for factor in term])
    library = Library(
        variables=size,
        factors=factors,
        centre=torch.from_numpy(record.centre) if record.centre.any() else None,
        formulas=[
            Formula(text=f.text, constants=list(f.constants), errors=spreads.get(f, []))
            for f in others
        ],
    )
    return Equations(
        library=library,
        coefficients=torch.from_numpy(coefficients),
        errors=torch.from_numpy(variances**0.5),
        names=list(names),
        order=record.order,
        parameters=list(record.space.parameters),
        inputs=list(record.space.inputs),
        discrete=record.discrete,
    )


def entries_of(equations: Equations) -> list[Entry]:
    """Each coefficient of the latents' equations with its term."""
    library, count = equations.library, len(equations.names)
    table = [*_table(library.variables), *(Factor(_fixed(f)) for f in library.formulas)]
    return [
        Entry(product(table[i - 1] for i in term if i), equations.size - count + equation, value)
        for term, row in zip(library.factors.tolist(), equations.coefficients.tolist(), strict=True)
        for equation, value in enumerate(row[:count])
        if value
    ]


def _table(size: int) -> list[Factor]:
    """The factors that every `Library` has, after 1."""
    return [Factor(form.format(i)) for form in ("x{}", "sin(x{})", "cos(x{})") for i in range(size)]


def _fixed(formula: Formula) -> str:
    """Its text with the constants written out."""
    return re.sub(
        r"\bk(\d+)", lambda match: f"({formula.constants[int(match[1])]!r})", formula.text
    )
