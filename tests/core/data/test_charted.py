import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline


@pytest.fixture(scope="module")
def pipeline(small):
    return Pipeline(resolve(small))


def test_the_basis_is_invariant_and_nearly_lossless(pipeline):
    charted, chart = pipeline.fit.charted, pipeline.fit.chart
    identity = torch.eye(charted.basis.size).expand(8, -1, -1)
    torch.testing.assert_close(
        charted.action.matrices @ charted.action.matrices.mT, identity, atol=1e-4, rtol=0
    )
    states = pipeline.fit.normalised.read(torch.arange(len(pipeline.fit.normalised)))
    rebuilt = chart.join(
        charted.basis.expand(charted.coordinates), charted.elements, charted.phases
    )
    assert (rebuilt - states).square().mean() < 1.1e-5 * chart.align(states)[0].var()


@pytest.mark.parametrize("chart", ["none", "slice"])
def test_no_symmetry_leaks_into_the_basis_of_a_baseline(small, chart):
    pipeline = Pipeline(resolve(small, {"chart": chart}))
    patterns = pipeline.fit.chart.align(
        pipeline.fit.normalised.read(torch.arange(len(pipeline.fit.normalised)))
    )[0]
    torch.testing.assert_close(pipeline.fit.charted.basis.mean, patterns.mean(0).flatten())


def test_a_pair_is_mapped_by_the_element_of_its_first_snapshot(pipeline):
    charted, chart = pipeline.fit.charted, pipeline.fit.chart
    starts = charted.runs.starts(1)
    exits = starts[charted.elements[starts] != charted.elements[starts + 1]]
    assert len(exits) > 10
    later, relative = charted.seen_from(charted.elements[exits], exits + 1)
    assert chart.depths(charted.basis.expand(later)).argmax(1).equal(relative)

    # Undo each first snapshot's shift and element on the raw second snapshot.
    unshifted = chart.symmetry.shift(
        pipeline.fit.normalised.read(exits + 1), -charted.phases[exits]
    )
    pattern, phase = chart.align(
        chart.group.act(chart.group.inverse[charted.elements[exits]], unshifted)
    )
    torch.testing.assert_close(later, charted.basis.project(pattern), atol=2e-3, rtol=0)
    torch.testing.assert_close(charted.phase_change(exits, 1), phase, atol=1e-4, rtol=0)


def test_a_wider_overlap_takes_in_more_points(small, pipeline):
    wide = Pipeline(resolve(small, {"chart.overlap": 0.2})).fit.charted
    assert len(wide.members) > len(pipeline.fit.charted.members) > len(wide.coordinates)


def test_exact_derivatives_are_carried_into_the_chart(small):
    pipeline = Pipeline(
        resolve(small, {"dynamics": "sindy", "data.dt": 0.02, "data.snapshots": 240})
    )
    charted = pipeline.fit.charted
    middles = charted.runs.starts(2) + 1
    before, after = (
        charted.seen_from(charted.elements[middles], middles + step)[0] for step in (-1, 1)
    )
    turned = charted.phase_change(middles, 1) - charted.phase_change(middles, -1)
    for exact, change in zip(
        charted.derivatives[middles].split(before.shape[1], 1),
        (after - before, turned),
        strict=True,
    ):
        assert (exact - change / 0.04).norm() < 0.01 * exact.norm()


def test_constant_data_is_refused_where_shifts_interpolate():
    x = np.linspace(-10, 10, 64)
    fronts = np.tile(np.tanh(x), (50, 1))
    with pytest.raises(symred.UserError, match="nothing to model"):
        symred.fit(fronts, 0.1, ["time", "x"], coordinates={"x": x}, symmetry={"translate": ["x"]})
