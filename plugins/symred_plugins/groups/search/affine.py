"""The centres and the matrices with which maps commute best with a law."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from symred.data.trajectories import spread
from symred.symmetry.detection.law import LawWitness
from symred_plugins.groups.generator import Generator
from symred_plugins.groups.search.moments import Moments

Residuals = Callable[[Tensor, Tensor], Tensor]
"""From the numbers (problem,) of some problems and parameters (problem, trial, parameter) for them,
to residuals (problem, trial, residual)."""

STATES, VALUES, VALUES_AT_ONCE = 24, 512, 1 << 21
"""The law is compared with its images on so many states, or on fewer with so many numbers. The last
bounds the numbers in a batch of problems."""
PULL = 1e-3
"""Where the law does not decide a centre, this pulls it to the data's mean."""
STARTS, MOST_STEPS, STALLED = 96, 40, 0.97
"""Random matrices to start from. A start is given up once a step leaves this much of its cost."""
NEAR, SAME = 0.1, 0.03
"""A matrix is tried if it breaks the law by less than NEAR. It is one that is known, or has an
eigenvalue of finite order, to within SAME."""
ISOLATED = 0.01
"""A matrix that can be changed by its own size while it breaks the law less than this is one of a
family, such as all that commute with a linear law. No one of those is worth naming."""
HIGHEST_ORDER = 8
ROUND = torch.tensor([0, 1, 1 / 2, 3**0.5 / 2, 2**0.5 / 2], dtype=torch.float64)
"""The entries of the rotations and mirrors of a triangle, a hexagon and an octagon."""


@dataclass(frozen=True)
class AffineFit:
    """Minimises f(g x) - g f(x), where g x = M (x - c) + c on the fields."""

    law: LawWitness
    moments: Moments

    def centres(self, generators: Sequence[Generator]) -> Tensor:
        """(generator, field): the best c for each, from the data's mean and from zero."""
        mean, spreads, layout = self.moments.centres, self.moments.spreads, self.law.layout
        both = torch.cat([self._states, self._rates]).view(-1, *layout.field_shape)
        mapped = torch.stack([g.apply(layout, both) for g in generators])
        images, rates = mapped.view(len(generators), 2, *self._states.shape).unbind(1)
        gaps = torch.stack([torch.eye(len(mean)) - matrix_of(g, len(mean)) for g in generators])
        controls = torch.stack(
            [self._controls @ g.on_controls(self.moments.layout) for g in generators]
        )
        starts = torch.stack([0 * mean, -mean / spreads])

        def residuals(problems: Tensor, trials: Tensor) -> Tensor:
            own = problems // len(starts)
            offsets = self.moments.uniform((mean + spreads * trials) @ gaps[own].mT)
            moved = images[own, None] + offsets[:, :, None]
            defects = self._defects(moved, controls[own, None], rates[own, None])
            return torch.cat([defects, PULL * trials], 2)

        found, costs = _minimised(
            residuals, starts.repeat(len(generators), 1), self._states.numel()
        )
        best = costs.view(-1, len(starts)).argmin(1) + len(starts) * torch.arange(len(generators))
        return mean + spreads * found[best]

    def linear_maps(self) -> Iterator[list[Generator]]:
        """For a few variables: maps of finite order that are no signed permutations, each in its
        versions, with round entries and as it was measured."""
        mean, spreads = self.moments.centres, self.moments.spreads
        size = len(mean)
        states, rates = (part.view(len(part), -1, size) for part in (self._states, self._rates))

        def parts(trials: Tensor) -> tuple[Tensor, Tensor]:
            """M, and where it takes the mean."""
            scaled = trials[..., size:].unflatten(-1, (size, size))
            return scaled * spreads[:, None] / spreads, mean + spreads * trials[..., :size]

        def residuals(_: Tensor, trials: Tensor) -> Tensor:
            matrices, targets = parts(trials)
            offsets = self.moments.uniform(targets - matrices @ mean)[:, :, None]
            images, moved = (
                torch.einsum("ptij,soj->ptsoi", matrices, part).view(
                    *trials.shape[:2], *self._states.shape
                )
                for part in (states, rates)
            )
            # Without this, every state could be mapped to one equilibrium.
            volumes = matrices.slogdet().logabsdet[..., None] / size
            return torch.cat([self._defects(images + offsets, self._controls, moved), volumes], 2)

        found, costs = _minimised(residuals, self._random_maps(), self._states.numel())
        known: list[Tensor] = []
        for trial in found[costs.argsort()[: int((costs < NEAR**2).sum())]]:
            matrix, target = parts(trial)
            if any((trial[size:] - other[size:]).abs().max() < SAME for other in known):
                continue
            known.append(trial)
            slopes = _linearised(residuals, torch.zeros(1).long(), trial[None])[1][0]
            exact = _of_finite_order(matrix)
            if exact is None or torch.linalg.svdvals(slopes)[-1] < ISOLATED:
                continue
            rounded = ROUND[(exact.abs()[..., None] - ROUND).abs().argmin(2)] * exact.sign() + 0.0
            is_round = bool(((rounded - exact) * spreads / spreads[:, None]).abs().max() < SAME)
            if is_round and (rounded != 0).sum() == size:
                continue
            centre = centre_of([exact], [target - matrix @ mean]).tolist()
            versions = [rounded, exact.round(decimals=12)][not is_round :]
            yield [Generator(matrix=own.tolist(), center=centre) for own in versions]

    def _random_maps(self) -> Tensor:
        """Rotations and mirrors: half in the user's units, and half of the whitened data."""
        spreads, seeded = self.moments.spreads, torch.Generator().manual_seed(0)
        size = len(spreads)
        draws = torch.randn(STARTS, size + 1, size, generator=seeded, dtype=torch.float64)
        left, _, right = torch.linalg.svd(draws[:, 1:])
        scaled = self.law.layout.values(self.law.states).flatten(1) / spreads
        whitening = torch.linalg.cholesky(scaled.T.cov() + 1e-4 * torch.eye(size))
        frames = torch.stack([torch.diag(1 / spreads), whitening]).repeat(STARTS // 2, 1, 1)
        matrices = frames @ left @ right @ frames.inverse()
        # A map about zero takes the mean there; the others keep it, as if the data were symmetric.
        mean = self.moments.centres / spreads
        targets = (matrices @ mean - mean) * (torch.arange(STARTS) % 4 == 0)[:, None]
        return torch.cat([targets, matrices.flatten(1)], 1)

    def _defects(self, images: Tensor, controls: Tensor, rates: Tensor) -> Tensor:
        """Their squares add up to the mean square of the share by which the fields' laws break."""
        controls = controls.expand(*images.shape[:3], -1).flatten(0, 2)
        own = self.law.rates(images.flatten(0, 2), controls).view(images.shape)
        return ((own - rates) / self._sizes).flatten(2) / math.sqrt(self._states.numel())

    @cached_property
    def _rows(self) -> Tensor:
        size = self.law.layout.size
        return spread(len(self.law.states), max(1, min(STATES, VALUES // size)))

    @cached_property
    def _states(self) -> Tensor:
        return self.law.states[self._rows]

    @cached_property
    def _controls(self) -> Tensor:
        return self.law.controls[self._rows]

    @cached_property
    def _rates(self) -> Tensor:
        return self.law.rates(self._states, self._controls).contiguous()

    @cached_property
    def _sizes(self) -> Tensor:
        sizes = self.law.layout.by_field(self._rates.square().mean(0)).sqrt()
        return sizes.where(sizes > 0, 1)


def matrix_of(generator: Generator, fields: int) -> Tensor:
    """M: what a generator does to the values of real fields at a point."""
    if generator.matrix:
        return torch.tensor(generator.matrix, dtype=torch.float64)
    rows = torch.eye(fields, dtype=torch.float64)[
        list(map(int, generator.permute or range(fields)))
    ]
    return rows * torch.tensor(generator.sign).view(-1, 1)


def centre_of(matrices: Sequence[Tensor], offsets: Sequence[Tensor]) -> Tensor:
    """The point nearest to zero that all the maps x → M x + offset hold fixed, as far as any is."""
    gaps = torch.cat([torch.eye(len(matrix)) - matrix for matrix in matrices])
    return torch.as_tensor(torch.linalg.pinv(gaps, atol=1e-9) @ torch.cat(list(offsets)))


def _of_finite_order(matrix: Tensor) -> Tensor | None:
    """The matrix with its eigenvalues moved to roots of unity, if they are near some."""
    values, vectors = torch.linalg.eig(matrix)
    for order in range(1, HIGHEST_ORDER + 1):
        roots = torch.exp(1j * (values.angle() * order / math.tau).round() * math.tau / order)
        if (roots - values).abs().max() < SAME:
            return (vectors * roots @ torch.linalg.pinv(vectors)).real if order > 1 else None
    return None


def _linearised(residuals: Residuals, problems: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
    """The residuals (problem, residual), and their slopes (problem, parameter, residual)."""
    step = 1e-6
    nudges = torch.cat([torch.zeros(1, at.shape[1]), step * torch.eye(at.shape[1])])
    found = residuals(problems, at[:, None] + nudges)
    return found[:, 0], ((found[:, 1:] - found[:, :1]) / step).nan_to_num(0, 0, 0)


def _minimised(residuals: Residuals, starts: Tensor, values: int) -> tuple[Tensor, Tensor]:
    """Levenberg-Marquardt on many small problems at once: their parameters, and their costs.

    Each step takes the best of a few dampings. `values` is the size of one problem's residual.
    """
    found, costs = starts.clone(), starts.new_full((len(starts),), torch.inf)
    dampings = torch.tensor([1e-9, 1e-3, 0.1, 3.0]).view(-1, 1, 1) * torch.eye(starts.shape[1])
    batch = max(1, VALUES_AT_ONCE // (values * (len(dampings) + starts.shape[1])))
    for active in torch.arange(len(starts)).split(batch):
        for _ in range(MOST_STEPS):
            misses, slopes = _linearised(residuals, active, found[active])
            before = misses.square().sum(1).nan_to_num(torch.inf, torch.inf)
            gram, pull = (slopes @ slopes.mT)[:, None], (slopes @ misses[..., None])[:, None]
            steps = torch.linalg.solve_ex(gram + dampings, pull.expand(-1, len(dampings), -1, -1))[
                0
            ]
            trials = found[active, None] - steps[..., 0].nan_to_num(0, 0, 0)
            after, best = residuals(active, trials).square().sum(2).nan_to_num(torch.inf).min(1)
            better = after < before
            found[active[better]] = trials[torch.arange(len(active)), best][better]
            costs[active] = after.minimum(before)
            if not len(active := active[after < STALLED * before]):
                break
    return found, costs
