"""The multilayer perceptron that the built-in reducers and dynamics are made of."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from symred.fitted import Fitted
from symred.numerics.activations import ACTIVATIONS, Activation, chain_rule

__all__ = ["Activation", "Network", "Units", "plain"]

Units = Literal[Activation, "swiglu"]
"""What hidden layers are made of: plain units with an activation, or gated ones."""
ROWS_AT_ONCE = 4096


def plain(units: Units) -> Activation:
    """The activation within these units."""
    return "silu" if units == "swiglu" else units


class Network(Fitted):
    """A multilayer perceptron on rows: x → σ(… σ(x W₁ + b₁) …) Wₙ + bₙ + x B.

    In a `gated` one, each hidden layer is σ(a) · b, where a and b are two affine maps of the layer
    before (Shazeer 2020), and every layer also reads x. A few such units give the products that
    the laws of fluids and waves are made of, which plain units can only approximate.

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
    gated: bool = False
    """If so, the columns of a hidden layer's W give a and then b, and each W ends in rows for x."""
    limits: list[Tensor] = []
    """If there are any, the corners (2, units) of a box that each hidden layer is clipped to."""

    @classmethod
    def random(
        cls,
        widths: Sequence[int],
        units: Units,
        rng: np.random.Generator,
        output_gain: float = 1.0,
    ) -> Self:
        """An untrained network with these `widths`, from the input's to the output's.

        Weights and biases are uniform within ±1/√(inputs), as in `torch.nn.Linear`. Those of the
        last layer are then multiplied by `output_gain`.
        """

        def draw(inputs: int, *shape: int) -> Tensor:
            return torch.from_numpy(rng.uniform(-1, 1, shape) / inputs**0.5).float()

        gated = units == "swiglu"
        reads = [widths[0], *(width + gated * widths[0] for width in widths[1:-1])]
        gives = [*((1 + gated) * width for width in widths[1:-1]), widths[-1]]
        shapes = list(zip(reads, gives, strict=True))
        weights = [draw(inputs, inputs, outputs) for inputs, outputs in shapes]
        biases = [draw(inputs, outputs) for inputs, outputs in shapes]
        weights[-1] *= output_gain
        biases[-1] *= output_gain
        return cls(weights=weights, biases=biases, activation=plain(units), gated=gated)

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
        hidden = torch.addmm(self.biases[0], rows, self.weights[0])
        for layer in range(1, len(self.weights)):
            hidden = self._next(layer, hidden, rows)
        return hidden if self.bypass is None else torch.addmm(hidden, rows, self.bypass)

    def limited_to(self, rows: Tensor) -> Self:
        """A copy that is the same at the `rows` (row, input), and grows linearly far from them.

        Each gated layer squares the growth of the one before, which would fling a forecast away
        once it left the data. So each unit is held to the range that it has over the rows. With a
        margin of a quarter around that range, 3% of long forecasts of Kolmogorov flow strayed.
        """
        if not self.gated or len(self.weights) == 1:
            return self
        unlimited = self.replace(limits=[])
        extremes: list[Tensor] = []
        for part in rows.split(ROWS_AT_ONCE):
            hidden = [torch.addmm(self.biases[0], part, self.weights[0])]
            for layer in range(1, len(self.weights) - 1):
                hidden.append(unlimited._next(layer, hidden[-1], part))
            extremes += torch.cat(hidden, 1).aminmax(dim=0)
        box = torch.stack(torch.stack(extremes).aminmax(dim=0))
        layers = box.split([len(bias) for bias in self.biases[:-1]], 1)
        return self.replace(limits=[layer.contiguous() for layer in layers])

    def _next(self, layer: int, hidden: Tensor, rows: Tensor) -> Tensor:
        """What a layer gives, from what the one before gave. Neither is activated."""
        activate = ACTIVATIONS[self.activation]
        if self.limits:
            hidden = hidden.clamp(*self._corners[layer - 1])
        if self.gated:
            gate, value = hidden.chunk(2, 1)
            hidden = torch.cat([activate(gate) * value, rows], 1)
        else:
            hidden = activate(hidden)
        return torch.addmm(self.biases[layer], hidden, self.weights[layer])

    @cached_property
    def _corners(self) -> list[tuple[Tensor, ...]]:
        return [box.unbind() for box in self.limits]

    def spread_over(self, rows: Tensor, sharpness: float, rng: np.random.Generator) -> Self:
        """A copy whose first layer is nonlinear where the `rows` (row, input) lie.

        The input of each unit is zero at a random row, and its standard deviation over all the
        rows is `sharpness`.
        """
        weight = self.weights[0] * sharpness / (rows @ self.weights[0]).std(0).clamp(min=1e-12)
        bias = -(rows[rng.integers(len(rows), size=weight.shape[1])] * weight.T).sum(1)
        return self.replace(weights=[weight, *self.weights[1:]], biases=[bias, *self.biases[1:]])

    def features(self, rows: Tensor) -> Tensor:
        """The last hidden layer, then the inputs: (row, feature). The output is affine in them.

        Like `reading` and `jet`, it is for plain units.
        """
        assert not self.gated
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
        assert not self.gated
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
        for layer in range(len(weights) if self.gated else 1):
            others, reading = weights[layer].tensor_split([-self.inputs])
            weights[layer] = torch.cat([others, matrix @ reading])
            biases[layer] = biases[layer] + offset @ reading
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
