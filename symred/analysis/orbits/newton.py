"""Newton-Krylov for multiple shooting, on a whole batch of guesses at once.

Each node has a Krylov space of its own, which is fed by the flow from the node before it. These
spaces soon hold the few directions that the flow does not contract strongly, however many segments
there are. Within them the step is a damped least-squares one, which needs no phase condition.

A step is bounded, but need not lower the residual. Orbits lie at the end of long, curved valleys of
the residual, along which a monotone method would creep. After each step, corrections with the same
linearisation lead back to the valley's floor.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from symred.analysis.orbits.linearisation import Linearisation
from symred.analysis.orbits.shooting import ShootingGuesses, shift_directions
from symred.interfaces import SymmetryGroup
from symred.numerics.flow import Flow

NUDGE = 1e-7
"""The relative step of a forward difference, near the root of double precision's resolution."""
INDEPENDENT = 1e-10
"""A vector adds a direction to a basis if more than this share of it is new; less is rounding."""

# The values below are heuristics. They decide how many guesses close and how soon, but never
# whether an orbit is right: that is decided by its residual alone.
LINEARISATIONS, CORRECTIONS = 8, 12
"""The most Newton steps for a guess, and the most corrections after each."""
LONGEST_STEP, LOST = 0.2, 0.1
"""The longest step, and the residual at which a guess is given up, over the states' size."""
MOST_STRETCH = 0.1
"""The largest share by which one step may change the period."""
LEAST_DAMPING = 1e-5
"""This damping keeps a step from sliding along the orbit and its shifts, which changes nothing."""
FIRST_DAMPING, DAMPING_GROWTH = 1e-3, 2.5
"""A step that is too long gets this damping, which then grows by this factor until it fits."""
CORRECTIONS_DAMPING = 0.05
"""The most damping of the corrections, which grows with the length of the step before them."""
USEFUL = 0.6
"""Corrections go on while each leaves at most this share of the residual."""


@dataclass(frozen=True)
class Newton:
    """Solves Φ(x, period) = shift(element · x, shift) for the nodes, the period and the shift.

    Example:
        The flow w' = (1 + i - |w|²) w of the plane has a limit cycle of period 2π.

        >>> from symred import Axis, Layout
        >>> from symred.numerics.ode import advance
        >>> from symred.symmetry.group import Symmetry
        >>> class Trivial(Symmetry):
        ...     def generators(self):
        ...         return {}
        >>> def field(w):
        ...     return (1 - w.square().sum(1, True)) * w + w.flip(1) * torch.tensor([-1, 1])
        >>> def march(w):
        ...     while True:
        ...         yield w.__getitem__
        ...         w = advance(field, w, 0.2, "rk4")
        >>> flow = Flow(march, step=0.2, points=6, rows_at_once=8)
        >>> newton = Newton(flow, flow, Trivial(layout=Layout(axes=[Axis(name="w", size=2)])), 2, 1)
        >>> nodes, period = torch.tensor([[[1.1, 0.0], [-1.0, 0.1]]]), torch.tensor([6.0])
        >>> guess = ShootingGuesses.of(nodes, period, torch.tensor([0]), torch.zeros(1, 0))
        >>> round(newton.converge(guess, tolerance=1e-8)[0].period.item(), 2)
        6.28
    """

    flow: Flow
    """Φ, which the residuals are measured with."""
    coarse: Flow
    """A cheaper flow that is good enough for derivatives."""
    symmetry: SymmetryGroup
    directions: int
    """The size of each node's Krylov space."""
    size: float
    """How far states usually are from their mean."""
    tangents: Callable[[Tensor], Tensor] | None = None
    """For a flow on a known manifold, its tangents (state, directions - 1, size) at states. With
    the residual they take the place of a Krylov space, and one batch of the flow moves them all."""
    most_steps: int = LINEARISATIONS

    def converge(
        self, guesses: ShootingGuesses, tolerance: float, all_step: bool = True
    ) -> tuple[ShootingGuesses, Tensor, Tensor]:
        """The guesses as far as they get, their relative residuals, and their Floquet multipliers.

        The residuals have the shape (guess,), and the multipliers (guess, direction). Those come
        from the last linearisation, so they are accurate if a guess began nearly closed. Unless
        `all_step`, a guess that begins closed takes no step, and gets no multipliers.
        """
        rows = torch.arange(len(guesses))
        guesses, residuals = guesses[rows], self._residuals(guesses)
        rows = rows if all_step else rows[~(self._norms(residuals) <= tolerance)]
        multipliers = torch.zeros(len(guesses), self.directions, dtype=torch.complex128)
        for _ in range(self.most_steps):
            if len(rows):
                linear = self._linearised(guesses[rows], residuals[rows])
                multipliers[rows] = linear.multipliers
                guesses[rows], residuals[rows] = self._step(
                    linear, guesses[rows], residuals[rows], tolerance
                )
                norms = self._norms(residuals[rows])
                rows = rows[(norms > tolerance) & (norms < LOST)]
        return guesses, self._norms(residuals), multipliers

    def _step(
        self, linear: Linearisation, guesses: ShootingGuesses, residuals: Tensor, tolerance: float
    ) -> tuple[ShootingGuesses, Tensor]:
        """One bounded step and its corrections: the new guesses, and their residuals."""
        damping = torch.full_like(guesses.period, LEAST_DAMPING)
        change = linear.change(residuals, damping)
        while (long := (self._norms(change[0]) > LONGEST_STEP) & (damping < 1)).any():
            damping[long] = (DAMPING_GROWTH * damping[long]).clamp(min=FIRST_DAMPING)
            change = linear.change(residuals, damping)
        guesses = self._moved(guesses, *change)
        rows, residuals = torch.arange(len(guesses)), self._residuals(guesses)
        # After a long step, the linearisation is too far off to be trusted in weak directions.
        damping = damping.maximum((2 * self._norms(change[0])).clamp(max=CORRECTIONS_DAMPING))
        going = self._norms(residuals) > tolerance
        for _ in range(CORRECTIONS):
            if not going.any():
                break
            rows, linear = (rows, linear) if going.all() else (rows[going], linear[going])
            trial = self._moved(guesses[rows], *linear.change(residuals[rows], damping[rows]))
            missed = self._residuals(trial)
            left = self._norms(missed) / self._norms(residuals[rows])
            guesses[rows[left < 1]], residuals[rows[left < 1]] = trial[left < 1], missed[left < 1]
            going = (left < USEFUL) & (self._norms(missed) > tolerance)
        return guesses, residuals

    def _linearised(self, guesses: ShootingGuesses, seeds: Tensor) -> Linearisation:
        """Build each node's space from its residual in `seeds`, by differences of the flow."""
        base, nudge = guesses.arrivals(self.coarse, self.symmetry).flatten(2), NUDGE * self.size

        def moved(vectors: Tensor) -> Tensor:
            """The Jacobians times the vectors (guess, node, vector, size)."""
            copies = guesses[torch.arange(len(guesses)).repeat_interleave(vectors.shape[2])]
            nodes = copies.nodes + nudge * vectors.transpose(1, 2).reshape(copies.nodes.shape)
            ends = replace(copies, nodes=nodes).arrivals(self.coarse, self.symmetry).flatten(2)
            changes = (
                ends.reshape(len(base), -1, *base.shape[1:]).transpose(1, 2) - base[:, :, None]
            )
            return (changes / nudge).nan_to_num(0, 0, 0)

        bases = seeds.new_zeros(*seeds.shape[:2], self.directions, seeds.shape[2])
        # A trace of noise gives even a guess that is closed exactly something to start from.
        noise = torch.randn(seeds.shape, generator=torch.Generator().manual_seed(0))
        images, fresh = torch.zeros_like(bases), seeds + 1e-16 * self.size * noise
        if self.tangents:
            tangents = self.tangents(guesses.nodes.flatten(0, 1)).unflatten(0, seeds.shape[:2])
            for j, vectors in enumerate([*tangents.unbind(2), fresh]):
                bases[:, :, j] = _orthonormal(vectors, bases[:, :, :j])
            images = moved(bases)
        else:
            for j in range(self.directions):
                bases[:, :, j] = _orthonormal(fresh, bases[:, :, :j])
                fresh = images[:, :, j] = moved(bases[:, :, j, None])[:, :, 0]
        columns = parameter_columns(guesses, base, self.coarse, self.symmetry, self._phase_action)
        return Linearisation(bases, images, columns)

    def _moved(
        self, guesses: ShootingGuesses, nodes: Tensor, parameters: Tensor
    ) -> ShootingGuesses:
        stretched = torch.where(guesses.segment_time > 0, guesses.durations[:, -1], guesses.period)
        share = (MOST_STRETCH * stretched / parameters[:, 0].abs()).clamp(max=1)[:, None]
        nodes = (share[..., None] * nodes).nan_to_num()
        parameters = (share * parameters).nan_to_num()
        return replace(
            guesses,
            nodes=guesses.nodes + nodes.view_as(guesses.nodes),
            period=guesses.period + parameters[:, 0],
            shift=guesses.shift + parameters[:, 1:],
        )

    def _residuals(self, guesses: ShootingGuesses) -> Tensor:
        return (guesses.arrivals(self.flow, self.symmetry) - guesses.nodes).flatten(2)

    def _norms(self, residuals: Tensor) -> Tensor:
        return residuals.square().sum(2).mean(1).sqrt() / self.size

    @cached_property
    def _phase_action(self) -> Tensor:
        return self.symmetry.phase_action(self.symmetry.finite)


def parameter_columns(
    guesses: ShootingGuesses,
    arrivals: Tensor,
    flow: Flow,
    symmetry: SymmetryGroup,
    phase_action: Tensor,
) -> Tensor:
    """How the guesses' flat `arrivals` change with the period and the shifts, as Pₖ."""
    count, segments, size = arrivals.shape
    columns = arrivals.new_zeros(count, segments, 1 + guesses.shift.shape[1], size)
    if not guesses.steady.all():
        longer = NUDGE * guesses.period
        later = replace(guesses, period=guesses.period + longer).arrivals(flow, symmetry)
        rates = (later.flatten(2) - arrivals) / longer[:, None, None]
        columns[:, :, 0] = rates.nan_to_num(0, 0, 0) * ~guesses.steady[:, None, None]
    action = phase_action[symmetry.finite.inverse[guesses.element]]
    last_end = arrivals[:, 0].view_as(guesses.nodes[:, 0])
    columns[:, 0, 1:] = -shift_directions(symmetry, last_end, action.mT)
    return columns


def _orthonormal(vectors: Tensor, bases: Tensor) -> Tensor:
    """The part of each vector that is normal to its basis, at unit length.

    It is zero where the basis already holds the vector, as it does once a small space is spent.
    Gram-Schmidt runs twice, which removes what rounding left over the first time.
    """
    rest = vectors[:, :, None]
    for _ in range(2):
        rest = rest - rest @ bases.mT @ bases
    norms = rest.norm(dim=3, keepdim=True)
    new = norms > INDEPENDENT * vectors.norm(dim=2)[..., None, None]
    return torch.where(new, rest / norms, 0)[:, :, 0]
