"""Plugins from outside, each in a process of its own so that the registry starts fresh."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

LOCAL = """
import symred

class Halving(symred.Dynamics):
    @classmethod
    def fit(cls, settings, data, job):
        return cls()

    def step(self, latents):
        return latents / 2, latents[:, :0]

@symred.hook
def symred_components():
    return [symred.Entry("dynamics", "halving", Halving)]
"""


def python(*arguments, folder, path=()):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "OMP_NUM_THREADS": "1",
    }
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def symred(*arguments, **options):
    return python(str(Path(sys.executable).with_name("symred")), *arguments, **options)


def install(site, name, target):
    (info := site / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[symred]\nplugin = {target}\n")


def test_a_local_file_is_run_only_where_it_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(LOCAL)
    np.save(tmp_path / "decay.npy", 0.5 ** np.arange(10)[:, None] * np.arange(1, 6))
    np.save(tmp_path / "x0.npy", [8.0])
    (tmp_path / "c.toml").write_text(
        'plugins = ["mine.py"]\ndynamics = "halving"\n[system]\nname = "files"\npath = '
        '"decay.npy"\naxes = ["time", "trajectory"]\ndt = 1'
    )
    assert symred("run", "c.toml", "--out", "run", folder=tmp_path)[0] == 0
    forecast = ["forecast", "run", "--initial", "x0.npy", "--steps", "2", "--out", "out.npy"]
    status, printed = symred(*forecast, folder=tmp_path)
    assert status == 2
    assert "--plugin" in printed
    assert symred(*forecast, "--plugin", "mine.py", folder=tmp_path)[0] == 0
    assert np.load(tmp_path / "out.npy")[:, 0].tolist() == pytest.approx([8, 4, 2])


def test_broken_and_clashing_plugins_are_reported_and_the_rest_work(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_library")
    (tmp_path / "clash.py").write_text(
        "import symred\n@symred.hook\ndef symred_components():\n return [symred.Entry('reducer', "
        "'pod', 'a:B')]"
    )
    install(tmp_path, "aardvark", "clash")
    install(tmp_path, "faulty", "broken")
    status, printed = symred("list", folder=tmp_path, path=[tmp_path])
    assert status == 0
    assert "The leading POD modes" in printed
    assert "The plugin faulty is broken" in printed
    assert "The reducer 'pod' of aardvark is ignored: symred has one" in printed


def test_a_new_plugin_passes_its_own_tests(command, tmp_path):
    folder = tmp_path / "my-flow"
    assert command("new-plugin", folder)[0] == 0
    assert command("new-plugin", folder)[0] == 2
    install(tmp_path, "mine", "symred_my_flow")
    status, printed = python("-m", "pytest", "-q", folder=folder, path=[tmp_path, folder])
    assert status == 0, printed
    assert "2 passed" in printed
