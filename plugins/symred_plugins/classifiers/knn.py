"""Nearest neighbours among the training latents (Floryan and Graham 2022)."""

from functools import cached_property
from typing import Any, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from scipy.spatial import KDTree
from torch import Tensor

import symred


class Knn(symred.Classifier):
    """The k nearest training latents vote on a latent's element, each with 1 / its distance.

    Example:
        >>> points, elements = torch.tensor([[-1.0], [1.0]]), torch.tensor([0, 3])
        >>> knn = Knn(points=points, elements=elements, neighbours=1, exit_weight=1.0)
        >>> knn.classify(torch.tensor([[-0.5], [0.8]]))
        tensor([0, 3])
    """

    class Settings(symred.Settings):
        """How the vote is taken."""

        neighbours: PositiveInt = 9
        """How many training latents vote, each with the inverse of its distance."""
        exit_weight: PositiveFloat = 1.6
        """A factor on the votes for having left the fundamental domain. It is above 1 because a
        forecast that changes chart early lands near the domain, while one that does so late runs
        away from what the model has seen."""

    points: Tensor
    """The training latents (point, size)."""
    elements: Tensor
    """The element whose domain holds each of them, of shape (point,)."""
    neighbours: int
    exit_weight: float

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Keep the labelled training latents."""
        points, elements = data.labelled()
        neighbours = min(settings.neighbours, len(points))
        return cls(
            points=points,
            elements=elements,
            neighbours=neighbours,
            exit_weight=settings.exit_weight,
        )

    def classify(self, latents: Tensor) -> Tensor:
        """The element (batch,) with the most votes for each latent (batch, size)."""
        distances, nearest = map(
            torch.from_numpy,
            self._tree.query(latents.detach().numpy(), range(1, self.neighbours + 1)),
        )
        voters = self.elements[nearest]
        weights = torch.where(voters == 0, 1, self.exit_weight) / distances.clamp(min=1e-100)
        return (
            weights.new_zeros(len(latents), int(voters.max()) + 1)
            .scatter_add_(1, voters, weights)
            .argmax(1)
        )

    @cached_property
    def _tree(self) -> Any:
        return KDTree(self.points.numpy())
