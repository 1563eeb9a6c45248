"""The shooting equations, linearised in a small Krylov space at each node."""

from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor


@dataclass(frozen=True)
class Linearisation:
    """How the ends of all segments change with the nodes, the period and the shifts.

    With Jₖ the Jacobian of the segment that ends at node k, Pₖ its derivative by the period and the
    shifts p, and rₖ its residual, a Newton step solves Jₖ δxₖ₋₁ - δxₖ + Pₖ δp = -rₖ at every node.
    """

    bases: Tensor
    """The orthonormal basis of each node's Krylov space: (guess, node, direction, size)."""
    images: Tensor
    """Jₖ times each basis vector of the node before, in the shape of `bases`."""
    parameter_columns: Tensor
    """Pₖ, of shape (guess, node, 1 + shift, size)."""

    def __getitem__(self, rows: Tensor) -> "Linearisation":
        return Linearisation(self.bases[rows], self.images[rows], self.parameter_columns[rows])

    @property
    def jacobians(self) -> Tensor:
        """Each Jₖ within the Krylov spaces: (guess, node, direction, direction)."""
        return self.bases @ self.images.mT

    @property
    def multipliers(self) -> Tensor:
        """The Floquet multipliers (guess, direction), largest first: the eigenvalues of ∏ Jₖ."""
        monodromy = reduce(torch.matmul, self.jacobians.flip(1).unbind(1))
        values: Tensor = torch.linalg.eigvals(monodromy.nan_to_num(0, 0, 0))
        return values.gather(1, values.abs().argsort(1, descending=True))

    def change(self, residuals: Tensor, damping: Tensor) -> tuple[Tensor, Tensor]:
        """The changes δx (guess, node, size) and δp (guess, 1 + shift) of a damped step.

        Within the Krylov spaces, it is the step of Levenberg and Marquardt, with each guess's own
        `damping`. Outside them, each node moves to where the flow from the node before arrives.
        """
        matrix, units = self._matrix
        known = (self.bases @ residuals[..., None]).flatten(1, 2)
        normal = matrix @ matrix.mT + damping[:, None, None] ** 2 * torch.eye(matrix.shape[1])
        step = -matrix.mT @ torch.cholesky_solve(known, torch.linalg.cholesky_ex(normal)[0])
        inside, parameters = step[..., 0].tensor_split([matrix.shape[1]], 1)
        inside, parameters = inside.view(*residuals.shape[:2], 1, -1), parameters / units
        arriving = (
            inside.roll(1, 1) @ self.images + parameters[:, None, None] @ self.parameter_columns
        )
        arriving = arriving + residuals[:, :, None]
        return (arriving + (inside - arriving @ self.bases.mT) @ self.bases)[:, :, 0], parameters

    @cached_property
    def _matrix(self) -> tuple[Tensor, Tensor]:
        """The equations' matrix, and the norms by which its last columns were divided."""
        count, segments, size, _ = self.bases.shape
        cycle = torch.eye(segments, dtype=torch.float64).roll(1, 0)
        blocks = torch.einsum("kl,bkij->bkilj", cycle, self.jacobians)
        square = blocks.reshape(count, segments * size, -1) - torch.eye(segments * size)
        units = self.parameter_columns.square().sum((1, 3)).sqrt().clamp(min=1e-8)
        columns = (self.bases @ self.parameter_columns.mT).flatten(1, 2) / units[:, None]
        return torch.cat([square, columns], 2), units
