"""symred works the same whatever its caller's settings, terminal and machine are."""

import os
import pickle
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import torch

import symred
from symred import machine
from symred.app.pipeline.cache import cache_folder

T = 0.1 * np.arange(100)[:, None]
WAVE = np.cos(np.linspace(0, 6, 16) - T)
BRIEF = {"steps": 20}
NETWORKS = {
    "reducer": {"dimension": 2, "training": BRIEF, "pruning": BRIEF, "polishing": BRIEF},
    "dynamics": {"training": BRIEF},
}


def test_the_callers_torch_settings_change_nothing_and_are_kept():
    expected = symred.fit(WAVE, 0.1, ["time", "x"], **NETWORKS).forecast(WAVE[0], 5)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            found = symred.fit(WAVE, 0.1, ["time", "x"], **NETWORKS).forecast(WAVE[0], 5)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found, expected)


def test_no_library_warns_in_a_first_fit(tmp_path):
    np.save(tmp_path / "wave.npy", WAVE)
    fit = f"symred.fit(numpy.load('wave.npy'), 0.1, ['time', 'x'], verdict=False, **{NETWORKS})"
    program = [sys.executable, "-W", "error", "-c", f"import numpy, symred; {fit}"]
    assert subprocess.run(program, cwd=tmp_path).returncode == 0


def test_the_callers_matplotlib_settings_do_not_reach_the_report(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "text.latex.preamble": r"\undefined"}):
        symred.fit(WAVE, 0.1, ["time", "x"], reducer="pod", dynamics="linear", out=tmp_path)
        assert matplotlib.rcParams["text.usetex"]
    assert (tmp_path / "metrics.json").is_file()


def test_a_windows_code_page_gets_all_the_output(tmp_path):
    rows = "".join(f"{t:.1f},{np.cos(t)},{np.sin(t)}\n" for t in T[:, 0])
    (tmp_path / "a.csv").write_text("t,θ,ω\n" + rows, encoding="utf-8")

    def printed(*words):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.check_output(
            [sys.executable, "-m", "symred", *words], env=environment, cwd=tmp_path
        )

    (tmp_path / "a.toml").write_bytes(printed("inspect", "a.csv"))
    assert "'θ'" in (tmp_path / "a.toml").read_text(encoding="utf-8")
    assert b"Report: " in printed("run", "a.toml")
    assert b"aspect" in printed("list", "kolmogorov-n4") + printed("list", "kolmogorov")


def test_without_a_writable_folder_kernels_compile_and_the_cache_is_temporary(
    monkeypatch, tmp_path
):
    from numba.core import caching

    from symred.numerics.compiled import kernel

    def refuse(self):
        raise PermissionError

    def doubled(x):
        return 2 * x

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(doubled)(2) == 4

    (tmp_path / "file").touch()
    monkeypatch.delenv("SYMRED_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "file" / name)
    assert os.access(cache_folder(), os.W_OK)


def test_the_limits_of_a_job_count_and_not_the_hosts(monkeypatch, tmp_path):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("500000000\n")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.available_cores() == 1
    with pytest.raises(symred.UserError, match=r"may use 0\.5 GB"):
        machine.require_memory(10**9, "This")


def test_the_baseline_may_keep_the_variables(spring, tmp_path):
    model = symred.fit(
        spring, 0.05, overrides={"evaluation.baseline.reducer": "none"}, out=tmp_path
    )
    assert not model.verdict.warnings


def test_a_system_and_a_model_go_to_another_process_after_use(flow, states, model):
    for thing, use in (
        (flow, lambda s: s.simulate(states, 1, 0.5)),
        (model, lambda m: m.forecast(states, 2)),
    ):
        expected = use(thing)
        np.testing.assert_array_equal(use(pickle.loads(pickle.dumps(thing))), expected)
