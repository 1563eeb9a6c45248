"""Noticing, during a forecast, that a latent has left the fundamental domain."""

from abc import abstractmethod
from typing import Any, Self

from torch import Tensor

from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.latent_data import LatentData
from symred.job import Job


class Classifier(Fitted, Component):
    """A stand-in for decoding the latent and asking the chart's indicator."""

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: LatentData, job: Job) -> Self: ...

    @abstractmethod
    def classify(self, latents: Tensor) -> Tensor:
        """For each finite latent, the element whose domain holds it: 0 if it has not left."""
