import json
import re
import shutil

import pytest

import symred

QUICK = {"reducer": "pod", "dynamics": "linear"}


def test_a_run_folder_holds_everything(small_run):
    names = {
        "config.toml",
        "model.json",
        "model.safetensors",
        "metrics.json",
        "report.html",
        "figures",
    }
    assert {path.name for path in small_run.iterdir()} == names
    page = (small_run / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="(.{5})', page)
    assert sources == ["data:"] * len(list((small_run / "figures").iterdir())) == ["data:"] * 9


def test_the_resolved_config_reruns_to_the_same_figures(small_run, tmp_path):
    copy = shutil.copytree(small_run, tmp_path / "run")
    symred.run(copy / "config.toml", out=copy)
    first, second = (json.loads((run / "metrics.json").read_text()) for run in (small_run, copy))
    assert first | {"seconds": None} == second | {"seconds": None}


def test_another_run_is_never_overwritten(small, small_run):
    before = (small_run / "model.safetensors").read_bytes()
    with pytest.raises(symred.UserError, match="holds another run"):
        symred.run(small, out=small_run, seed=5)
    assert (small_run / "model.safetensors").read_bytes() == before


def test_a_folder_of_other_files_is_left_alone(small, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(symred.UserError, match="holds other files"):
        symred.run(small, out=tmp_path)


def test_by_default_a_different_run_takes_the_next_folder(small, small_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small_run, tmp_path / "runs" / "small")
    model = symred.run(small, overrides=QUICK | {"chart": "none"})
    assert symred.load("runs/small-2").dimension == model.dimension != 6


def test_a_users_text_stays_text_in_the_report(small, tmp_path):
    name = "<script>$x^$</script>"
    generators = [{"name": name, "reflect": ["x", "y"]}]
    symred.run(
        small, tmp_path, QUICK | {"chart.indicator": "template", "symmetry.generators": generators}
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
