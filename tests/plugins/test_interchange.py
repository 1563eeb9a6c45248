"""Every system runs with every chart, reducer, dynamics and classifier, by config alone."""

from itertools import product

import numpy as np
import pytest

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

BRIEF = {"steps": 5, "batch": 32}
SYSTEMS = {
    "kolmogorov": {"system.grid": 12, "data.transient": 5.0},
    "lorenz": {"system.points": 8},
    "reaction-diffusion": {"system.grid": 10, "data.length": 240, "data.test_transient": 13.0},
    "pendulum": {"system.pixels": 15, "data.dt": 0.1},
}
REDUCERS = {
    "pod": {"dimension": 2},
    "none": {},
    "irmae-wd": {"dimension": 2, "width": 3, "encoder": [8], "decoder": [8]}
    | dict.fromkeys(("training", "pruning", "polishing"), BRIEF),
    "sindy-ae": {
        "dimension": 2,
        "encoder": [4],
        "decoder": [8],
        "refinement": BRIEF,
        "libraries": [{"degree": 1}],
    },
}
DYNAMICS = {
    "linear": {},
    "neural-ode": {"hidden": [8], "training": BRIEF},
    "neural-map": {"hidden": [8], "training": BRIEF},
    "sindy": {"libraries": [{"degree": 1}], "optimizers": ["frols"]},
}


def pipeline(system, chart, reducer, dynamics, classifier=None):
    table = {
        "system": {"name": system},
        "data": {"snapshots": 240, "length": 60, "test_trajectories": 1, "test_length": 10},
        "chart": {"name": chart} | ({"snapshots": 480} if chart == "augment" else {}),
        "reducer": {"name": reducer, **REDUCERS[reducer]},
        "dynamics": {"name": dynamics, **DYNAMICS[dynamics]},
        "classifier": classifier,
    }
    return Pipeline(resolve(table, SYSTEMS[system]))


@pytest.mark.parametrize("chart", ["none", "augment", "slice", "fundamental"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_the_matrix(system, chart, model_of):
    classifiers = [None, "knn", "svm"] if chart == "fundamental" else [None]
    for reducer, dynamics, classifier in product(REDUCERS, DYNAMICS, classifiers):
        if (reducer, dynamics) == ("none", "sindy") and system != "lorenz":
            with pytest.raises(symred.UserError, match="too many candidate terms"):
                pipeline(system, chart, reducer, dynamics)
            continue
        fitted = pipeline(system, chart, reducer, dynamics, classifier)
        starts, group = fitted.train.sample(3), fitted.setup.symmetry.finite
        model = model_of(fitted)
        forecast = model.forecast(starts, 3)
        assert forecast.shape == (3, 4, *starts.shape[1:])
        assert np.isfinite(forecast).all(), (reducer, dynamics)
        if chart == "fundamental":
            moved = model.forecast(group.act(1, starts), 3)[:, -1]
            expected = group.act(1, starts.new_tensor(forecast[:, -1]))
            np.testing.assert_allclose(
                moved, expected, rtol=0, atol=1e-4 if system == "lorenz" else 0
            )
