import pytest
import torch

from symred import Job
from symred.config.resolve import resolve
from symred.pipeline.stages import Pipeline

TEMPLATE = {"chart.indicator": "template"}


@pytest.mark.parametrize("name", ["none", "augment", "slice", "fundamental"])
def test_join_undoes_split(small, states, name):
    chart, given = Pipeline(resolve(small, {"chart": name})).chart, torch.from_numpy(states)
    torch.testing.assert_close(chart.join(*chart.split(given)), given, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        TEMPLATE,
        TEMPLATE | {"system.wavenumber": 3, "system.reynolds": 25, "system.grid": [15, 16]},
    ],
)
def test_all_symmetric_copies_of_a_state_have_one_pattern(small, overrides):
    pipeline = Pipeline(resolve(small, overrides))
    chart, group = pipeline.chart, pipeline.setup.symmetry.finite
    for state in pipeline.train.sample(5):
        copies = chart.symmetry.shift(
            group.images(state[None])[0], torch.arange(len(group))[:, None] / 3
        )
        patterns, elements, _ = chart.split(copies)
        torch.testing.assert_close(patterns, patterns[:1].expand_as(patterns), atol=1e-3, rtol=0)
        assert sorted(elements.tolist()) == list(range(len(group)))


def test_the_fourier_sign_domain_is_the_positive_octant(model, states):
    modes = torch.fft.fft2(model.chart.split(torch.from_numpy(states))[0])
    assert (torch.stack([modes[:, 0, 1].real, modes[:, 0, 1].imag, modes[:, 0, 2].imag]) > 0).all()
    assert (modes[:, 1, 0].angle().abs() < 1e-4).all()


def test_augmented_trajectories_are_still_solutions(small, flow):
    pipeline = Pipeline(resolve(small, {"chart": "augment", "chart.snapshots": 3600}))
    data = pipeline.chart.training_data(pipeline.train, Job())
    assert len(data) == 3600
    starts = data.runs.starts(1)[::200]
    later = torch.from_numpy(flow.simulate(data.read(starts), 1, data.dt)[:, 1])
    torch.testing.assert_close(later, data.read(starts + 1), atol=1e-3, rtol=0)
    assert not torch.allclose(*data.read(data.runs.firsts[:2]))
