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
