import numpy as np
import pytest
import torch

import symred
from symred.analysis.flows import model_tangents
from symred.library import model as model_module
from symred.model.stepping import Stepper
from symred.model.synthesis import FourierSynthesis, plain_synthesis, synthesis_of


def shift_reflect(w):
    return -np.roll(np.flip(w, -2), (1, -w.shape[-1] // 4), (-2, -1))


def rotate(w):
    return np.roll(np.flip(w, (-2, -1)), (1, 1), (-2, -1))


def shift(w, angle):
    k = np.arange(w.shape[-2] // 2 + 1)[:, None]
    return np.fft.irfft(np.fft.rfft(w, axis=-2) * np.exp(-1j * k * angle), axis=-2)


@pytest.mark.parametrize(
    "overrides", [{}, {"chart.indicator": "template"}, {"classifier": "knn"}, {"classifier": "svm"}]
)
def test_forecasts_are_equivariant_bit_for_bit(fit, states, overrides):
    model = fit(overrides)
    forecast = model.forecast(states, 150)
    assert (np.diff(model.evolve(model.encode(states), 150).element) != 0).any()
    for g in (shift_reflect, rotate, lambda w: rotate(shift_reflect(shift_reflect(w)))):
        np.testing.assert_array_equal(model.forecast(g(states), 150), g(forecast))


def test_forecasts_commute_with_a_continuous_shift(model, states):
    expected = shift(model.forecast(states, 40), 0.7)
    np.testing.assert_allclose(model.forecast(shift(states, 0.7), 40), expected, atol=1e-3)


def test_a_phase_aligned_model_is_not_equivariant(fit, states):
    model = fit({"chart": "slice"})
    assert abs(model.forecast(rotate(states), 20) - rotate(model.forecast(states, 20))).max() > 0.01


def test_forecasts_follow_the_solver_better_than_standing_still(model, flow, states):
    truth = flow.simulate(states, 4, model.dt)[:, -1]
    assert np.linalg.norm(model.forecast(states, 4)[:, -1] - truth) < 0.7 * np.linalg.norm(
        states - truth
    )


def test_a_forecast_does_not_depend_on_its_batch(model, states):
    together = model.evolve(model.encode(states), 500)
    np.testing.assert_array_equal(
        model.evolve(model.encode(states[3]), 500).latent, together[3].latent
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch", [(), (6,), (2, 3)])
def test_any_batch_keeps_its_shape_and_precision(model, states, batch, dtype):
    initial = (states.reshape(*batch, 16, 16) if batch else states[0]).astype(dtype)
    forecast = model.forecast(initial, 3)
    assert (forecast.shape, forecast.dtype) == ((*batch, 4, 16, 16), dtype)
    np.testing.assert_array_equal(forecast, model.decode(model.evolve(model.encode(initial), 3)))
    np.testing.assert_allclose(forecast[..., 0, :, :], model.reconstruct(initial), atol=1e-5)


def test_a_streamed_forecast_is_the_whole_one(model, states, monkeypatch):
    monkeypatch.setattr(model_module, "VALUES_A_BLOCK", 7 * states.size)
    blocks = list(model.stream(states, 20))
    assert len(blocks) == 3
    np.testing.assert_allclose(np.concatenate(blocks, 1), model.forecast(states, 20), atol=1e-5)


def test_a_forecast_changes_chart_without_a_jump_and_stays_in_the_domain(fit, states):
    model = fit({"reducer": "pod", "reducer.dimension": 256})
    path = model.evolve(model.encode(states), 60)
    strides = np.linalg.norm(np.diff(model.decode(path), axis=1), axis=(2, 3))
    changed = np.diff(path.element) != 0
    assert strides[changed].max() < 1.5 * strides[~changed].max()
    patterns = model.basis.expand(
        model.reducer.decode(torch.from_numpy(path.latent).float().flatten(0, 1))
    )
    assert model.chart.depths(patterns)[:, 0].min() > -0.02


@pytest.mark.parametrize(
    ("initial", "steps", "message"),
    [
        (np.zeros((16, 15)), 1, r"shape \(16, 16\), indexed \[x, y\].*\(16, 15\)"),
        (np.zeros(256), 1, "Expected a state of shape"),
        (np.zeros((0, 16, 16)), 1, "holds no state"),
        (np.where(np.arange(256).reshape(16, 16) == 35, np.nan, 0), 1, r"NaN at index \(2, 3\)"),
        (np.full((16, 16), 1j), 1, "complex"),
        ("text", 1, "must be numbers"),
        (np.zeros((16, 16)), -1, "whole number"),
        (np.zeros((16, 16)), 2.5, "whole number"),
        (np.zeros((16, 16)), 10**12, "GB of memory"),
    ],
)
def test_bad_input_is_named(model, initial, steps, message):
    with pytest.raises(symred.UserError, match=message):
        model.forecast(initial, steps)


@pytest.mark.parametrize("reducer", ["irmae-wd", "pod"])
def test_decoding_into_fourier_modes_is_the_plain_decoding(fit, reducer):
    model, rng = fit({"reducer": reducer}).in_precision(torch.float64), np.random.default_rng(0)
    latents, phases = (torch.from_numpy(rng.standard_normal((16, n))) for n in (model.dimension, 1))
    parts = latents, torch.arange(16) % len(model.chart.group), 9 * phases, torch.zeros(16, 0)
    fast = synthesis_of(model)
    assert isinstance(fast, FourierSynthesis)
    torch.testing.assert_close(fast(*parts), plain_synthesis(model, *parts), atol=3e-5, rtol=0)


@pytest.mark.parametrize("margin", [0.0, 0.05])
def test_single_precision_names_the_domains_that_double_precision_does(model, margin):
    latents = torch.from_numpy(np.random.default_rng(0).standard_normal((4000, model.dimension)))
    exact = model.in_precision(torch.float64)
    expected = Stepper(exact).classify(latents, None, margin)
    assert len(expected.unique()) > 2
    assert Stepper(exact, Stepper(model)).classify(latents, None, margin).equal(expected)


def test_the_tangents_span_what_a_forecast_can_change(model, states):
    starts = model.normalisation.apply(torch.from_numpy(states))
    nudges = 1e-5 * torch.from_numpy(np.random.default_rng(0).standard_normal(states.shape))
    before, after = (model.code_of(x) for x in (starts, starts + nudges))
    change = (model.states_of(after) - model.states_of(before)).flatten(1)[..., None]
    span = torch.linalg.qr(model_tangents(model, starts).mT)[0]
    assert ((change - span @ span.mT @ change).norm(dim=1) < 1e-3 * change.norm(dim=1)).all()
