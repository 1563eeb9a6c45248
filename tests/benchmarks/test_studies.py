"""What a study gains from a second worker, and what planning a large one costs."""

import time

import pytest

import symred
from symred.app.studies.plan import plan

pytestmark = pytest.mark.benchmark


def test_two_workers_and_a_repeat(small, tmp_path, monkeypatch):
    study, times, tables = {"base": str(small), "seeds": list(range(6))}, [], []
    for jobs, folder in ((1, "one"), (2, "two"), (2, "two")):
        monkeypatch.setenv("SYMRED_CACHE", str(tmp_path / f"cache-{folder}"))
        started = time.perf_counter()
        tables.append(symred.study(study, tmp_path / folder, jobs))
        times.append(time.perf_counter() - started)
    print(f"\ntwo workers: {times[0] / times[1]:.2f} times one (goal 1.7); repeat {times[2]:.1f} s")
    for table in tables:
        assert table["status"].tolist() == ["ok"] * 6
        assert table["mse"].equals(tables[0]["mse"])
    assert tables[0]["mse"].nunique() == 6 and (tables[0]["relative_mse"] < 0.1).all()


def test_planning_a_thousand_runs(tmp_path):
    vary = {
        "reducer.dimension": list(range(1, 26)),
        "chart": ["none", "augment", "slice", "fundamental"],
    }
    started = time.perf_counter()
    runs = plan({"base": "kolmogorov", "seeds": list(range(10)), "vary": vary}, tmp_path)
    print(f"\nplanning {len(runs):,} runs: {time.perf_counter() - started:.1f} s")
    assert sum(run.pipeline is not None for run in runs) == 1000
    assert len({run.folder for run in runs}) == 1000
    for run in runs:
        config = run.pipeline.config
        planned = (config.reducer.settings.dimension, config.chart.name, config.seed)
        assert planned == tuple(run.labels[key] for key in ("reducer.dimension", "chart", "seed"))
