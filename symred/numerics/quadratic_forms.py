"""Polynomials of degree two in many variables, as quadratic forms of the rows y = (1, x)."""

from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.fitted import Fitted


class QuadraticForms(Fitted):
    """One polynomial Σ yᵢ yⱼ Wᵢⱼ for each output.

    Example:
        >>> one_plus_square = QuadraticForms.of(torch.tensor([[1.0], [0.0], [1.0]]), inputs=1)
        >>> one_plus_square(torch.tensor([[3.0]]))
        tensor([[10.]])
    """

    weights: Tensor
    """W, of shape (1 + input, output, 1 + input)."""

    @classmethod
    def of(cls, coefficients: Tensor, inputs: int) -> Self:
        """From the coefficients (monomial, output) of the `monomials`."""
        weights = coefficients.new_zeros(1 + inputs, coefficients.shape[1], 1 + inputs)
        first, second = torch.triu_indices(1 + inputs, 1 + inputs)
        weights[first, :, second] = coefficients
        return cls(weights=weights)

    def __call__(self, rows: Tensor) -> Tensor:
        """The values (row, output) at the rows (row, input)."""
        constant, linear, products = self._by_degree
        slopes = linear.addmm(rows, products).view(len(rows), rows.shape[1], len(constant))
        return constant.baddbmm(rows[:, None], slopes)[:, 0]

    @cached_property
    def _by_degree(self) -> tuple[Tensor, Tensor, Tensor]:
        """c, A and H of c + x (A + x H), laid out so that a call is two products of matrices."""
        weights = self.weights.transpose(1, 2)
        linear = weights[0, 1:] + weights[1:, 0]
        return weights[0, 0].clone(), linear.flatten(), weights[1:, 1:].flatten(1).contiguous()


def monomials(rows: Tensor) -> Tensor:
    """1, each xᵢ, and each xᵢxⱼ with i ≤ j, for rows x of shape (..., input)."""
    ones = _with_one(rows)
    return torch.cat([ones[..., i, None] * ones[..., i:] for i in range(ones.shape[-1])], -1)


def on_monomials(matrix: Tensor) -> Tensor:
    """The matrix that acts on the `monomials` as this one does on the rows (1, x)."""
    first, second = torch.triu_indices(*matrix.shape)
    products: Tensor = matrix[first][:, first] * matrix[second][:, second]
    swapped = matrix[second][:, first] * matrix[first][:, second]
    return products.where((first == second)[:, None], products + swapped)


def _with_one(rows: Tensor) -> Tensor:
    return torch.nn.functional.pad(rows, (1, 0), value=1)
