"""Figures are in the data's own terms: its positions, units and names."""

import numpy as np
import pytest
import torch

from symred.data.layout import Axis, Layout
from symred.report.fields import comparison
from symred.report.labels import place
from symred.report.style import Picture
from symred.report.views import views

TIMES = np.arange(4.0)
WALL_NORMAL = np.cos(np.linspace(0, np.pi, 17))  # Stretched, and falling.


def seen(values, layout, forecast=None):
    pair = (layout.tensor(v) for v in (values, values if forecast is None else forecast))
    return list(views(*pair, layout))


def words(figure):
    assert Picture("a.png", "", "", figure).content.startswith(b"\x89PNG")
    return {text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))}


def test_a_stretched_plane_is_drawn_where_it_lies_however_far_from_zero():
    x = 1e9 + np.arange(5.0)
    axes = Axis(name="y", size=17, coordinates=WALL_NORMAL), Axis(name="x", size=5, coordinates=x)
    field = np.broadcast_to(1e12 + WALL_NORMAL[:, None], (4, 17, 5))
    (view,) = seen(field, Layout(axes=axes))
    assert view.extent == (1e9, 1e9 + 4, -1, 1)
    image = view.image(0, 0, 40)
    assert image.shape == (20, 40)
    assert image[:, 7] - 1e12 == pytest.approx(np.linspace(-0.95, 0.95, 20), abs=1e-3)
    assert place(axes[1], 3) == "x = 1000000003"


def test_a_mask_keeps_its_size_and_does_not_darken_its_neighbours():
    field = np.full((4, 11, 11), 5.0)
    field[:, :4] = np.nan
    (view,) = seen(field, Layout(axes=(Axis(name="x", size=11), Axis(name="y", size=11))))
    image = view.image(0, 0, 100)
    assert np.isnan(image[:, :35]).all()
    assert image[:, 35:] == pytest.approx(5)


def test_every_field_is_named_with_its_unit_and_its_plane():
    space = [Axis(name=name, size=3, coordinates=(0, 0.5, 1), unit="m") for name in "zyx"]
    fields = Axis(name="field", size=2, labels=("u", "T$"))
    layout = Layout(axes=(*space, fields), units=("m/s", "K"), time_unit="s")
    values = np.zeros((4, 3, 3, 3, 2))
    values[:, 2, ..., 0] = values[:, 0, ..., 1] = TIMES[:, None, None]
    expected = {"u at z = 1 m", r"T\$ at z = 0 m", "u (m/s)", "x (m)", "truth\ny (m)", "t = 3 s"}
    assert expected <= words(comparison(seen(values, layout), TIMES, layout))


def test_a_complex_field_shows_modulus_and_phase():
    layout = Layout(axes=(Axis(name="x", size=8, period=4),), name="ψ", complex=True)
    wave = np.full((4, 8), 2 * np.exp(3j))
    modulus, phase = shown = seen(wave, layout, wave * np.exp(0.5j))
    assert modulus.rows[:, 0, 0] == pytest.approx([2, 2, 0])
    assert phase.rows[:, 0, 0] == pytest.approx([3, 3.5 - 2 * np.pi, 0.5])
    assert modulus.extent == (0, 3.5)
    assert {"|ψ|", "phase of ψ (rad)", "x"} <= words(comparison(shown, TIMES, layout))


@pytest.mark.parametrize("space", [(), ("x",), ("x", "y")])
def test_a_diverged_forecast_of_rates_and_delays_can_be_drawn(space):
    axes = [Axis(name="delay", size=2, lag=1), Axis(name="field", size=2)]
    layout = Layout(axes=(*axes, *(Axis(name=name, size=3) for name in space)), order=2)
    truth = torch.arange(4.0 * layout.size).view(4, *layout.shape)
    forecast = truth * torch.tensor([1, 1e38, torch.inf, torch.nan]).view(4, *[1] * truth[0].ndim)
    shown = list(views(truth, forecast, layout))
    assert shown[1].values[0] == pytest.approx(truth[:, 0, 0, 1].numpy())
    assert "state[1]" in words(comparison(shown, TIMES, layout))
