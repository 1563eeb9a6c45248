"""Data that shows only a part of the state."""

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import symred
from symred.io.objects import recording_of

T = 0.02 * np.arange(2000)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_an_angle_alone_gives_the_pendulums_equation(noise):
    def swing(angle):
        return solve_ivp(
            lambda _, s: [s[1], -4 * np.sin(s[0])], (0, 40), [angle, 0], t_eval=T, rtol=1e-9
        ).y[0]

    rng = np.random.default_rng(0)
    runs = [swing(angle) + noise * rng.standard_normal(len(T)) for angle in (1, 2.8, 2, 2.5)]
    model = symred.fit(runs, 0.02)
    (equation,) = model.equations()
    assert float(equation.rhs / sympy.sin(equation.lhs.args[0])) == pytest.approx(-4, rel=0.01)
    assert model.dynamics.equations.inclusion == [{"sin(z1)": 1.0}]


def test_a_variable_that_only_grows_stays_at_first_order():
    (equation,) = symred.fit(1 / (1 + 99 * np.exp(-0.3 * T)), 0.02).equations()
    assert equation.lhs.derivative_count == 1


def test_delays_forecast_two_tones_from_their_sum(tmp_path):
    tones = np.sin(T) + 0.5 * np.sin(2.7 * T)
    symred.fit(
        tones,
        0.02,
        delays=4,
        dynamics="linear",
        symmetry={"generators": [{"sign": -1}]},
        chart="none",
        out=tmp_path,
    )
    model = symred.load(tmp_path)
    start = model.embed(tones[:1000])[-1]
    assert start[0, 0] == tones[999]
    np.testing.assert_allclose(model.forecast(start, 500)[:, 0, 0], tones[999:1500], atol=1e-3)
    with pytest.raises(symred.UserError, match="snapshots in a row"):
        model.embed(tones[:3])


def test_delays_keep_a_fields_symmetry():
    x = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    beat = np.cos(x - 0.7 * T[:, None]) * (2 + np.cos(2 * T[:, None]))
    line = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}, "symmetry": {"translate": ["x"]}}
    model = symred.fit(beat, 0.02, **line, delays=2, lag=0.4, reducer="pod", dynamics="linear")
    moved = np.roll(beat, 3, 1)
    np.testing.assert_allclose(
        model.forecast(model.embed(moved)[0], 200)[:, 0], moved[20:221], atol=0.05
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delays": 3, "lag": 30.0}, "the delays span 3001"),
        ({"delays": 3, "lag": 0.03}, "no multiple"),
        ({"delays": 3, "order": 2}, "neither order = 2"),
        ({"lag": 0.1}, "set `delays` too"),
    ],
)
def test_senseless_delays_are_refused(settings, message):
    with pytest.raises(symred.UserError, match=message):
        symred.fit(np.sin(T), 0.02, **settings)


def test_embed_takes_the_signal_as_the_fit_did_whatever_the_stride():
    signal = np.sin(T)
    model = symred.fit(
        signal, 0.02, delays=2, lag=0.8, dynamics="linear", overrides={"system.stride": 4}
    )
    assert model.dt == 0.08
    for states in (model.embed(signal), model.embed(signal[::4], 0.08)):
        assert states[0, :, 0].tolist() == [signal[40], signal[0]]


def test_no_rate_looks_past_a_held_out_start_or_the_end_of_the_training_data():
    def split(signal, name):
        data = recording_of(signal, {"dt": 0.02, "order": 2}).record(
            symred.DataSettings(), name, symred.Job()
        )
        return data.sample(len(data)).numpy()

    signal = np.sin(2 * T) + 0.02 * np.random.default_rng(0).standard_normal(len(T))
    after = np.arange(len(T)) - 1600
    np.testing.assert_array_equal(split(signal + (after >= 0), "train"), split(signal, "train"))
    np.testing.assert_array_equal(
        split(signal + (after >= 100), "test")[:100], split(signal, "test")[:100]
    )
    assert np.std(split(signal, "test")[:, 1, 0] - 2 * np.cos(2 * T[1600:])) < 0.2
