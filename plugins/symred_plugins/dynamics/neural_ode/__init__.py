"""Neural dynamics: an ODE for the latent, or a detour where a slice makes that singular."""

import logging
from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

import symred
from symred.numerics.network import Activation
from symred.numerics.ode import Solver
from symred.numerics.training import Training
from symred_plugins.dynamics.neural_ode.detour import Detour, has_close_passes
from symred_plugins.dynamics.neural_ode.field import LatentField


class NeuralOde(symred.Dynamics):
    class Settings(symred.Settings):
        hidden: list[PositiveInt] = [128, 128, 128]
        """Hidden layers."""
        phase_hidden: list[PositiveInt] | None = None
        """Hidden layers of a separate network for the phase speed; by default it shares g's."""
        activation: Activation = "silu"
        """The hidden layers' nonlinearity."""
        damping: NonNegativeFloat | None = None
        """κ of the published A = diag(κ std(h)), in the system's time. By default, a fifth of the
        latent's typical rate of change, which depends on no units."""
        solver: Solver = "midpoint"
        """Any of these solvers of torchdiffeq, in training and in forecasts."""
        substeps: PositiveInt = 1
        """Steps of a fixed-step solver between two snapshots."""
        horizon: PositiveInt = 1
        """Steps that the loss follows."""
        precondition: bool = True
        """Scale the latent, and measure errors by the decoder. False: the plain squared error."""
        detour: bool = True
        """If the data passes close to the slice's border, learn each step's change of the unaligned
        state instead. Only `hidden`, `activation` and `training` apply then."""
        training: Training = Training(steps=7000, rate=8e-3)
        """The fit of the pattern and the phase together."""

    law: LatentField | Detour

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        if settings.detour and has_close_passes(data.charted):
            logging.getLogger("symred").info(
                "The data comes near the slice's border: taking the detour."
            )
            return cls(law=Detour.fit(settings, data, job))
        return cls(law=LatentField.fit(settings, data, job))

    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        return self.law.step(latents)
