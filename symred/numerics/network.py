"""The one neural network that symred needs."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from symred.parts import Part

Activation = Literal["silu", "relu", "sigmoid", "tanh"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


class Network(Part):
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
