"""An encoder and its equations, fitted together by the method of Levenberg and Marquardt."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from symred.numerics.equations import Equations, latent_names
from symred.numerics.library import Library
from symred_plugins.sindy.libraries import state_degrees
from symred_plugins.sindy.search.features import Features

MOST_STEPS = 16
"""Fits that reach an exact law take 3 to 12 steps."""
STALLED = 0.1
"""A fit ends once two steps in a row each remove less than this share of what noise leaves."""
FIRST_DAMPING, LEAST_DAMPING, RETRIES = 1e-6, 1e-13, 9
RIDGE = 1e-13
"""Relative to the diagonal. It only keeps terms that repeat each other from failing a solve."""


@dataclass(frozen=True)
class JointFit:
    """Latents z = g(x) M, and the coefficients Ξ of the terms in `mask` that suit them best.

    The residual of the equations would vanish if the latents shrank to nothing. It is therefore
    measured against fixed white coordinates u, those that the fit began with:

        r = (ż - Θ(z) Ξ) A⁻¹,  where A = cov(u, z).

    So the latents can neither shrink nor drop what u holds, and no decoder is needed.
    """

    features: Features
    library: Library
    encoder: Tensor
    """M: (feature, latent)."""
    mask: Tensor
    """(term, latent): the terms that the equations may use."""
    anchor: Tensor
    """cov(g, u): (feature, latent)."""

    @classmethod
    def of(
        cls, features: Features, library: Library, encoder: Tensor, mask: Tensor | None = None
    ) -> Self:
        """Anchored to its own latents. By default, all the terms may be used."""
        if mask is None:
            mask = torch.ones(len(library), encoder.shape[1], dtype=torch.bool)
        anchor = features.covariance @ features.whitened(encoder)
        return cls(features, library, encoder, mask, anchor)

    @property
    def dimension(self) -> int:
        return self.encoder.shape[1]

    @property
    def terms(self) -> int:
        return int(self.mask.sum())

    @cached_property
    def states(self) -> Tensor:
        """(window, time, variable): the latents, at order 2 their rates, and any controls."""
        return torch.cat(
            [(self.features.values @ self.encoder).flatten(2), self.features.controls], 2
        )

    @property
    def size(self) -> int:
        """The number of those variables that are no controls."""
        return self.dimension * self.features.values.shape[2]

    @property
    def is_nonlinear(self) -> Tensor:
        """For each term of the library, whether it is nonlinear in the latents."""
        return state_degrees(self.library, self.size) > 1

    @cached_property
    def white_cloud(self) -> Tensor:
        """The whitened latents of the cloud's points."""
        return self.features.cloud @ self.features.whitened(self.encoder)

    @cached_property
    def theta(self) -> Tensor:
        """Θ, smoothed: (window, term)."""
        return self.library(self.states).mT @ self.features.weights

    @cached_property
    def targets(self) -> Tensor:
        """The latents' highest derivative, smoothed: (window, latent)."""
        return self.features.derivatives @ self.encoder

    @cached_property
    def coefficients(self) -> Tensor:
        """Ξ: (term, latent), by least squares on r."""
        used = self.mask.flatten()
        moments = (self.theta.T @ self.targets @ self._metric).flatten()[used]
        coefficients = torch.zeros(self.mask.shape, dtype=torch.float64)
        coefficients[self.mask] = torch.linalg.solve_ex(self._gram, moments)[0]
        return coefficients

    @cached_property
    def residual(self) -> float:
        """The share of the derivatives' mean square that the equations miss."""
        return _finite(self._misses.square().sum() / self._speed)

    @cached_property
    def noise(self) -> float:
        """The part of `residual` that white noise in the snapshots accounts for."""
        weights, derivatives = self.features.noise
        if not weights.any():
            return 0.0
        predicted = (self.library(self.states).mT @ weights) @ self.coefficients
        misses = (derivatives @ self.encoder - predicted) @ self._unmixing
        return _finite(misses.square().sum() / self._speed)

    def refined(self, stiffness: float = 0.0, goal: float = math.inf) -> Self:
        """Lower log ‖r‖² + `stiffness` · bend² by changing the encoder; Ξ follows it.

        The bend is the root mean square of the part of z A⁻¹ that is not affine in u. The fit
        gives up when its pace shows that it would not bring the residual under `goal`.
        """
        fit, damping, slow = self, FIRST_DAMPING, 0
        for step in range(MOST_STEPS):
            before = fit
            fit, damping = fit._stepped(damping, stiffness)
            if fit is before or not fit.residual:
                break
            pace = min(1, fit.residual / before.residual)
            slow = slow + 1 if pace > 1 - STALLED * max(0.01, 1 - fit.noise / fit.residual) else 0
            hopeless = step >= 3 and fit.residual * pace ** (MOST_STEPS - step) > goal
            if slow == 2 or hopeless:
                break
        return self.of(self.features, self.library, fit.encoder, self.mask)

    def bend_from(self, other: Self) -> float:
        """The root mean square of what no affine map of the `other` latents explains of these.

        It is taken along the worst direction, in units of that direction's deviation.
        """
        overlap = torch.linalg.svdvals(self.white_cloud.T @ other.white_cloud)[-1]
        return math.sqrt(max(0, 1 - (float(overlap) / (len(self.white_cloud) - 1)) ** 2))

    def rescaled(self) -> Self:
        """With latents of root mean square one, unless sines fix their scale."""
        sizes = (self.features.cloud @ self.encoder).square().mean(0).sqrt()
        return self if self.library.periodic else replace(self, encoder=self.encoder / sizes)

    def equations(self) -> Equations:
        """Their residual is the mean over the latents of the share that each misses.

        They are in the controls as the `features` hold them.
        """
        missed = (self.targets - self.theta @ self.coefficients).square().mean(0)
        return Equations(
            library=self.library,
            coefficients=self.coefficients,
            names=latent_names(self.dimension),
            order=self.features.values.shape[2],
            residual=float((missed / self.targets.square().mean(0)).mean().nan_to_num(1)),
        )

    def response(self) -> tuple[Tensor, Tensor]:
        """How the encoder absorbs a change δ of the coefficients, to first order.

        Returns S, such that the residual grows by δᵀSδ once the encoder has bent to follow, and
        the matrix that takes δ to that change of Mᵀ, flattened. Affine changes are excluded.
        """
        jacobian = self._jacobian()
        coupling = self._coupling(jacobian)
        bending = -torch.linalg.solve(self._without_affine(jacobian.T @ jacobian), coupling)
        return (self._gram + coupling.T @ bending) / self._speed, bending

    def softest_bend(self, allowance: float) -> float:
        """The largest bend that raises the residual by `allowance` at most, with the same terms."""
        curvature = self._without_affine(self._curvature(self._jacobian())) / self._speed
        values, axes = torch.linalg.eigh(self._bending)
        root = torch.kron(
            self._unmixing.contiguous(), (axes * values.clamp(min=0).sqrt()).contiguous()
        )
        compliance = torch.linalg.eigvalsh(root.T @ torch.linalg.solve(curvature, root))[-1]
        return math.sqrt(allowance * max(0.0, float(compliance)))

    def _stepped(self, damping: float, stiffness: float) -> tuple[Self, float]:
        """The fit one step on and the next damping; this fit itself if no step gains."""
        if not 0 < self.residual < math.inf:
            return self, damping
        jacobian = self._jacobian()
        # Bending is weighed against the error that it could mend, which noise is not.
        weight = stiffness * max(0, self.residual - self.noise) * float(self._speed)
        curvature = self._curvature(jacobian) + weight * torch.kron(self._metric, self._bending)
        identity = torch.eye(len(self.features), dtype=torch.float64)
        damper = torch.kron(self._metric, identity)
        damper *= jacobian.square().sum() / damper.trace()

        def loss(fit: Self) -> float:
            bend = fit._bent @ fit._metric * fit.encoder
            return _finite(fit._misses.square().sum() + weight * bend.sum())

        def moved(fit: Self, factor: Tensor) -> Self:
            pull = weight * self._tangent.T @ fit._bent @ fit._metric
            gradient = jacobian.T @ fit._misses.flatten() + pull.T.flatten()
            step = torch.cholesky_solve(gradient[:, None], factor).view(self.dimension, -1)
            return replace(fit, encoder=fit.encoder - step.T)

        for _ in range(RETRIES):
            factor, failed = torch.linalg.cholesky_ex(curvature + damping * damper)
            if not failed:
                # The valleys are narrow and curved. A second step with the same matrix is cheap,
                # and leads back to the floor that the first has left.
                first = moved(self, factor)
                best = min(first, moved(first, factor), key=loss)
                if loss(best) < loss(self):
                    return best, max(damping / 8, LEAST_DAMPING)
            damping *= 5
        return self, damping

    def _jacobian(self) -> Tensor:
        """∂r/∂M at fixed Ξ: (window · equation, latent · feature)."""
        features, size = self.features, self.dimension
        with torch.enable_grad():
            states = self.states.detach().requires_grad_()
            sums = (self.library(states) @ (self.coefficients @ self._unmixing)).sum((0, 1))
            slopes = [torch.autograd.grad(total, states, retain_graph=True)[0] for total in sums]
        weighted = -torch.stack(slopes, 1)[..., : self.size] * features.weights[:, None]
        by_latent = weighted.view(len(states), size, -1, size).mT.flatten(1, 2)
        jacobian = (by_latent @ features.values.flatten(1, 2)).unflatten(1, (size, size))
        direct = features.derivatives - self._misses @ self.anchor.T
        jacobian.addcmul_(self._unmixing.T[:, :, None], direct[:, None, None])
        rows: Tensor = jacobian.view(len(states) * size, -1)
        return rows

    def _coupling(self, jacobian: Tensor) -> Tensor:
        """(∂r/∂M)ᵀ ∂r/∂Ξ, for the terms in use."""
        by_term = (self.theta.T @ jacobian.view(len(self.theta), -1)).unflatten(
            1, (self.dimension, -1)
        )
        coupling: Tensor = self._unmixing @ by_term
        return -coupling[self.mask].T

    def _curvature(self, jacobian: Tensor) -> Tensor:
        """The Gauss-Newton matrix of M, with Ξ eliminated."""
        coupling = self._coupling(jacobian)
        following: Tensor = torch.linalg.solve_ex(self._gram, coupling.T)[0]
        return jacobian.T @ jacobian - coupling @ following

    def _without_affine(self, curvature: Tensor) -> Tensor:
        """With affine changes made stiff; only shifts, if sines fix the latents' scale."""
        identity = torch.eye(len(self.features), dtype=torch.float64)
        held = identity[:, -1:]
        if not self.library.periodic:
            held = torch.cat([self.anchor, held], 1)
        stiff = 1e3 * held @ held.T + max(self.residual * 1e-3, 1e-12) * identity
        return curvature + torch.kron(self._metric, stiff) * (
            curvature.diagonal().mean() / self._metric.diagonal().mean()
        )

    @cached_property
    def _unmixing(self) -> Tensor:
        """A⁻¹."""
        inverse: Tensor = torch.linalg.inv_ex(self.anchor.T @ self.encoder)[0]
        return inverse

    @cached_property
    def _metric(self) -> Tensor:
        return self._unmixing @ self._unmixing.T

    @cached_property
    def _gram(self) -> Tensor:
        """The Gauss-Newton matrix of the coefficients in use."""
        used = self.mask.flatten()
        gram = torch.kron(self.theta.T @ self.theta, self._metric)[used][:, used]
        return gram + torch.diag(RIDGE * gram.diagonal() + 1e-200)

    @cached_property
    def _misses(self) -> Tensor:
        """r: (window, latent)."""
        return (self.targets - self.theta @ self.coefficients) @ self._unmixing

    @cached_property
    def _speed(self) -> Tensor:
        return (self.targets @ self._unmixing).square().sum()

    @cached_property
    def _bent(self) -> Tensor:
        """The covariance of the features with the part of z that is not affine in u."""
        return (self.features.covariance - self.anchor @ self.anchor.T) @ self.encoder

    @cached_property
    def _tangent(self) -> Tensor:
        """R, with d(M A⁻¹) = R dM A⁻¹."""
        identity = torch.eye(len(self.features), dtype=torch.float64)
        return identity - self.encoder @ self._unmixing @ self.anchor.T

    @cached_property
    def _bending(self) -> Tensor:
        """The Gauss-Newton matrix of bend², for one latent."""
        rest = self.features.covariance - self.anchor @ self.anchor.T
        return self._tangent.T @ rest @ self._tangent


def _finite(value: Tensor) -> float:
    return float(value.nan_to_num(math.inf, math.inf))
