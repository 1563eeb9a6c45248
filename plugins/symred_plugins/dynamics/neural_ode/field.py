"""The stabilised neural ODE of Linot et al. (2023): h' = g(h) - κh, and φ' = g_φ(h)."""

from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

import symred
from symred.data.trajectories import spread
from symred.fitted import Fitted
from symred.numerics.network import Network
from symred.numerics.ode import Solver, advance
from symred.numerics.training import train

MARGIN = 0.25
"""The network sees latents clipped to the data's box, widened by this share on each side."""
METRIC_SAMPLE = 10_000


class LatentField(Fitted):
    """Works on h = (latent - mean) / scale, with time in steps.

    The network's input is clipped, so g is bounded and the damping brings any state back.
    """

    network: Network
    phase_network: Network | None
    mean: Tensor
    scale: Tensor
    box: Tensor
    speeds: Tensor
    """The typical change a step of each latent, then of each phase: the outputs' units."""
    drift: Tensor
    """The mean change a step of the phases, after zeros for the latents."""
    damping: Tensor
    solver: Solver
    substeps: int

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        latents, phases = data.segments(min(settings.horizon, max(data.charted.lengths) - 1))
        ode = cls._untrained(settings, latents, phases, data.dt, job)
        size = latents.shape[2]
        paths = torch.cat([(latents - ode.mean) / ode.scale, phases], 2).to(job.device)
        metric = ode._metric(data, latents[:, 0]) if settings.precondition else torch.eye(size)
        ode, metric = ode.to(job.device), metric.to(job.device)

        def loss(rows: Tensor) -> Tensor:
            state, *later = paths[rows].unbind(1)
            total = state.new_zeros(())
            for target in later:
                state = advance(ode._field, state, 1.0, ode.solver, ode.substeps)
                miss, phase_miss = (state - target).tensor_split([size], 1)
                if settings.precondition:
                    # Distances, not their squares: rare fast events must not drown the rest.
                    total = total + mean_length(miss @ metric) + mean_length(phase_miss)
                else:
                    total = total + miss.square().sum(1).mean() + phase_miss.square().sum(1).mean()
            return total

        weights = ode.network.tensors() + (ode.phase_network.tensors() if ode.phase_network else [])
        train("neural ODE", weights, loss, len(paths), settings.training, job, validated=True)
        return ode

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        still = latents.new_zeros(latents.shape[0], self.speeds.numel() - latents.shape[1])
        state = torch.cat([(latents - self.mean).div_(self.scale), still], 1)
        state = advance(self._field, state, 1.0, self.solver, self.substeps)
        white, drift = state.tensor_split([latents.shape[1]], 1)
        return self.mean.addcmul(white, self.scale), drift

    def _field(self, state: Tensor) -> Tensor:
        """The rates of the latent and of the phases, which never depend on the phases."""
        seen = state.narrow(1, 0, self.mean.numel()).clamp(*self._bounds)
        rates = self.network(seen)
        if self.phase_network:
            rates = torch.cat([rates, self.phase_network(seen.detach())], 1)
        return self.drift.addcmul(rates, self.speeds).addcmul(self.damping, state, value=-1)

    @cached_property
    def _bounds(self) -> tuple[Tensor, ...]:
        return self.box.unbind()

    @classmethod
    def _untrained(
        cls, settings: Any, latents: Tensor, phases: Tensor, dt: float, job: symred.Job
    ) -> Self:
        size, shifts, rng = latents.shape[2], phases.shape[2], job.rng("weights")
        mean, deviations = latents[:, 0].mean(0), latents[:, 0].std(0)
        deviations = torch.where(deviations > 0, deviations, 1)
        scale = deviations if settings.precondition else torch.ones(size)
        white = (latents - mean) / scale
        changes = torch.cat([white[:, 1] - white[:, 0], phases[:, 1]], 1)
        drift = torch.nn.functional.pad(phases[:, 1].mean(0) * settings.precondition, (size, 0))
        speeds = (changes - drift).square().mean(0).sqrt()
        if settings.damping is None:
            damping = (0.2 * speeds[:size] * scale / deviations).mean().expand(size)
        else:
            damping = settings.damping * dt * deviations / scale
        separate = settings.phase_hidden is not None and shifts > 0

        def network(hidden: list[int], outputs: int) -> Network:
            return Network.random([size, *hidden, outputs], settings.activation, rng)

        return cls(
            network=network(settings.hidden, size if separate else size + shifts),
            phase_network=network(settings.phase_hidden, shifts) if separate else None,
            mean=mean,
            scale=scale,
            box=box_around(white.flatten(0, 1)),
            speeds=speeds if settings.precondition else torch.full_like(speeds, dt),
            drift=drift,
            damping=torch.nn.functional.pad(damping, (0, shifts)),
            solver=settings.solver,
            substeps=settings.substeps,
        )

    def _metric(self, data: symred.LatentData, latents: Tensor) -> Tensor:
        """M for which ‖δh @ M‖ is the typical change in the decoded pattern, up to a factor."""
        sample = latents[spread(len(latents), METRIC_SAMPLE // latents.shape[1] + 1)]
        points = sample.chunk(data.order, 1)[0]
        jacobian = torch.func.jacfwd(lambda z: data.reducer.decode(z[None])[0])
        jacobians = torch.func.vmap(jacobian)(points) * data.charted.basis.lengths[:, None]
        scale = self.scale[: points.shape[1]]
        gram = (jacobians.mT @ jacobians).mean(0).double() * torch.outer(scale, scale)
        stretches, axes = torch.linalg.eigh(gram)
        block = axes * (stretches / stretches.mean()).clamp(min=1e-3).sqrt()
        return torch.kron(torch.eye(data.order), block.float().contiguous())


def box_around(points: Tensor) -> Tensor:
    low, high = points.aminmax(dim=0)
    return torch.stack([low - MARGIN * (high - low), high + MARGIN * (high - low)])


def mean_length(rows: Tensor) -> Tensor:
    return (rows.square().sum(1) + 1e-12).sqrt().mean()
