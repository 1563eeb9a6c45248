"""The one neural network that symred needs."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from symred.fitted import Fitted

Activation = Literal["silu", "relu", "sigmoid", "tanh"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def _silu_slopes(a: Tensor, value: Tensor) -> tuple[Tensor, Callable[[], Tensor]]:
    s = a.sigmoid()
    return s + value * (1 - s), lambda: s * (1 - s) * (2 + a * (1 - 2 * s))


# From the input and the value: the first derivative, and the second on demand.
_SLOPES: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Callable[[], Tensor]]]] = {
    "silu": _silu_slopes,
    "relu": lambda a, _: ((a > 0).to(a), lambda: torch.zeros_like(a)),
    "sigmoid": lambda _, s: (s * (1 - s), lambda: s * (1 - s) * (1 - 2 * s)),
    "tanh": lambda _, t: (1 - t * t, lambda: -2 * t * (1 - t * t)),
}


class Network(Fitted):
    """A multilayer perceptron on rows, plus an optional linear `bypass` from input to output."""

    weights: list[Tensor]
    biases: list[Tensor]
    activation: Activation
    bypass: Tensor | None = None

    @classmethod
    def random(
        cls,
        widths: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        output_gain: float = 1.0,
    ) -> Self:
        """Weights and biases uniform within ±1/√(inputs); the last layer's times `output_gain`."""

        def draw(inputs: int, *shape: int) -> Tensor:
            return torch.from_numpy(rng.uniform(-1, 1, shape) / inputs**0.5).float()

        weights = [draw(inputs, inputs, outputs) for inputs, outputs in pairwise(widths)]
        biases = [draw(inputs, outputs) for inputs, outputs in pairwise(widths)]
        weights[-1] *= output_gain
        biases[-1] *= output_gain
        return cls(weights=weights, biases=biases, activation=activation)

    @property
    def inputs(self) -> int:
        return self.weights[0].shape[0]

    @property
    def outputs(self) -> int:
        return self.weights[-1].shape[1]

    def __call__(self, rows: Tensor) -> Tensor:
        activate = _ACTIVATIONS[self.activation]
        hidden = torch.addmm(self.biases[0], rows, self.weights[0])
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = torch.addmm(bias, activate(hidden), weight)
        return hidden if self.bypass is None else torch.addmm(hidden, rows, self.bypass)

    def spread_over(self, rows: Tensor, sharpness: float, rng: np.random.Generator) -> Self:
        """With each first unit bending at a random row, its input's deviation `sharpness`."""
        weight = self.weights[0] * sharpness / (rows @ self.weights[0]).std(0).clamp(min=1e-12)
        bias = -(rows[rng.integers(len(rows), size=weight.shape[1])] * weight.T).sum(1)
        return self.replace(weights=[weight, *self.weights[1:]], biases=[bias, *self.biases[1:]])

    def features(self, rows: Tensor) -> Tensor:
        """The last hidden layer, then the inputs: the output is an affine map of these."""
        hidden = rows
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = _ACTIVATIONS[self.activation](torch.addmm(bias, hidden, weight))
        return torch.cat([hidden, rows], 1)

    def reading(self, matrix: Tensor, offset: Tensor) -> Self:
        """The network x → self.features(x) @ matrix + offset."""
        last, bypass = matrix.float().tensor_split([len(self.weights[-1])])
        weights, biases = [*self.weights[:-1], last.clone()], [*self.biases[:-1], offset.float()]
        return self.replace(weights=weights, biases=biases, bypass=bypass.clone())

    def jet(self, jets: Tensor) -> Tensor:
        """Carry (derivative, row, input) through: values, then one or two time derivatives."""
        hidden = jets
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True), 1):
            value, *rates = (hidden @ weight).unbind(0)
            terms = [value + bias, *rates]
            hidden = torch.stack(terms if layer == len(self.weights) else self._chain_rule(*terms))
        return hidden if self.bypass is None else hidden + jets @ self.bypass

    def _chain_rule(self, value: Tensor, *rates: Tensor) -> list[Tensor]:
        """(σ(a), σ'ȧ, σ''ȧ² + σ'ä), as far as derivatives are given."""
        terms = [_ACTIVATIONS[self.activation](value)]
        if rates:
            slope, bend = _SLOPES[self.activation](value, terms[0])
            terms.append(slope * rates[0])
        if len(rates) > 1:
            terms.append(bend() * rates[0].square() + slope * rates[1])
        return terms

    def after(self, matrix: Tensor, offset: Tensor) -> Self:
        """The network x → self(x @ matrix + offset)."""
        weights, biases = [w.clone() for w in self.weights], [b.clone() for b in self.biases]
        weights[0], biases[0] = matrix @ weights[0], biases[0] + offset @ weights[0]
        if self.bypass is None:
            return self.replace(weights=weights, biases=biases)
        biases[-1] = biases[-1] + offset @ self.bypass
        return self.replace(weights=weights, biases=biases, bypass=matrix @ self.bypass)

    def then(self, matrix: Tensor, offset: Tensor) -> Self:
        """The network x → self(x) @ matrix + offset."""
        weights, biases = [w.clone() for w in self.weights], [b.clone() for b in self.biases]
        weights[-1], biases[-1] = weights[-1] @ matrix, biases[-1] @ matrix + offset
        bypass = None if self.bypass is None else self.bypass @ matrix
        return self.replace(weights=weights, biases=biases, bypass=bypass)
