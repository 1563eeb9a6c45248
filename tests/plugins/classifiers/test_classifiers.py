from types import SimpleNamespace

import numpy as np
import pytest
import torch

from symred import Job
from symred_plugins.classifiers.knn import Knn
from symred_plugins.classifiers.svm import Svm


@pytest.mark.parametrize("kind", [Knn, Svm])
@pytest.mark.parametrize("elements", [[0], [0, 5], [0, 2, 3, 7]])
def test_planted_sectors_are_recovered(kind, elements):
    points = torch.from_numpy(np.random.default_rng(0).standard_normal((2500, 2))).float()
    sectors = (torch.atan2(*points.T) / (2 * np.pi) + 0.5) * len(elements)
    labels = torch.tensor(elements)[sectors.long()]
    data = SimpleNamespace(labelled=lambda: (points[:2000], labels[:2000]))
    named = kind.fit(kind.Settings(), data, Job()).classify(points[2000:])
    assert (named == labels[2000:]).float().mean() > 0.97
