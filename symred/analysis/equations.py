"""How well a model's equations hold, and how they read in the system's true coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from symred.analysis.evaluation_data import EvaluationData
from symred.analysis.readable import Readable, conserved_sums, standard_errors, symbols_of
from symred.data.controls import moved
from symred.data.trajectories import Trajectories, spread
from symred.model import ReducedModel
from symred.numerics.equations import Equations
from symred.numerics.ode import jvp
from symred.numerics.pod import affine_fit

SNAPSHOTS = 25_000
AFFINE_WITHIN = 0.01
"""The share of the true coordinates' variance that an affine map of the latents may miss."""
NEGLIGIBLE_TERM = 3e-3


@dataclass(frozen=True)
class EquationFindings:
    equations: Equations
    latent: Readable
    true: Readable | None
    errors: dict[str, dict[str, float]]

    def metrics(self) -> dict[str, Any]:
        return {
            "trusted": self.equations.trusted,
            "doubts": self.equations.doubts or [],
            "rivals": [Readable.of(rival).lines() for rival in self.equations.rivals],
            "conserved": conserved_sums(self.equations),
            "standard_errors": standard_errors(self.equations),
            "terms": self.equations.terms,
            "residual": self.equations.residual,
            "latent": self.latent.lines(),
            "true_coordinates": self.true and self.true.lines(),
            "inclusion": dict(zip(self.latent.sides(), self.equations.inclusion, strict=False)),
            "errors": self.errors,
        }


def field_metrics(model: ReducedModel) -> dict[str, Any] | None:
    """The same keys for a model's equations of fields; None if it has none."""
    if not (equations := model.dynamics.field_equations):
        return None
    return {
        "trusted": equations.trusted,
        "doubts": equations.doubts,
        "rivals": [rival.lines() for rival in equations.rivals],
        "conserved": [],
        "standard_errors": {},
        "terms": equations.count,
        "residual": equations.residual,
        "latent": equations.lines(),
        "true_coordinates": None,
        "inclusion": {},
        "errors": {},
    }


def judge_equations(
    bench: EvaluationData, tests: dict[str, Trajectories]
) -> EquationFindings | None:
    if not (equations := bench.model.dynamics.equations):
        return None
    errors = {
        split: _errors(bench.model, equations, bench.model.normalisation.of(data, torch.float32))
        for split, data in tests.items()
        if data.derivatives and not equations.discrete
    }
    plain = equations.trusted and not (equations.discrete or bench.model.control_space)
    true = _in_true_coordinates(bench, equations) if plain else None
    return EquationFindings(equations, Readable.of(equations), true, errors)


def _errors(model: ReducedModel, equations: Equations, data: Trajectories) -> dict[str, float]:
    """The measure of Champion et al.: mean squares over those of the targets, in the chart."""
    assert data.derivatives
    order, sums = model.layout.order, torch.zeros(3, 2, dtype=torch.float64)
    normalisation = model.normalisation

    def encode(controls: Tensor | None, patterns: Tensor) -> Tensor:
        return model.reducer.encode_state(model.basis.project(patterns), order, controls)

    def decode(controls: Tensor | None, latents: Tensor) -> Tensor:
        return model.basis.expand(model.reducer.decode_state(latents, order, controls))

    for indices in data.chunks(spread(len(data), SNAPSHOTS)):
        x, x_rate = jvp(
            lambda s: model.chart.split(s)[0], data.read(indices), data.derivatives(indices)
        )
        controls = None
        if data.controls is not None:
            back = model.chart.group.inverse[model.chart.split(data.read(indices))[1]]
            controls = moved(model.chart.control_action, back, data.controls[indices])
        z, z_rate = jvp(partial(encode, controls), x, x_rate)
        predicted = equations.of_latents(z, controls)[:, : z.shape[1]]
        decoded, decoded_rate = jvp(partial(decode, controls), z, predicted)
        states = [normalisation.undo(values.double()).nan_to_num() for values in (decoded, x)]
        rates = [values * normalisation.scale for values in (decoded_rate, x_rate)]
        pairs = ((states[0], states[1], 0), (rates[0], rates[1], -1), (predicted, z_rate, -1))
        for row, (found, target, slot) in enumerate(pairs):
            found, target = (
                t.reshape(len(t), order, -1)[:, slot].double() for t in (found, target)
            )
            sums[row] += torch.stack([(found - target).square().sum(), target.square().sum()])
    names = ("state", "state_derivative", "latent_derivative")
    return dict(zip(names, (sums[:, 0] / sums[:, 1]).tolist(), strict=True))


def _in_true_coordinates(bench: EvaluationData, equations: Equations) -> Readable | None:
    import sympy

    model, size, order = bench.parts, len(equations.names), equations.order
    patterns = model.chart.split(bench.sample)[0]
    known = bench.presentation.true_coordinates(model.normalisation.undo(patterns))
    if len(known) != size:
        return None
    latents = model.reducer.encode_state(model.basis.project(patterns), order)
    latents = equations.variables_of(latents.double())
    true = torch.stack(list(known.values()), 1).double()
    weight, bias = affine_fit(latents[:, :size], true)
    if not ((latents[:, :size] @ weight + bias - true).var(0) <= AFFINE_WITHIN * true.var(0)).all():
        return None

    symbols, back = (
        symbols_of(equations.replace(names=list(known))),
        sympy.Matrix(weight.inverse().tolist()),
    )
    variables = list((sympy.Matrix([symbols[:size]]) - sympy.Matrix([bias.tolist()])) * back)
    variables += list(sympy.Matrix([symbols[size:]]) * back) if order == 2 else []
    sides = sympy.Matrix([equations.right_sides(variables)[:size]]) * sympy.Matrix(weight.tolist())
    values = torch.cat([true, *(rate @ weight for rate in latents.split(size, 1)[1:])], 1)
    right = [_without_negligible(sympy.expand(side), symbols, values) for side in sides]
    return Readable([(name, order) for name in known], right)


def _without_negligible(side: Any, symbols: list[Any], values: Tensor) -> Any:
    """Drop what the error of the affine map leaves behind."""
    import sympy

    def size(expression: Any) -> float:
        found = sympy.lambdify(symbols, expression, "numpy", dummify=True)(*values.T.numpy())
        return float(torch.as_tensor(found, dtype=torch.float64).square().mean().sqrt())

    floor = NEGLIGIBLE_TERM * size(side)
    kept = sympy.Add(*(term for term in sympy.Add.make_args(side) if size(term) > floor))
    waves = kept.atoms(sympy.sin, sympy.cos)
    return kept.xreplace(
        {w: w.func(_without_negligible(w.args[0], symbols, values)) for w in waves}
    )
