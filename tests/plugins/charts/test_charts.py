import numpy as np
import pytest
import torch

import symred
from symred import Job
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.registry import installed
from symred_plugins.charts.fundamental import Fundamental

TEMPLATE = {"chart.indicator": "template"}


@pytest.mark.parametrize("name", ["none", "augment", "slice", "fundamental"])
def test_join_undoes_split(small, states, name):
    chart, given = Pipeline(resolve(small, {"chart": name})).fit.chart, torch.from_numpy(states)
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
    chart, group = pipeline.fit.chart, pipeline.fit.normalised_symmetry.finite
    for state in pipeline.fit.normalised.sample(5):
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
    data = pipeline.fit.chart.training_data(pipeline.fit.normalised, Job())
    assert len(data) == 3600
    starts = data.runs.starts(1)[::200]
    now, then = (pipeline.fit.normalisation.undo(data.read(starts + step)) for step in (0, 1))
    later = torch.from_numpy(flow.simulate(now, 1, data.dt)[:, 1])
    torch.testing.assert_close(later, then, atol=1e-3, rtol=0)
    assert not torch.allclose(*data.read(data.runs.firsts[:2]))


class Halved(Fundamental):
    """Its patterns are half of the usual ones."""

    def split(self, states):
        patterns, elements, phases = super().split(states)
        return patterns / 2, elements, phases

    def join(self, patterns, elements, phases):
        return super().join(2 * patterns, elements, phases)


class Lopsided(Fundamental):
    def split(self, states):
        return super().split(states / 2)


class Plugin:
    @symred.hook
    def symred_components(self):
        return [symred.Entry("chart", cls.__name__, cls) for cls in (Halved, Lopsided)]


def test_a_charts_own_split_and_join_are_what_a_model_uses(fit, states):
    installed().add(Plugin(), "the charts' tests")
    plain = {"reducer": "pod", "reducer.dimension": 12, "dynamics": "linear"}
    usual, halved = (
        fit(plain | {"chart.name": name, "chart.indicator": "template", "chart.overlap": 0})
        for name in ("fundamental", "Halved")
    )
    np.testing.assert_allclose(halved.forecast(states, 5), usual.forecast(states, 5), atol=0.02)
    np.testing.assert_allclose(
        abs(halved.encode(states).latent), abs(usual.encode(states).latent) / 2, atol=0.02
    )
    with pytest.raises(symred.UserError, match="`join` must undo `split`"):
        fit(plain | {"chart": "Lopsided"})
