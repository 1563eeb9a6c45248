"""The law of motion in latent coordinates."""

from abc import abstractmethod
from typing import Any, Self

from torch import Tensor

from symred.interfaces.component import Component
from symred.interfaces.latent_data import LatentData
from symred.job import Job
from symred.numerics.equations import Equations
from symred.parts import Part


class Dynamics(Part, Component):
    """Moves latents within the one chart. The model deals with elements and their signs."""

    equations: Equations | None = None
    """The law in readable form, if it has one."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: LatentData, job: Job) -> Self: ...

    @abstractmethod
    def step(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The latents one time step on, and the change (batch, shift) in the phases."""
