"""The multilayer perceptron that the built-in reducers and dynamics are made of."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.activations import ACTIVATIONS, Activation, chain_rule

__all__ = ["Activation", "Network"]


class Network(Fitted):
    """A multilayer perceptron on rows: x → σ(… σ(x W₁ + b₁) …) Wₙ + bₙ + x B.

    It holds plain tensors, and is not a `torch.nn.Module`, because a forecast calls it many
    thousand times on a few rows. On one row, the same `torch.nn.Sequential` takes about twice as
    long, as tests/benchmarks/test_fast_forms.py measures. Torch differentiates it as it does any
    function, and `tensors()` gives the parameters to train.

    Example:
        >>> network = Network.random([3, 16, 2], "silu", np.random.default_rng(0))
        >>> network(torch.zeros(5, 3)).shape
        torch.Size([5, 2])
    """

    weights: list[Tensor]
    """W of each layer, of shape (inputs, outputs)."""
    biases: list[Tensor]
    """b of each layer, of shape (outputs,)."""
    activation: Activation
    """σ, which follows every layer but the last."""
    bypass: Tensor | None = None
    """B, an optional linear map straight from the input to the output."""

    @classmethod
    def random(
        cls,
        widths: Sequence[int],
        activation: Activation,
        rng: np.random.Generator,
        output_gain: float = 1.0,
    ) -> Self:
        """An untrained network with these `widths`, from the input's to the output's.

        Weights and biases are uniform within ±1/√(inputs), as in `torch.nn.Linear`. Those of the
        last layer are then multiplied by `output_gain`.
        """

        def draw(inputs: int, *shape: int) -> Tensor:
            return torch.from_numpy(rng.uniform(-1, 1, shape) / inputs**0.5).float()

        weights = [draw(inputs, inputs, outputs) for inputs, outputs in pairwise(widths)]
        biases = [draw(inputs, outputs) for inputs, outputs in pairwise(widths)]
        weights[-1] *= output_gain
        biases[-1] *= output_gain
        return cls(weights=weights, biases=biases, activation=activation)

    @property
    def inputs(self) -> int:
        """The width of the input."""
        return self.weights[0].shape[0]

    @property
    def outputs(self) -> int:
        """The width of the output."""
        return self.weights[-1].shape[1]

    def __call__(self, rows: Tensor) -> Tensor:
        """The outputs (row, output) of the rows (row, input)."""
        activate = ACTIVATIONS[self.activation]
        hidden = torch.addmm(self.biases[0], rows, self.weights[0])
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = torch.addmm(bias, activate(hidden), weight)
        return hidden if self.bypass is None else torch.addmm(hidden, rows, self.bypass)

    def spread_over(self, rows: Tensor, sharpness: float, rng: np.random.Generator) -> Self:
        """A copy whose first layer is nonlinear where the `rows` (row, input) lie.

        The input of each unit is zero at a random row, and its standard deviation over all the
        rows is `sharpness`.
        """
        weight = self.weights[0] * sharpness / (rows @ self.weights[0]).std(0).clamp(min=1e-12)
        bias = -(rows[rng.integers(len(rows), size=weight.shape[1])] * weight.T).sum(1)
        return self.replace(weights=[weight, *self.weights[1:]], biases=[bias, *self.biases[1:]])

    def features(self, rows: Tensor) -> Tensor:
        """The last hidden layer, then the inputs: (row, feature). The output is affine in them."""
        hidden = rows
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = ACTIVATIONS[self.activation](torch.addmm(bias, hidden, weight))
        return torch.cat([hidden, rows], 1)

    def reading(self, matrix: Tensor, offset: Tensor) -> Self:
        """The network x → self.features(x) @ matrix + offset."""
        last, bypass = matrix.float().tensor_split([len(self.weights[-1])])
        weights, biases = [*self.weights[:-1], last.clone()], [*self.biases[:-1], offset.float()]
        return self.replace(weights=weights, biases=biases, bypass=bypass.clone())

    def jet(self, jets: Tensor) -> Tensor:
        """The output and its time derivatives, from the input and its time derivatives.

        `jets` has the shape (derivative, row, input), and holds x, then ẋ and perhaps ẍ. The result
        holds f, then Jẋ and perhaps Jẍ + ẋᵀHẋ, where J and H are the first and second derivatives
        of the network f. It is a faster form of nested Jacobian-vector products.
        """
        hidden = jets
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True), 1):
            value, *rates = (hidden @ weight).unbind(0)
            terms = [value + bias, *rates]
            last = layer == len(self.weights)
            hidden = torch.stack(terms if last else chain_rule(self.activation, *terms))
        return hidden if self.bypass is None else hidden + jets @ self.bypass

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
