import json

import numpy as np
import pytest
import torch

from symred.analysis.evaluation import evaluate
from symred.analysis.evaluation_data import EvaluationData, Series
from symred.analysis.long_time import phase_msd, total_variation, transitions
from symred.analysis.verdict import judge, trials
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.data.trajectories import Runs


@pytest.fixture(scope="module")
def pipeline(small):
    return Pipeline(resolve(small, {"dynamics": "linear", "evaluation.starts": 1000}))


def metrics(pipeline, model):
    test, system, settings = (
        pipeline.trajectories("test"),
        pipeline.setup.system,
        pipeline.config.evaluation,
    )
    benches = (EvaluationData(model, system, data, settings) for data in (pipeline.train, test))
    tried = trials(*benches, None, pipeline.fit.charted.time_scale)
    return evaluate(
        tried[-1], judge(tried, False, True), {"test": test}, pipeline.true_spectrum()
    ).metrics()


def test_errors_follow_their_definitions(pipeline, model_of):
    model, found = model_of(pipeline), metrics(pipeline, pipeline.fit.model)
    truth = pipeline.trajectories("test").read(torch.arange(3 * 81)).numpy().reshape(3, 81, 16, 16)
    assert found["reconstruction"]["mse"] == pytest.approx(
        np.mean((model.reconstruct(truth) - truth) ** 2), rel=1e-4
    )

    def aligned(w):
        modes = np.fft.rfft(w.reshape(-1, 16, 16), axis=1)
        turn = np.angle(modes[:, 1].sum(1))[:, None, None] * np.arange(9)[:, None]
        return np.fft.irfft(modes * np.exp(-1j * turn), axis=1).reshape(-1, 256)

    # The best of 512 shifts along x.
    ends = np.fft.rfft(model.forecast(truth[:, :-20], 20)[:, :, -1].reshape(-1, 16, 16), axis=1)
    turns = np.exp(2j * np.pi / 512 * np.outer(np.arange(512), np.arange(9)))[:, None, :, None]
    misses = np.fft.irfft(ends * turns, axis=2) - truth[:, 20:].reshape(-1, 16, 16)
    apart = np.linalg.norm(aligned(truth)[:, None] - aligned(truth), axis=2).mean()
    expected = np.linalg.norm(misses, axis=(2, 3)).min(0).mean() / apart
    assert found["tracking"]["aligned"]["10"] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(("growth", "verdict"), [(1e6, "diverged"), (0.0, "frozen")])
def test_forecasts_that_diverge_or_freeze_are_counted_and_said(small, growth, verdict):
    # On a slice, since a rough model that changes chart moves its latent.
    pipeline = Pipeline(resolve(small, {"chart": "slice", "reducer": "pod", "dynamics": "linear"}))
    linear = pipeline.fit.model.dynamics
    planted = linear.replace(weight=growth * torch.eye(*linear.weight.shape), bias=0 * linear.bias)
    found = metrics(pipeline, pipeline.fit.model.replace(dynamics=planted))
    assert (found["forecasts"]["count"], found["forecasts"]["duration"]) == (3, 40)
    assert found["forecasts"][verdict] == 3
    assert {"diverged": "diverge", "frozen": "freeze"}[verdict] in found["warnings"][0]
    json.dumps(found, allow_nan=False)


def test_total_variation_counts_what_falls_out_of_range():
    assert total_variation(torch.tensor([0.5, 0.5]), torch.tensor([0.5, 0.0])) == 0.5
    assert total_variation(torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])) == 1


def test_phase_and_chart_statistics_stay_within_runs():
    phases = torch.tensor([0, 1, 2, 50, 49, 48.0])[:, None]
    series = Series(Runs([3, 3]), {}, phases, torch.tensor([0, 0, 1, 0, 1, 1]))
    assert phase_msd(series, [1, 2]).tolist() == [1, 4]
    np.testing.assert_allclose(transitions(series, 2), [[1 / 3, 2 / 3], [0, 1]])
