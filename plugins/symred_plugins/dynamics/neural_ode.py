"""The stabilised neural ODE of Linot et al. (2023)."""

import logging
import math
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

import symred
from symred.data.controls import ControlSpace, along
from symred.data.trajectories import spread
from symred.fitted import Fitted
from symred.interfaces import Conditions
from symred.numerics import ode
from symred.numerics.network import Network
from symred.numerics.training import train
from symred_plugins.dynamics.neural import Neural, box_around, lengths
from symred_plugins.dynamics.neural_map import OUTPUT_GAIN, NeuralMap, passes_near_border

logger = logging.getLogger("symred")

DAMPING_SHARE = 0.2
"""The default damping over the latent's typical rate of change. It is a convention: weak enough for
the network to cancel on the data, and strong enough to pull a stray state back in a few cycles."""
METRIC_COLUMNS = 10_000
"""The decoder's metric averages Jacobians with this many columns in all, to bound its cost."""
METRIC_FLOOR = 1e-3
"""No direction weighs less than this share of the mean in the metric. Otherwise a direction that
the decoder hardly shows would not be learned. The value is a convention."""


class NeuralOde(Neural):
    """The ODE h' = g(h) - κh and φ' = g_φ(h), in which g and g_φ are networks.

    Here h = (z - mean) / scale is the standardised latent, φ holds the phases, and time is counted
    in steps of the data. The networks see h clipped to a box around the data. So g is bounded, and
    the damping κ brings any state back. The networks also read any parameters and inputs.

    Example:
        >>> NeuralOde.Settings(hidden=[64, 64], solver="rk4").substeps
        1
    """

    class Settings(NeuralMap.Settings):
        """The network and its training, as for `neural-map`, and then what only an ODE has."""

        phase_hidden: list[PositiveInt] | None = None
        """The hidden layers of a separate network for the speed of the phases, where the chart has
        phases. By default, one network gives all the rates."""
        damping: NonNegativeFloat | None = None
        """κ in the published damping matrix diag(κ std(h)), in the system's time. By default, the
        damping is a fifth of the latent's typical rate of change, which depends on no units."""
        solver: ode.Solver = "midpoint"
        """The integrator in training and in forecasts, by its name in torchdiffeq."""
        substeps: PositiveInt = 1
        """The steps that a fixed-step solver takes between two snapshots."""
        horizon: PositiveInt = 1
        """The number of time steps over which the loss follows the data."""
        precondition: bool = True
        """Standardise the latent, and measure errors as distances between decoded patterns. False
        uses the plain squared error in the latent, as published."""
        detour: bool = True
        """Fit `neural-map` instead if the data passes near the border of the slice, where an ODE
        cannot follow it. The map takes `hidden`, `activation`, `training` and `fence`, and the fit
        is refused if another setting would be lost."""

        @model_validator(mode="after")
        def _substeps_apply(self) -> Self:
            if self.substeps > 1 and self.solver not in ode.FIXED_STEP:
                raise symred.UserError(
                    f"The solver {self.solver} chooses its own steps, so `substeps` would have no "
                    f"effect. Leave it out, or choose one of {', '.join(ode.FIXED_STEP)}."
                )
            return self

        def for_map(self) -> NeuralMap.Settings:
            """The same settings for `neural-map`, unless one of them would be lost."""
            shared, defaults = NeuralMap.Settings.model_fields, type(self)()
            # The map is one explicit Euler step of the state, so it does honour that solver.
            lost = [
                key
                for key, value in self
                if key not in shared
                and value != getattr(defaults, key)
                and (key, value) != ("solver", "euler")
            ]
            if lost:
                raise symred.UserError(
                    "The data passes near the border of the slice, where an ODE cannot follow it, "
                    "so `neural-ode` would hand over to `neural-map`. The map has no setting "
                    f"{' or '.join(f'`{key}`' for key in lost)}. Either set dynamics=neural-map, "
                    "or set dynamics.detour=false to fit the ODE all the same."
                )
            return NeuralMap.Settings(**{key: getattr(self, key) for key in shared})

    continuous: ClassVar[bool] = True

    network: Network
    """From h to the rates of h and, unless they have their own network, of the phases."""
    phase_network: Network | None
    mean: Tensor
    scale: Tensor
    box: Tensor
    """The corners (2, size) of the box that the networks' input is clipped to."""
    speeds: Tensor
    """The unit of each output: the typical change in one step of each of h, then of each phase."""
    drift: Tensor
    """The mean change in one step of each phase, after zeros for h."""
    damping: Tensor
    """κ for each of h, and then zeros for the phases."""
    solver: ode.Solver
    substeps: int

    @classmethod
    def fit(  # type: ignore[override]  # It may hand over to another class.
        cls, settings: Settings, data: symred.LatentData, job: symred.Job
    ) -> Self | NeuralMap:
        """Train the ODE, or `neural-map` if `detour` is set and the data needs it."""
        if settings.detour and passes_near_border(data.charted):
            handed = settings.for_map()
            logger.info(
                "The data passes near the border of the slice, so `neural-map` is fitted in place "
                "of `neural-ode`."
            )
            return NeuralMap.fit(handed, data, job)
        if settings.horizon > (longest := max(data.charted.lengths) - 1):
            raise symred.UserError(
                f"dynamics.horizon is {settings.horizon} steps, but the longest training "
                f"trajectory has only {longest}. Lower it."
            )
        # A smooth field reaches a little past the domain by itself. Learning the overlap too, as
        # `neural-map` does, tracks Kolmogorov flow about a tenth worse.
        latents, phases = data.segments(settings.horizon)
        untrained = cls._untrained(settings, latents, phases, data, job)
        size = latents.shape[2]
        paths = torch.cat([(latents - untrained.mean) / untrained.scale, phases], 2).to(job.device)
        metric, courses = None, data.courses(settings.horizon)
        if settings.precondition:
            metric = _decoder_metric(data, latents[:, 0], courses[:, 0, 0], untrained.scale)
            metric = metric.to(job.device)
        model, space = untrained.to(job.device), data.control_space
        courses = space.standardised(courses).float().to(job.device)

        def loss(rows: Tensor) -> Tensor:
            state, *later = paths[rows].unbind(1)
            total = state.new_zeros(())
            for step, target in enumerate(later):
                course = courses[rows, step] if space.varying else None
                state = model._flow(state, 1.0, space, course, decoupled=True)
                error, phase_error = (state - target).tensor_split([size], 1)
                if metric is None:
                    total = total + error.square().sum(1) + phase_error.square().sum(1)
                else:
                    total = total + lengths(error @ metric) + lengths(phase_error)
            return total

        weights = model.network.tensors()
        weights += model.phase_network.tensors() if model.phase_network else []
        training = settings.training.for_fit(len(paths), size, space.varying_parameters)
        name, emphasis = "neural ODE", 0.0 if settings.precondition else None
        train(name, weights, loss, len(paths), training, job, validated=True, emphasis=emphasis)
        # The networks read what `rates` gives them: each h, and any controls.
        seen = torch.cat([paths[:, 0, :size], courses[:, 0, 0]], 1)
        return model.replace(
            network=model.network.limited_to(seen),
            phase_network=model.phase_network and model.phase_network.limited_to(seen),
        )

    def rates(
        self, state: Tensor, controls: Tensor | None = None, decoupled: bool = False
    ) -> Tensor:
        """(h', φ') at the rows (h, φ), both of shape (batch, size + shift). φ has no effect.

        `controls` are the standardised parameters and inputs, if the data had any.

        If `decoupled`, no gradient passes from a separate phase network back to h. Training asks
        for that, so that an error in the phase does not bend the dynamics of the pattern.
        """
        clipped = state.narrow(1, 0, self.mean.numel()).clamp(*self._corners)
        clipped = clipped if controls is None else torch.cat([clipped, controls], 1)
        outputs = self.network(clipped)
        if self.phase_network:
            phase_rates = self.phase_network(clipped.detach() if decoupled else clipped)
            outputs = torch.cat([outputs, phase_rates], 1)
        return self.drift.addcmul(outputs, self.speeds).addcmul(self.damping, state, value=-1)

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents (batch, size) one time step on, and the change (batch, shift) in phase."""
        return self.advance(latents, Conditions(dt=math.nan))

    def advance(self, latents: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """`step` for any fraction of a time step."""
        phases = latents.new_zeros(latents.shape[0], self.speeds.numel() - latents.shape[1])
        state = torch.cat([(latents - self.mean).div_(self.scale), phases], 1)
        space, course = conditions.space, conditions.course
        course = None if course is None else space.standardised(course).to(latents)
        state = self._flow(state, conditions.fraction, space, course)
        standardised, drift = state.tensor_split([latents.shape[1]], 1)
        return self.mean.addcmul(standardised, self.scale), drift

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> Fitted:
        """Format 1 stored both the ODE and the map under this name, in a field `law`."""
        if "law" not in fields:
            return super().restored(fields)
        return (NeuralMap if "directions" in fields["law"] else cls).model_validate(fields["law"])

    @classmethod
    def migrated(cls, section: dict[str, Any]) -> dict[str, Any]:
        """Format 1 let an adaptive solver have `substeps`, which had no effect."""
        return section if section.get("solver") in ode.FIXED_STEP else section | {"substeps": 1}

    def _flow(
        self,
        state: Tensor,
        steps: float,
        space: ControlSpace,
        course: Tensor | None,
        decoupled: bool = False,
    ) -> Tensor:
        """The rows (h, φ) after some `steps`, along a `course` of standardised controls."""
        # No substep is longer than those that the network was trained with.
        span = (state, steps, self.solver, self.substeps * math.ceil(steps))
        if course is not None and space.inputs:
            return ode.advance_driven(
                lambda y, s: self.rates(y, along(course, s), decoupled), *span
            )
        controls = None if course is None else course[:, 0]
        return ode.advance(partial(self.rates, controls=controls, decoupled=decoupled), *span)

    @cached_property
    def _corners(self) -> tuple[Tensor, ...]:
        return self.box.unbind()

    @classmethod
    def _untrained(
        cls,
        settings: Settings,
        latents: Tensor,
        phases: Tensor,
        data: symred.LatentData,
        job: symred.Job,
    ) -> Self:
        """Random networks, with the scales of the segments (segment, time, size or shift)."""
        size, shifts, rng = latents.shape[2], phases.shape[2], job.rng("weights")
        dt, inputs = data.dt, size + len(data.control_space.varying)
        mean, deviations = latents[:, 0].mean(0), latents[:, 0].std(0)
        deviations = torch.where(deviations > 0, deviations, 1)
        scale = deviations if settings.precondition else torch.ones(size)
        standardised = (latents - mean) / scale
        changes = torch.cat([standardised[:, 1] - standardised[:, 0], phases[:, 1]], 1)
        drift = torch.nn.functional.pad(phases[:, 1].mean(0) * settings.precondition, (size, 0))
        speeds = (changes - drift).square().mean(0).sqrt()
        if settings.damping is None:
            damping = (DAMPING_SHARE * speeds[:size] * scale / deviations).mean().expand(size)
        else:
            damping = settings.damping * dt * deviations / scale
        phase_hidden = settings.phase_hidden if shifts else None
        if phase_hidden != settings.phase_hidden:
            logger.warning("The chart has no phases, so dynamics.phase_hidden builds no network.")

        hidden, units = settings.layers(size, "silu")

        def network(widths: list[int], outputs: int) -> Network:
            gain = OUTPUT_GAIN if settings.precondition else 1.0
            return Network.random([inputs, *widths, outputs], units, rng, gain)

        return cls(
            network=network(hidden, size + shifts if phase_hidden is None else size),
            phase_network=None if phase_hidden is None else network(phase_hidden, shifts),
            mean=mean,
            scale=scale,
            box=box_around(standardised.flatten(0, 1)),
            speeds=speeds if settings.precondition else torch.full_like(speeds, dt),
            drift=drift,
            damping=torch.nn.functional.pad(damping, (0, shifts)),
            solver=settings.solver,
            substeps=settings.substeps,
        )


def _decoder_metric(
    data: symred.LatentData, latents: Tensor, controls: Tensor, scale: Tensor
) -> Tensor:
    """The matrix M for which ‖δh M‖ is the typical change in the decoded pattern, up to a factor.

    M Mᵀ is the mean of JᵀJ over the data, where J is the Jacobian of the decoder with respect to h.
    """
    rows = spread(len(latents), METRIC_COLUMNS // latents.shape[1] + 1)
    size = latents.shape[1] // data.order
    points, controls = (t[rows].repeat_interleave(size, 0) for t in (latents[:, :size], controls))
    directions = torch.eye(size).to(points).repeat(len(rows), 1)
    slopes = ode.jvp(lambda z: data.reducer.decode_state(z, 1, controls), points, directions)[1]
    transposed = (slopes * data.charted.basis.lengths).unflatten(0, (-1, size))
    gram = (transposed @ transposed.mT).mean(0).double() * torch.outer(scale[:size], scale[:size])
    stretches, axes = torch.linalg.eigh(gram)
    block = axes * (stretches / stretches.mean()).clamp(min=METRIC_FLOOR).sqrt()
    return torch.kron(torch.eye(data.order), block.float().contiguous())
