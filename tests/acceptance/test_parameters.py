"""One model across the values of a parameter, at full size."""

import pytest

pytestmark = pytest.mark.acceptance


def errors_between(metrics):
    scores = metrics["by_parameters"]
    print("", *(f"{s['parameters']}: {s['tracking']['20']:.3g}" for s in scores), sep="\n")
    assert {s["place"] for s in scores} == {"interpolation"}
    return [s["tracking"]["20"] for s in scores]


def test_kuramoto_sivashinsky_between_four_lengths(full_run):
    model, metrics = full_run("kuramoto-sivashinsky-lengths")
    assert model.dimension + len(model.chart.modes) <= 9
    assert max(errors_between(metrics)) <= 0.05
    assert not model.verdict.warnings


def test_kolmogorov_flow_at_unseen_reynolds_numbers(full_run):
    model, metrics = full_run("kolmogorov-reynolds")
    assert max(errors_between(metrics)) <= 0.03
    assert not model.verdict.warnings
