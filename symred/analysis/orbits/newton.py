"""Newton-Krylov for multiple shooting, on a whole batch of loops at once.

Each node has a Krylov space of its own, fed by the flow from the node before it. These soon hold
the few directions that the flow does not crush, however many legs there are. Within them the step
is a damped least-squares one, which also needs no phase condition; outside them it is the flow's
own.

A step is bounded, but need not lower the residual: orbits lie at the end of long, curved valleys,
which a monotone method creeps along. Corrections with the same linearisation lead back down.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import torch
from torch import Tensor

from symred.analysis.orbits.loops import Loops, shift_directions
from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow

NUDGE = 1e-7
LINEARISATIONS, CORRECTIONS = 8, 12
LONGEST_STEP, LOST = 0.2, 0.1
"""A step's greatest length, and the residual at which a loop is given up: of the states' size."""
LEAST_DAMPING, CORRECTIONS_DAMPING = 1e-5, 0.05
USEFUL = 0.6
"""Corrections go on while each leaves at most this share of the residual."""
MOST_STRETCH = 0.1
"""Of the period, in one step."""


@dataclass(frozen=True)
class _Linearisation:
    bases: Tensor
    """(loop, node, direction, size), orthonormal."""
    images: Tensor
    """What arrives at each node from the basis of the node before it."""
    closures: Tensor
    """(loop, node, 1 + shift, size): what arrives for a change of the period, and of each shift."""

    def __getitem__(self, rows: Tensor) -> "_Linearisation":
        return _Linearisation(self.bases[rows], self.images[rows], self.closures[rows])

    @property
    def jacobians(self) -> Tensor:
        return self.bases @ self.images.mT

    @property
    def multipliers(self) -> Tensor:
        """Largest first."""
        monodromy = reduce(torch.matmul, self.jacobians.flip(1).unbind(1))
        values: Tensor = torch.linalg.eigvals(monodromy.nan_to_num(0, 0, 0))
        return values.gather(1, values.abs().argsort(1, descending=True))

    def change(self, residuals: Tensor, damping: Tensor) -> tuple[Tensor, Tensor]:
        """Of the nodes; and of the period and the shifts."""
        matrix, units = self._matrix
        known = (self.bases @ residuals[..., None]).flatten(1, 2)
        normal = matrix @ matrix.mT + damping[:, None, None] ** 2 * torch.eye(matrix.shape[1])
        step = -matrix.mT @ torch.cholesky_solve(known, torch.linalg.cholesky_ex(normal)[0])
        inside, closing = step[..., 0].tensor_split([matrix.shape[1]], 1)
        inside, closing = inside.view(*residuals.shape[:2], 1, -1), closing / units
        arriving = inside.roll(1, 1) @ self.images + closing[:, None, None] @ self.closures
        arriving = arriving + residuals[:, :, None]
        return (arriving + (inside - arriving @ self.bases.mT) @ self.bases)[:, :, 0], closing

    @cached_property
    def _matrix(self) -> tuple[Tensor, Tensor]:
        count, legs, size, _ = self.bases.shape
        cycle = torch.eye(legs, dtype=torch.float64).roll(1, 0)
        blocks = torch.einsum("kl,bkij->bkilj", cycle, self.jacobians)
        square = blocks.reshape(count, legs * size, -1) - torch.eye(legs * size)
        units = self.closures.square().sum((1, 3)).sqrt().clamp(min=1e-8)
        columns = (self.bases @ self.closures.mT).flatten(1, 2) / units[:, None]
        return torch.cat([square, columns], 2), units


@dataclass(frozen=True)
class Newton:
    flow: Flow
    rough: Flow
    """A cheaper flow that is good enough for derivatives."""
    symmetry: SymmetryGroup
    directions: int
    size: float
    """How far states usually are from their mean."""

    def converge(self, loops: Loops, tolerance: float) -> tuple[Loops, Tensor, Tensor]:
        """The loops as far as they get, their relative residuals, and their Floquet multipliers.

        Those are of the last linearisation, and so accurate if a loop began nearly closed.
        """
        rows = torch.arange(len(loops))
        loops, residuals = loops[rows], self._residuals(loops)
        multipliers = torch.zeros(len(loops), self.directions, dtype=torch.complex128)
        for _ in range(LINEARISATIONS):
            if len(rows):
                linear = self._linearised(loops[rows], residuals[rows])
                multipliers[rows] = linear.multipliers
                loops[rows], residuals[rows] = self._step(
                    linear, loops[rows], residuals[rows], tolerance
                )
                norms = self._norms(residuals[rows])
                rows = rows[(norms > tolerance) & (norms < LOST)]
        return loops, self._norms(residuals), multipliers

    def _step(
        self, linear: _Linearisation, loops: Loops, residuals: Tensor, tolerance: float
    ) -> tuple[Loops, Tensor]:
        damping = torch.full_like(loops.period, LEAST_DAMPING)
        change = linear.change(residuals, damping)
        while (long := (self._norms(change[0]) > LONGEST_STEP) & (damping < 1)).any():
            damping[long] = (2.5 * damping[long]).clamp(min=1e-3)
            change = linear.change(residuals, damping)
        loops = self._moved(loops, *change)
        rows, residuals = torch.arange(len(loops)), self._residuals(loops)
        # After a long step, the linearisation is too far off to be trusted in weak directions.
        damping = damping.maximum((2 * self._norms(change[0])).clamp(max=CORRECTIONS_DAMPING))
        going = self._norms(residuals) > tolerance
        for _ in range(CORRECTIONS):
            if not going.any():
                break
            rows, linear = (rows, linear) if going.all() else (rows[going], linear[going])
            trial = self._moved(loops[rows], *linear.change(residuals[rows], damping[rows]))
            missed = self._residuals(trial)
            left = self._norms(missed) / self._norms(residuals[rows])
            loops[rows[left < 1]], residuals[rows[left < 1]] = trial[left < 1], missed[left < 1]
            going = (left < USEFUL) & (self._norms(missed) > tolerance)
        return loops, residuals

    def _linearised(self, loops: Loops, seeds: Tensor) -> _Linearisation:
        def arrivals(**changes: Tensor) -> Tensor:
            return replace(loops, **changes).arrivals(self.rough, self.symmetry).flatten(2)

        base, nudge = arrivals(), NUDGE * self.size
        bases = seeds.new_zeros(*seeds.shape[:2], self.directions, seeds.shape[2])
        # A trace of noise gives even a loop that is closed exactly something to start from.
        noise = torch.randn(seeds.shape, generator=torch.Generator().manual_seed(0))
        images, fresh = torch.zeros_like(bases), seeds + 1e-16 * self.size * noise
        for j in range(self.directions):
            bases[:, :, j] = _orthonormal(fresh, bases[:, :, :j])
            nudged = loops.nodes + nudge * bases[:, :, j].view_as(loops.nodes)
            fresh = images[:, :, j] = ((arrivals(nodes=nudged) - base) / nudge).nan_to_num(0, 0, 0)
        longer = NUDGE * loops.period
        closures = seeds.new_zeros(*seeds.shape[:2], 1 + loops.shift.shape[1], seeds.shape[2])
        rates = (arrivals(period=loops.period + longer) - base) / longer[:, None, None]
        closures[:, :, 0] = rates.nan_to_num(0, 0, 0) * ~loops.steady[:, None, None]
        turns = self._turns[self.symmetry.finite.inverse[loops.element]]
        closing = base[:, 0].view_as(loops.nodes[:, 0])
        closures[:, 0, 1:] = -shift_directions(self.symmetry, closing, turns.mT)
        return _Linearisation(bases, images, closures)

    def _moved(self, loops: Loops, nodes: Tensor, closing: Tensor) -> Loops:
        stretched = torch.where(loops.leg > 0, loops.durations[:, -1], loops.period)
        share = (MOST_STRETCH * stretched / closing[:, 0].abs()).clamp(max=1)[:, None]
        nodes, closing = (share[..., None] * nodes).nan_to_num(), (share * closing).nan_to_num()
        return replace(
            loops,
            nodes=loops.nodes + nodes.view_as(loops.nodes),
            period=loops.period + closing[:, 0],
            shift=loops.shift + closing[:, 1:],
        )

    def _residuals(self, loops: Loops) -> Tensor:
        return (loops.arrivals(self.flow, self.symmetry) - loops.nodes).flatten(2)

    def _norms(self, residuals: Tensor) -> Tensor:
        return residuals.square().sum(2).mean(1).sqrt() / self.size

    @cached_property
    def _turns(self) -> Tensor:
        return self.symmetry.phase_action(self.symmetry.finite)


def _orthonormal(vectors: Tensor, bases: Tensor) -> Tensor:
    """Zero where the bases already hold the vector, as they do once a small space is spent."""
    rest = vectors[:, :, None]
    for _ in range(2):
        rest = rest - rest @ bases.mT @ bases
    norms = rest.norm(dim=3, keepdim=True)
    new = norms > 1e-10 * vectors.norm(dim=2)[..., None, None]
    return torch.where(new, rest / norms, 0)[:, :, 0]
