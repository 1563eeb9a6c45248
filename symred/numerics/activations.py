"""The nonlinearities of a network, and how time derivatives pass through them."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

Activation = Literal["silu", "relu", "sigmoid", "tanh"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "silu": torch.nn.functional.silu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def chain_rule(activation: Activation, a: Tensor, *rates: Tensor) -> list[Tensor]:
    """σ(a), then σ'ȧ if `rates` holds ȧ, and then σ''ȧ² + σ'ä if it holds ä too.

    All have the shape of `a`.

    Example:
        >>> chain_rule("tanh", torch.tensor(0.0), torch.tensor(2.0))
        [tensor(0.), tensor(2.)]
    """
    terms = [ACTIVATIONS[activation](a)]
    if rates:
        first, second = _derivatives(activation, a, terms[0])
        terms.append(first * rates[0])
    if len(rates) > 1:
        terms.append(second() * rates[0].square() + first * rates[1])
    return terms


def _derivatives(
    activation: Activation, a: Tensor, value: Tensor
) -> tuple[Tensor, Callable[[], Tensor]]:
    """σ'(a), and a function that gives σ''(a), which only equations of second order need.

    These are written out because `torch.func.jvp` makes a gradient through them take two to
    five times as long, as tests/benchmarks/test_fast_forms.py measures.
    """
    match activation:
        case "silu":
            s = a.sigmoid()
            return s + value * (1 - s), lambda: s * (1 - s) * (2 + a * (1 - 2 * s))
        case "relu":
            return (a > 0).to(a), lambda: torch.zeros_like(a)
        case "sigmoid":
            return value * (1 - value), lambda: value * (1 - value) * (1 - 2 * value)
        case "tanh":
            return 1 - value * value, lambda: -2 * value * (1 - value * value)
