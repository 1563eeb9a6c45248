"""Sparser forms of fitted equations, by affine changes and by bends of the coordinates.

A flexible encoder fits a dense law in coordinates that are slightly bent, and no affine change
makes that law sparse. So the search also moves the coefficients by any δ that the encoder can
absorb. From many random starts at once, iteratively reweighted least squares lowers

    Σ log(1 + c²/ε²) + δᵀSδ / τ + bend(δ)² / ρ²,

where c are the coefficients Ξ + δ in the coordinates z A + b, each over its equation's size.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from symred.numerics.ode import jvp
from symred_plugins.sindy.search.joint_fit import JointFit

STARTS = 128
"""For the three-variable systems tried, 10 to 120 of these find the sparsest form."""
FULL_SIZE = 72
"""With more unknowns than a cubic law of three variables has, fewer starts keep the cost level."""
STEPS, HELD_STEPS = 36, 4
"""The steps in which ε falls, and those after, in which the dropped terms are held at zero."""
OVERSHOOT = 1.5
"""Reweighted steps are too cautious, and converge for any factor under two."""
# Each start draws its own value from each of these ranges, since no one value suits all systems.
FIRST_SOFTNESS, LAST_SOFTNESS = (0.1, 1.0), (5e-4, 5e-3)
"""ε. A coefficient under three times the last ε is dropped."""
TOLERANCES = (0.03, 300.0)
"""τ, in units of the residual. S overrates the cost of a long way through a curved valley."""
BENDS = (0.03, 0.3)
"""ρ. Beyond these bends the first-order response of the encoder no longer holds."""
FARTHEST_ORIGIN = 2.0
"""The starts' shifts b reach about this many deviations."""


@dataclass(frozen=True)
class Form:
    """A set of terms, and a guess at the encoder for which they suffice."""

    mask: Tensor
    encoder: Tensor
    excess: float
    """By how much the residual is expected to rise."""
    strain: float
    """How far it lies from the fit, in terms: a far guess is less likely to hold."""


def sparser_forms(fit: JointFit, residual: float, rng: np.random.Generator) -> list[Form]:
    """Sparse forms near `fit`, for which the residual may rise by some multiples of `residual`."""
    features = fit.features
    normal = features.centred if fit.library.periodic else features.whitened
    return _FormSearch(JointFit.of(features, fit.library, normal(fit.encoder))).run(residual, rng)


@dataclass(frozen=True)
class _FormSearch:
    """Around a dense fit whose latents are white, or only centred if the library has sines."""

    fit: JointFit

    def run(self, residual: float, rng: np.random.Generator) -> list[Form]:
        size, coefficients = self.fit.dimension, self.fit.coefficients
        affine = size * (size + 1)
        count = math.ceil(STARTS * min(1, FULL_SIZE / (coefficients.numel() + affine)) ** 3)

        def drawn(limits: tuple[float, float]) -> Tensor:
            low, high = map(math.log, limits)
            return torch.from_numpy(np.exp(rng.uniform(low, high, (count, 1))))

        first, last = drawn(FIRST_SOFTNESS), drawn(LAST_SOFTNESS)
        costs, modes, bending = self._modes
        stiffness = costs / (residual * drawn(TOLERANCES)) + drawn(BENDS) ** -2
        damping = torch.diag_embed(pad(stiffness, (affine, 0), value=1))
        matrices, shifts = self._starts(count, rng)
        amounts = torch.zeros_like(stiffness)

        for step in range(STEPS + HELD_STEPS + 1):
            shares, slopes = self._shares(matrices, shifts, amounts)
            if step <= STEPS:
                softness = first * (last / first) ** min(1, step / (STEPS - 4))
                kept = shares.abs() > 3 * softness
            if step == STEPS + HELD_STEPS:
                break
            weights = (shares.square() + softness**2).rsqrt() if step < STEPS else 1e4 * ~kept
            weighted = slopes * weights[..., None]
            gradient = weighted.mT @ (weights * shares)[..., None]
            gradient[:, affine:, 0] += stiffness * amounts
            factor = torch.linalg.cholesky_ex(weighted.mT @ weighted + damping)[0]
            change = -torch.cholesky_solve(gradient, factor)[..., 0]
            change *= OVERSHOOT if step < STEPS else 1
            matrices, shifts = self._moved(matrices, shifts, change[:, :affine])
            amounts = amounts + change[:, affine:]

        excess = (costs * amounts.square()).sum(1) + (shares * ~kept).square().sum(1)
        bends = (amounts @ (bending @ modes).T).view(count, size, -1).mT
        encoders = (self.fit.encoder + bends) @ matrices
        encoders[:, -1:] += shifts
        strain = _strain(matrices, shifts, amounts)
        # In the order of their speeds, forms that differ only in the latents' order look the same.
        orders = self._sizes(matrices)[:, 0].argsort(1)
        masks = kept.view(count, -1, size)
        return [
            self._form(masks[i], encoders[i], orders[i], float(excess[i]), float(strain[i]))
            for i in range(count)
            if (excess[i] + strain[i] + encoders[i].sum()).isfinite()
        ]

    def _form(
        self, mask: Tensor, encoder: Tensor, order: Tensor, excess: float, strain: float
    ) -> Form:
        permutation = torch.eye(len(order), dtype=torch.float64)[None, :, order]
        terms = self._transfer(permutation, 0 * permutation[:, :1])[0].abs().argmax(1)
        return Form(mask[terms][:, order], encoder[:, order], excess, strain)

    def _starts(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        size = self.fit.dimension
        matrices = torch.linalg.qr(torch.from_numpy(rng.standard_normal((count, size, size))))[0]
        if self.fit.library.periodic:
            matrices = torch.eye(size, dtype=torch.float64).repeat(count, 1, 1)
        reaches = torch.linspace(0, FARTHEST_ORIGIN, count)[:, None, None]
        return matrices, reaches * torch.from_numpy(rng.standard_normal((count, 1, size)))

    def _shares(self, matrices: Tensor, shifts: Tensor, amounts: Tensor) -> tuple[Tensor, Tensor]:
        """c (start, coefficient), and its slopes along the affine changes and the soft modes."""
        (terms, size), modes = self.fit.mask.shape, self._modes[1]
        transfer, sizes = self._transfer(matrices, shifts), self._sizes(matrices)
        moved = self.fit.coefficients + (amounts @ modes.T).view(-1, terms, size)
        changed = transfer @ moved @ matrices
        along_modes = (matrices / sizes).mT[:, None] @ (transfer @ modes.view(terms, -1)).unflatten(
            2, (size, -1)
        )
        brackets = changed.flatten(1) @ self._generators.flatten(0, 1).T
        brackets = (brackets.view(-1, size + 1, size, terms, size) / sizes[:, None, None]).flatten(
            3
        )
        # Adding one latent to another changes its variance, which a rescaling undoes.
        scalings = brackets.diagonal(dim1=1, dim2=2).mT[:, None].clone()
        brackets[:, :size] -= (matrices.mT @ matrices)[..., None] * scalings
        slopes = torch.cat([brackets.flatten(1, 2).mT, along_modes.flatten(1, 2)], 2)
        return (changed / sizes).flatten(1), slopes

    def _moved(self, matrices: Tensor, shifts: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        """A and b after a small affine change, such that each latent keeps its variance."""
        size = self.fit.dimension
        linear, shift = change.view(-1, size + 1, size).tensor_split([size], 1)
        rescaling = torch.diag_embed(1 - (linear * (matrices.mT @ matrices)).sum(1))
        matrices, shifts = matrices @ (linear + rescaling), shifts @ (linear + rescaling) + shift
        lengths = matrices.norm(dim=1, keepdim=True)
        return matrices / lengths, shifts / lengths

    def _sizes(self, matrices: Tensor) -> Tensor:
        """The root mean square of each equation: (start, 1, equation)."""
        return (self._moments @ matrices * matrices).sum(1, keepdim=True).sqrt()

    def _transfer(self, matrices: Tensor, shifts: Tensor) -> Tensor:
        """P (start, term, term), with Θ(z) = Θ(z A + b) P."""
        probes, controls = self._probes.tensor_split([self.fit.size], 1)
        value, *rate = probes.split(self.fit.dimension, 1)
        inverses = torch.linalg.inv_ex(matrices)[0]
        slots = [slot @ inverses for slot in (value - shifts, *rate)]
        states = torch.cat([*slots, controls.expand(len(matrices), -1, -1)], 2)
        return self._projector @ self.fit.library(states)

    @cached_property
    def _generators(self) -> Tensor:
        """The change of Ξ per unit of each entry of A and b: (entry, coefficient, coefficient)."""
        (terms, size), library = self.fit.mask.shape, self.fit.library
        identity = torch.eye(terms, dtype=torch.float64)
        probes, controls = self._probes.tensor_split([self.fit.size], 1)
        slots = pad(probes.unflatten(1, (-1, size)), (0, 1))
        slots[:, 0, -1] = 1
        generators = []
        for entry in torch.eye((size + 1) * size, dtype=torch.float64).view(-1, size + 1, size):
            if library.periodic:
                entry[:size] = 0  # Only a shift keeps the span of sines.
            motion = torch.cat([(slots @ entry).flatten(1), 0 * controls], 1)
            drift = self._projector @ jvp(library, self._probes, motion)[1]
            own = torch.kron(identity, entry[:size].T.contiguous())
            generators.append(own - torch.kron(drift, identity[:size, :size].contiguous()))
        return torch.stack(generators)

    @cached_property
    def _modes(self) -> tuple[Tensor, Tensor, Tensor]:
        """The cost in residual of changes δ of unit bend; those, as columns; and M's response."""
        curvature, bending = self.fit.response()
        by_latent = bending.unflatten(0, (self.fit.dimension, -1))
        bends = (by_latent.mT @ self.fit.features.covariance @ by_latent).sum(0)
        # A change that needs no bend still has a length: half of its size in the equations' units.
        lengths = torch.eye(len(bends), dtype=torch.float64) / (4 * self._moments.diagonal().mean())
        root = torch.linalg.inv(torch.linalg.cholesky(bends + lengths))
        costs, axes = torch.linalg.eigh(root @ curvature @ root.T)
        return costs.clamp(min=0), root.T @ axes, bending

    @cached_property
    def _moments(self) -> Tensor:
        return self.fit.targets.T @ self.fit.targets / len(self.fit.targets)

    @cached_property
    def _probes(self) -> Tensor:
        """Generic states. Two functions in the library's span that agree on them are the same."""
        shape = (2 * len(self.fit.library), self.fit.library.variables)
        return torch.from_numpy(np.random.default_rng(0).standard_normal(shape))

    @cached_property
    def _projector(self) -> Tensor:
        projector: Tensor = torch.linalg.pinv(self.fit.library(self._probes))
        return projector


def _strain(matrices: Tensor, shifts: Tensor, amounts: Tensor) -> Tensor:
    """A bend of 20% counts as a term. Oblique axes and a far origin only decide close calls."""
    obliqueness = -torch.linalg.slogdet(matrices)[1]
    strain: Tensor = 5 * amounts.norm(dim=1) + 0.3 * obliqueness + 0.03 * shifts.norm(dim=(1, 2))
    return strain
