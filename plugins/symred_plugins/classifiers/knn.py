"""Nearest neighbours among the training latents (Floryan and Graham 2022)."""

from functools import cached_property
from typing import Any, Self

import torch
from pydantic import PositiveInt
from scipy.spatial import KDTree
from torch import Tensor

import symred


class Knn(symred.Classifier):
    class Settings(symred.Settings):
        neighbours: PositiveInt = 5
        """How many vote."""

    points: Tensor
    elements: Tensor
    neighbours: int

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        points, elements = data.labelled()
        return cls(
            points=points, elements=elements, neighbours=min(settings.neighbours, len(points))
        )

    def classify(self, latents: Tensor) -> Tensor:
        nearest = self._tree.query(latents.numpy(), range(1, self.neighbours + 1))[1]
        return self.elements[torch.from_numpy(nearest)].mode(1).values

    @cached_property
    def _tree(self) -> Any:
        return KDTree(self.points.numpy())
