"""One network for every point learns a law that no sparse equation states."""

import numpy as np
import pytest

import symred

QUICK = {"name": "local", "hidden": [32, 32], "training": {"steps": 300}}


@pytest.fixture(scope="module")
def cells(field_sets):
    return field_sets.kuramoto_sivashinsky(32, count=700)


@pytest.fixture(scope="module")
def fitted(field_sets, cells):
    arguments = cells.arguments() | {"symmetry": field_sets.MIRROR}
    return symred.fit(cells.data[:500], dynamics=QUICK, **arguments)


def test_it_forecasts_held_out_data_and_stays_in_range(field_sets, cells, fitted):
    assert field_sets.tracking_error(fitted, cells.data[500:], 20) < 0.05
    assert "All 16 long forecasts stay in the data's range" in str(fitted.verdict)


def test_it_commutes_with_any_shift_and_opens_again(cells, fitted, tmp_path):
    def moved(states):
        turns = np.exp(0.37j * np.arange(17)) * (np.arange(17) < 16)
        return np.fft.irfft(np.fft.rfft(-states[..., ::-1]) * turns)

    fitted.save(tmp_path / "model")
    start = moved(cells.data[600])
    again = symred.load(tmp_path / "model").forecast(moved(start), 10)
    assert abs(again - moved(fitted.forecast(start, 10))).max() < 1e-4


def test_an_uneven_mean_does_not_hide_the_law_of_a_lattice(field_sets):
    ring = field_sets.lorenz_96(500)
    model = symred.fit(ring.data[:400], dynamics=QUICK | {"radius": 4}, **ring.arguments())
    assert field_sets.tracking_error(model, np.roll(ring.data[400:], 7, 1), 20) < 0.05


def test_walls_are_refused(cells):
    with pytest.raises(symred.UserError, match="'x' is not periodic"):
        symred.fit(cells.data, 0.25, ["time", "x"], dynamics="local")


@pytest.mark.filterwarnings("ignore::symred.ModelWarning")
def test_it_follows_a_diffusivity_and_a_source_that_the_mirror_flips():
    def heat(diffusivity, seed):
        rng, k = np.random.default_rng(seed), np.arange(9)
        modes, source = rng.normal(size=(9, 2)) @ [8, 8j] * (k < 4), rng.normal(size=30)
        modes = modes * np.exp(-diffusivity * k**2 * 0.1 * np.arange(30)[:, None])
        return np.fft.irfft(modes) + 0.1 * (source.cumsum() - source)[:, None], source

    values = [0.05, 0.1, 0.2] * 8
    fields, sources = map(np.array, zip(*map(heat, values, range(24), strict=True), strict=True))
    model = symred.fit(
        fields,
        0.1,
        ["time", "x"],
        periodic={"x": 2 * np.pi},
        parameters={"d": values},
        inputs={"s": sources},
        symmetry={"translate": ["x"], "generators": [{"sign": -1, "inputs": {"s": -1}}]},
        dynamics=QUICK,
    )
    truth, source = heat(0.15, 99)

    def forecast(start, source):
        return model.forecast(start, 29, parameters={"d": 0.15}, inputs={"s": source})

    assert abs(forecast(truth[0], source) - truth).max() < 0.02 * abs(truth).max()
    for start in (truth[0], np.zeros(16)):
        assert np.allclose(forecast(-start, -source), -forecast(start, source), atol=1e-6)
