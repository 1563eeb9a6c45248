"""A support vector machine with a Gaussian kernel, one class against another."""

from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

import symred

ROUNDS = 4
ROWS_AT_ONCE = 4096


class Svm(symred.Classifier):
    """Fitted by scikit-learn, and evaluated here from its support vectors."""

    class Settings(symred.Settings):
        penalty: PositiveFloat = 1000.0
        """C: the cost of a latent on the wrong side."""
        gamma: PositiveFloat = 0.3
        """The kernel is exp(-gamma · mean squared difference of the standardised latents)."""
        samples: PositiveInt = 3000
        """Latents to start from. Those that the machine then gets wrong are added in rounds."""

    mean: Tensor
    scale: Tensor
    classes: Tensor
    supports: Tensor
    weights: Tensor
    """(support, pair of classes); a positive sum votes for the pair's first class."""
    offsets: Tensor
    pairs: Tensor

    @classmethod
    def fit(cls, settings: Any, data: symred.LatentData, job: symred.Job) -> Self:
        latents, elements = data.labelled()
        deviations = latents.std(0) * (latents.shape[1] / settings.gamma) ** 0.5
        mean, scale = latents.mean(0), torch.where(deviations > 0, deviations, 1)
        points, rng = (latents - mean) / scale, job.rng("samples")

        def draw(among: Tensor, most: int) -> Tensor:
            return among.nonzero()[:, 0][rng.permutation(int(among.sum()))[:most]]

        half = max(1, settings.samples // 2)
        chosen = torch.cat([draw(elements == 0, half), draw(elements != 0, half)])
        for _ in range(ROUNDS):
            machine = _solve(points[chosen], elements[chosen], settings.penalty)
            svm = cls(mean=mean, scale=scale, **machine)
            named = torch.cat([svm.classify(rows) for rows in latents.split(ROWS_AT_ONCE)])
            chosen = torch.cat([chosen, draw(named != elements, half)]).unique()
        return svm

    def classify(self, latents: Tensor) -> Tensor:
        points = (latents - self.mean) / self.scale
        kernel = self._sizes.addmm(points, self.supports.T, alpha=2)
        kernel = kernel.sub_(points.square().sum(1, keepdim=True)).exp_()
        winners = torch.where(
            self.offsets.addmm(kernel, self.weights) > 0, self.pairs[0], self.pairs[1]
        )
        votes = latents.new_zeros(len(latents), len(self.classes))
        return self.classes[
            votes.scatter_add_(1, winners, torch.ones_like(winners).to(votes)).argmax(1)
        ]

    @cached_property
    def _sizes(self) -> Tensor:
        return -self.supports.square().sum(1)


def _solve(points: Tensor, elements: Tensor, penalty: float) -> dict[str, Tensor]:
    from sklearn.svm import SVC

    classes = elements.unique()
    pairs = list(combinations(range(len(classes)), 2))
    supports, weights, offsets = points[:0], np.zeros((0, 0)), np.zeros(0)
    if pairs:
        machine = SVC(C=penalty, gamma=1.0).fit(points.numpy(), elements.numpy())
        supports = points[machine.support_]
        owner = np.repeat(np.arange(len(classes)), machine.n_support_)
        # In libsvm's layout, row j of a class's coefficients is against the j-th other class.
        dual = machine.dual_coef_
        weights = np.stack(
            [dual[b - 1] * (owner == a) + dual[a] * (owner == b) for a, b in pairs], 1
        )
        # For two classes alone, scikit-learn flips the sign.
        sign = -1 if len(pairs) == 1 else 1
        weights, offsets = sign * weights, sign * machine.intercept_
    return {
        "classes": classes,
        "supports": supports,
        "weights": torch.from_numpy(weights).float(),
        "offsets": torch.from_numpy(offsets).float(),
        "pairs": torch.tensor(pairs, dtype=torch.long).view(-1, 2).T,
    }
