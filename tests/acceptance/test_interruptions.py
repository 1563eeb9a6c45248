"""Kills at random moments, and a disk that fills."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import symred

pytestmark = pytest.mark.acceptance


def start(folder, *arguments, **options):
    environment = os.environ | {"SYMRED_CACHE": str(folder / "cache"), "TQDM_DISABLE": "1"}
    command = [sys.executable, "-m", "symred", *map(str, arguments), "--out", folder / "out"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment, start_new_session=True, **streams, **options)


def finished(folder):
    """Each finished run's model, after checking that the run is whole."""
    runs = [path.parent for path in sorted((folder / "out").rglob("metrics.json"))]
    for run in runs:
        assert (
            symred.load(run).dimension
            == json.loads((run / "metrics.json").read_text())["dimension"]
        )
        assert (run / "report.html").read_text(encoding="utf-8").endswith("</html>")
    return {run.relative_to(folder): (run / "model.safetensors").read_bytes() for run in runs}


@pytest.mark.parametrize("command", ["run", "study"])
def test_ten_kills_lose_nothing_and_change_nothing(command, small, tmp_path):
    source = small
    if command == "study":
        (source := tmp_path / "study.toml").write_text(f"base = '{small}'\nseeds = [0, 1]")
    started = time.perf_counter()
    assert start(tmp_path / "undisturbed", command, source).wait() == 0
    duration, kept = time.perf_counter() - started, {}
    for share in np.sort(np.random.default_rng(0).uniform(0.2, 0.75, 10)):
        process = start(tmp_path, command, source)
        try:
            assert process.wait(share * duration) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        assert kept.items() <= (kept := finished(tmp_path)).items()
    assert start(tmp_path, command, source).wait() == 0
    assert finished(tmp_path) == finished(tmp_path / "undisturbed") != {}
    if command == "study":
        assert (pd.read_csv(tmp_path / "out" / "results.csv")["status"] == "ok").all()


def test_a_full_disk_is_named_and_the_run_goes_on_later(small, tmp_path):
    # A limit on the size of files fails a write midway, as a full disk does.
    for limit in (20_000, 600_000, 1_300_000):
        process = start(
            tmp_path,
            "run",
            small,
            preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
        )
        message = process.communicate()[1]
        assert "Traceback" not in message
        assert (process.returncode, "File too large" in message) in ((2, True), (0, False))
    assert start(tmp_path, "run", small).wait() == 0
    assert len(finished(tmp_path)) == 1
