from types import SimpleNamespace

import numpy as np
import pytest
import torch

from symred import Job, LatentData
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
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


def test_labels_reach_well_past_the_chart_and_are_the_indicators(small):
    pipeline = Pipeline(resolve(small, {"reducer": "pod", "dynamics": "linear"}))
    model, inside = pipeline.fit.model, len(pipeline.fit.charted.members)
    data = LatentData(pipeline.fit.charted, model.reducer, model.chart)
    latents, elements = (part[inside:] for part in data.labelled())
    depths = model.chart.depths(model.basis.expand(model.reducer.decode(latents)))
    assert depths[:, 0].min() < -0.4
    assert (elements == depths.argmax(1)).float().mean() > 0.999


@pytest.mark.parametrize("classes", [2, 5])
def test_the_machine_votes_as_scikit_learn_does(classes):
    from sklearn.svm import SVC

    rng = np.random.default_rng(0)
    points, fresh = torch.from_numpy(rng.standard_normal((2, 200, 3))).float()
    labels = torch.from_numpy(rng.integers(classes, size=200))
    svm = Svm.solved(points, labels, 10.0, torch.zeros(3), torch.ones(3))
    expected = SVC(C=10.0, gamma=1.0).fit(points, labels).predict(fresh)
    assert svm.classify(fresh).tolist() == expected.tolist()
