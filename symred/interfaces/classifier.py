"""Noticing, during a forecast, that a latent has left the fundamental domain."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from torch import Tensor

from symred.fitted import Fitted
from symred.interfaces.component import Component
from symred.interfaces.latent_data import LatentData
from symred.job import Job


class Classifier(Fitted, Component):
    """Says from a latent alone which copy of the fundamental domain it lies in.

    It stands in for decoding the latent and asking the chart's indicator. Write `fit` and
    `classify`.

    Example:
        >>> class Nearest(Classifier):
        ...     latents: Tensor
        ...     elements: Tensor
        ...
        ...     @classmethod
        ...     def fit(cls, settings, data, job):
        ...         latents, elements = data.labelled()
        ...         return cls(latents=latents, elements=elements)
        ...
        ...     def classify(self, latents):
        ...         return self.elements[(latents[:, None] - self.latents).norm(dim=2).argmin(1)]
    """

    component_kind: ClassVar[str] = "classifier"

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, data: LatentData, job: Job) -> Self:
        """Fit to the latents and their elements, which `data.labelled()` gives."""

    @abstractmethod
    def classify(self, latents: Tensor) -> Tensor:
        """For each finite latent, the element whose domain holds it: 0 if it has not left."""
