"""Nearest neighbours among the training latents (Floryan and Graham 2022)."""

from functools import cached_property
from typing import Any, Self

import torch
from pydantic import PositiveFloat, PositiveInt
from scipy.spatial import KDTree
from torch import Tensor

import symred


class Knn(symred.Classifier):
    class Settings(symred.Settings):
        neighbours: PositiveInt = 9
        """How many vote, each with the inverse of its distance."""
        exit_weight: PositiveFloat = 1.6
        """A factor on votes for leaving. An early change of chart lands near the domain, while a
        late one runs away from what the model has seen."""

    points: Tensor
    elements: Tensor
    neighbours: int
    exit_weight: float

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        points, elements = data.labelled()
        neighbours = min(settings.neighbours, len(points))
        return cls(
            points=points,
            elements=elements,
            neighbours=neighbours,
            exit_weight=settings.exit_weight,
        )

    def classify(self, latents: Tensor) -> Tensor:
        distances, nearest = map(
            torch.from_numpy, self._tree.query(latents.numpy(), range(1, self.neighbours + 1))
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
