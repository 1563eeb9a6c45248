import tomllib

import numpy as np
import pytest
from scipy.io import savemat

from symred.app.config.resolve import resolve
from symred.io.inspection import survey

X, T = np.linspace(0, 4, 33), 5 + 0.1 * np.arange(50)
WAVE = np.sin(np.pi / 2 * X[:, None] - T)


def test_inspect_prints_a_config_that_resolves(command, tmp_path):
    savemat(tmp_path / "wave.mat", {"u": WAVE, "x": X, "t": T, "dt": 0.001})
    status, printed = command("inspect", tmp_path / "wave.mat")
    assert status == 0
    assert "dt = 0.001 disagrees with t" in printed
    (axis,) = resolve(tomllib.loads(printed)).system.layout.axes
    assert (axis.name, axis.size, axis.period, axis.repeats_end) == ("x", 32, 4, True)


def test_inspect_asks_about_a_square_array(command, tmp_path):
    np.save(tmp_path / "square.npy", WAVE[:, :33])
    (tmp_path / "config.toml").write_text(text := survey([str(tmp_path / "square.npy")]))
    assert "Which axis of the shape (33, 33) is time?" in text
    status, printed = command("run", tmp_path / "config.toml")
    assert status == 2
    assert 'Replace each "?"' in printed


def test_a_name_in_a_file_cannot_write_config(tmp_path):
    np.savez(tmp_path / "odd.npz", **{"u": WAVE, 'a\nplugins = ["x.py"]\n': np.ones(3)})
    assert list(tomllib.loads(survey([str(tmp_path / "odd.npz")]))) == ["system"]


def test_a_file_without_numbers_is_refused_with_the_way_out(command, tmp_path):
    savemat(tmp_path / "words.mat", {"note": "no numbers"})
    status, printed = command("inspect", tmp_path / "words.mat")
    assert status == 2
    assert "Export their numbers in MATLAB" in printed


@pytest.mark.shared
def test_the_opaque_public_file_is_refused(command, shared):
    status, printed = command("inspect", shared / "data" / "pendulum_mcos.mat")
    assert status == 2
    assert "Simulink" in printed
