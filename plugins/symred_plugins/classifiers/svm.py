"""A support vector machine with a Gaussian kernel, one class against another."""

from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

import symred

ROUNDS = 4
"""The machine is fitted this often, each time with more of the latents that it got wrong. A fit to
all the data would take a time that grows with their square. The count is a convention."""
ROWS_AT_ONCE = 4096
"""This bounds the memory of the kernel matrix."""


class Svm(symred.Classifier):
    """Each pair of classes votes by the sign of Σᵢ wᵢ exp(-‖x - sᵢ‖²) + b.

    Here x is the scaled latent, and the sᵢ are the support vectors. Scikit-learn finds them, but
    the sum is taken here, for two reasons. Its fitted machine can be stored only by pickle. And its
    `predict` takes several times as long, as tests/benchmarks/test_fast_forms.py measures.

    Example:
        >>> points, elements = torch.tensor([[-1.0], [1.0]]), torch.tensor([0, 3])
        >>> svm = Svm.solved(points, elements, 10.0, mean=torch.zeros(1), scale=torch.ones(1))
        >>> svm.classify(torch.tensor([[-0.5], [0.8]]))
        tensor([0, 3])
    """

    class Settings(symred.Settings):
        """The kernel, and how much data it is fitted to."""

        penalty: PositiveFloat = 1000.0
        """C, the cost of a latent on the wrong side. It is high because the labels are exact."""
        gamma: PositiveFloat = 0.3
        """The kernel is exp(-gamma · mean squared difference of the standardised latents)."""
        samples: PositiveInt = 3000
        """How many latents the first fit gets. Those that it gets wrong are added in rounds."""

    mean: Tensor
    scale: Tensor
    """x = (latent - mean) / scale."""
    classes: Tensor
    """The elements that occur in the training data, of shape (class,)."""
    supports: Tensor
    """The support vectors (support, size)."""
    weights: Tensor
    """w, of shape (support, pair). A positive sum votes for the pair's first class."""
    offsets: Tensor
    """b, of shape (pair,)."""
    pairs: Tensor
    """The first and the second class of each pair, of shape (2, pair)."""

    @classmethod
    def fit(cls, settings: Settings, data: symred.LatentData, job: symred.Job) -> Self:
        """Fit to a sample that lies half inside the domain, and then add what is misjudged."""
        latents, elements = data.labelled()
        deviations = latents.std(0) * (latents.shape[1] / settings.gamma) ** 0.5
        mean, scale = latents.mean(0), torch.where(deviations > 0, deviations, 1)
        points, rng = (latents - mean) / scale, job.rng("samples")

        def draw(among: Tensor, most: int) -> Tensor:
            return among.nonzero()[:, 0][rng.permutation(int(among.sum()))[:most]]

        half = max(1, settings.samples // 2)
        chosen = torch.cat([draw(elements == 0, half), draw(elements != 0, half)])
        for _ in range(ROUNDS):
            svm = cls.solved(points[chosen], elements[chosen], settings.penalty, mean, scale)
            named = torch.cat([svm.classify(rows) for rows in latents.split(ROWS_AT_ONCE)])
            chosen = torch.cat([chosen, draw(named != elements, half)]).unique()
        return svm

    @classmethod
    def solved(
        cls, points: Tensor, elements: Tensor, penalty: float, mean: Tensor, scale: Tensor
    ) -> Self:
        """The machine that separates the scaled latents (point, size) by their elements."""
        return cls(mean=mean, scale=scale, **_solve(points, elements, penalty))

    def classify(self, latents: Tensor) -> Tensor:
        """The element (batch,) with the most votes for each latent (batch, size)."""
        points = (latents - self.mean) / self.scale
        # One product gives all the distances: -‖x - s‖² = 2 x·s - ‖s‖² - ‖x‖².
        kernel = self._minus_squares.addmm(points, self.supports.T, alpha=2)
        kernel = kernel.sub_(points.square().sum(1, keepdim=True)).exp_()
        winners = torch.where(
            self.offsets.addmm(kernel, self.weights) > 0, self.pairs[0], self.pairs[1]
        )
        votes = latents.new_zeros(len(latents), len(self.classes))
        return self.classes[
            votes.scatter_add_(1, winners, torch.ones_like(winners).to(votes)).argmax(1)
        ]

    @cached_property
    def _minus_squares(self) -> Tensor:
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
