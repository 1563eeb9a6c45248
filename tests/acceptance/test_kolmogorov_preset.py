"""The `kolmogorov` preset at full size, over three seeds."""

import numpy as np
import pytest
import torch

import symred

pytestmark = pytest.mark.acceptance
SEEDS = (0, 1, 2)


def median(label, runs, read):
    values = [read(metrics) for _, metrics in runs]
    print(f"\n{label}: {np.median(values):.3g} of", *(f"{value:.3g}" for value in values), end="")
    return np.median(values)


def test_dimension_and_short_times(full_run):
    runs = [full_run("kolmogorov", seed) for seed in SEEDS]
    low = median("estimate, low", runs, lambda m: m["dimension_estimate"]["low"])
    high = median("estimate, high", runs, lambda m: m["dimension_estimate"]["high"])
    assert low <= 10 and high >= 7 and high - low < 5
    assert median("MSE", runs, lambda m: m["reconstruction"]["mse"]) <= 5e-5
    assert median("e(20)", runs, lambda m: m["tracking"]["aligned"]["20"]) <= 0.01
    assert median("e(60)", runs, lambda m: m["tracking"]["aligned"]["60"]) <= 0.15


@pytest.mark.parametrize("classifier", ["template", "knn", "svm"])
def test_long_times(full_run, classifier):
    overrides = {} if classifier == "template" else {"classifier": classifier}
    runs = [full_run("kolmogorov", seed, overrides) for seed in SEEDS]
    print(f"\n{classifier}", end="")
    for _, metrics in runs:
        failures = {"diverged": 0, "out_of_range": 0, "frozen": 0}
        assert metrics["forecasts"] == {"count": 30, "duration": 3000} | failures

    def msd_ratio(time):
        return lambda m: m["phase_msd"]["model"][time] / m["phase_msd"]["truth"][time]

    energetics = "power input, dissipation"
    assert median("(I, D)", runs, lambda m: m["distributions"][energetics]["model"]) <= 0.06
    assert median("MSD ratio at 100", runs, msd_ratio("100")) == pytest.approx(1, abs=0.2)
    assert median("MSD ratio at 500", runs, msd_ratio("500")) == pytest.approx(1, abs=0.3)
    assert median("agreement", runs, lambda m: m["classifier_agreement"]["all"]) >= 0.98
    assert median("on exits", runs, lambda m: m["classifier_agreement"]["exits"]) >= 0.9


def test_equivariance(full_run):
    model, flow = full_run("kolmogorov")[0], symred.system("kolmogorov")
    symmetry = model.chart.symmetry
    starts = flow.simulate(flow.starts(4, np.random.default_rng(7)).numpy(), 1, 200.0)[:, 1]
    starts = torch.from_numpy(starts)

    def forecast(states, steps):
        return torch.from_numpy(model.forecast(states, steps)[:, -1])

    late = forecast(starts, 2000)
    for g in range(8):
        assert forecast(symmetry.finite.act(g, starts), 2000).equal(symmetry.finite.act(g, late))
    phases = torch.tensor([[0.3], [1.0], [2.5], [-2.0]])
    expected = symmetry.shift(forecast(starts, 40), phases)
    error = (forecast(symmetry.shift(starts, phases), 40) - expected).norm() / expected.norm()
    print(f"\nshift error {error:.1e}")
    assert error <= 1e-3
