import threading
import time

import pandas as pd
import psutil
import pytest

import symred
from symred.app.studies import workers
from symred.app.studies.plan import plan
from symred.app.studies.results import write_csv

PLUGIN = """
import symred

class Faulty(symred.Dynamics):
    @classmethod
    def fit(cls, settings, data, job):
        raise RuntimeError("out of ideas")

    def step(self, latents): ...

@symred.hook
def symred_components():
    return [symred.Entry("dynamics", "faulty", Faulty)]
"""
TIMES = ["fit_seconds", "forecast_seconds", "evaluation_seconds"]


@pytest.fixture(scope="module")
def study_file(tmp_path_factory, small):
    path = tmp_path_factory.mktemp("study") / "mine.toml"
    path.write_text(
        f"base = '{small}'\n[set]\nreducer = 'pod'\ndynamics = 'linear'\n"
        "[vary]\nchart = ['none', 'fundamental']\nsystem.wavenumber = [2, 4]\n"
    )
    return path


@pytest.fixture(scope="module")
def table(study_file):
    return symred.study(study_file, study_file.parent / "out", jobs=2)


def test_each_run_has_a_row_and_senseless_ones_their_reason(table, study_file):
    assert list(table["status"].str[:7]) == ["ok", "ok", "ok", "skipped"]
    assert "do not separate the 16 elements" in table["status"][3]
    assert table["equivariance_error"][2] < 1e-4 < table["equivariance_error"][0]
    saved = pd.read_csv(study_file.parent / "out" / "results.csv")
    assert saved["mse"].tolist() == pytest.approx(table["mse"].tolist(), nan_ok=True)
    page = (study_file.parent / "out" / "report.html").read_text(encoding="utf-8")
    assert f'href="{table["folder"][0]}/report.html"' in page


def test_a_finished_study_starts_nothing(table, study_file, command, monkeypatch):
    monkeypatch.setattr(workers, "_executor", None)
    out = study_file.parent / "out"
    pd.testing.assert_frame_equal(symred.study(study_file, out), table)
    assert command("study", study_file, "--out", out, "--dry-run")[1].count("finished") == 3


def test_dask_gives_the_same_table_though_a_worker_is_killed(
    table, study_file, tmp_path, monkeypatch
):
    from distributed import LocalCluster

    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path / "cache"))
    killed = []

    def kill_a_busy_worker(pid):
        worker = psutil.Process(pid)
        while not worker.children():
            time.sleep(0.1)
        time.sleep(2)
        for process in (worker, *worker.children()):
            process.kill()
        killed.append(pid)

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        threading.Thread(
            target=kill_a_busy_worker, args=[cluster.workers[0].pid], daemon=True
        ).start()
        remote = symred.study(study_file, tmp_path / "out", scheduler=cluster.scheduler_address)
    assert killed
    pd.testing.assert_frame_equal(remote.drop(columns=TIMES), table.drop(columns=TIMES))


def test_a_failed_run_of_a_local_plugin_stays_in_the_table(small, tmp_path, monkeypatch):
    from symred import registry

    # The plugin must not outlive this test in the process's registry.
    dynamics = registry.installed().entries["dynamics"]
    monkeypatch.setitem(registry.installed().entries, "dynamics", dict(dynamics))
    (tmp_path / "faulty.py").write_text(PLUGIN)
    study = {
        "base": str(small),
        "plugins": [str(tmp_path / "faulty.py")],
        "set": {"reducer": "pod", "dynamics": "faulty"},
    }
    assert symred.study(study, tmp_path / "out")["status"].tolist() == [
        "failed: RuntimeError: out of ideas"
    ]


def test_runs_share_their_stages(tmp_path):
    stages = [run.pipeline.stages for run in plan("classifiers", tmp_path)]
    assert [len({s[name] for s in stages}) for name in ("train", "test", "reducer")] == [1, 1, 3]
    assert all(
        run.pipeline for name in symred.registry.installed().studies for run in plan(name, tmp_path)
    )


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"base": "lorenz", "seed": [1]}, "Did you mean 'seeds'"),
        ({"base": "lorenz", "vary": {"reducer": "pod"}}, "must be a list"),
        ({"base": "lorenz", "vary": {"reduser": ["pod"]}}, "No run .* Did you mean 'reducer'"),
        ({"base": "lorenz", "vary": {"reducer": ["pod", "irmae"]}}, "Did you mean 'irmae-wd'"),
        ({"base": "lorenz", "vary": dict.fromkeys("abcdef", [1] * 10)}, "1,000,000 runs"),
    ],
)
def test_a_mistake_is_named_and_makes_no_folder(study, message, tmp_path):
    with pytest.raises(symred.UserError, match=message):
        symred.study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(pd.DataFrame({"base": ["=1+1"], "error": [-1.0]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "base,error\n'=1+1,-1.0\n"


def test_clearing_the_cache_spares_other_files(command, fit, tmp_path, monkeypatch):
    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path))
    (tmp_path / "notes").mkdir()
    fit({"reducer": "pod", "dynamics": "linear"})
    assert "in 5 stages" in command("cache")[1]
    assert "in 0 stages" in command("cache", "--clear")[1]
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
