"""The shooting equations, linearised in a small Krylov space at each node."""

from dataclasses import dataclass
from functools import cached_property, reduce

import torch
from torch import Tensor
from torch.nn.functional import pad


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

    def __getitem__(self, rows: Tensor) -> Linearisation:
        return Linearisation(self.bases[rows], self.images[rows], self.parameter_columns[rows])

    @property
    def jacobians(self) -> Tensor:
        """Each Jₖ within the Krylov spaces: (guess, node, direction, direction)."""
        return self.bases @ self.images.mT

    @property
    def monodromy(self) -> Tensor:
        """∏ Jₖ, from the first node round to itself: (guess, direction, direction)."""
        return reduce(torch.matmul, self.jacobians.roll(-1, 1).flip(1).unbind(1)).nan_to_num(
            0, 0, 0
        )

    @property
    def multipliers(self) -> Tensor:
        """The Floquet multipliers (guess, direction), largest first."""
        values: Tensor = torch.linalg.eigvals(self.monodromy)
        return values.gather(1, values.abs().argsort(1, descending=True))

    @cached_property
    def matrix(self) -> Tensor:
        """The equations within the Krylov spaces, with a last column for each parameter."""
        count, segments, size, _ = self.bases.shape
        cycle = torch.eye(segments, dtype=torch.float64).roll(1, 0)
        blocks = torch.einsum("kl,bkij->bkilj", cycle, self.jacobians)
        square = blocks.reshape(count, segments * size, -1) - torch.eye(segments * size)
        return torch.cat([square, (self.bases @ self.parameter_columns.mT).flatten(1, 2)], 2)

    def projected(self, changes: Tensor) -> Tensor:
        """The coordinates (guess, node · direction) of changes (guess, node, size) at the nodes."""
        return (self.bases @ changes[..., None]).flatten(1)

    def change(self, residuals: Tensor, damping: Tensor) -> tuple[Tensor, Tensor]:
        """The changes δx (guess, node, size) and δp (guess, 1 + shift) of a damped step.

        Within the Krylov spaces, it is the step of Levenberg and Marquardt, with each guess's own
        `damping`.
        """
        rows = self.matrix.shape[1]
        norms = self.parameter_columns.square().sum((1, 3)).sqrt().clamp(min=1e-8)
        units = pad(norms, (rows, 0), value=1)
        matrix, known = self.matrix / units[:, None], self.projected(residuals)[..., None]
        normal = matrix @ matrix.mT + damping[:, None, None] ** 2 * torch.eye(rows)
        step = -matrix.mT @ torch.cholesky_solve(known, torch.linalg.cholesky_ex(normal)[0])
        return self.completed(step[..., 0] / units, residuals)

    def completed(self, step: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """δx and δp for a `step` in the unknowns of `matrix`.

        Outside the Krylov spaces, each node moves to where the flow from the node before arrives.
        """
        inside, parameters = step.tensor_split([self.matrix.shape[1]], 1)
        inside = inside.view(*residuals.shape[:2], 1, -1)
        arriving = (
            inside.roll(1, 1) @ self.images + parameters[:, None, None] @ self.parameter_columns
        )
        arriving = arriving + residuals[:, :, None]
        return (arriving + (inside - arriving @ self.bases.mT) @ self.bases)[:, :, 0], parameters
