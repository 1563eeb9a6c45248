import importlib

import pytest
import torch

from symred.app.config.resolve import resolve
from symred.app.pipeline.cache import Stage
from symred.app.pipeline.stages import Pipeline
from symred.data.store import Store

FITTED = {"chart", "basis", "reducer", "dynamics"}


@pytest.mark.parametrize(
    ("overrides", "redone"),
    [
        ({"classifier": "knn"}, {"classifier"}),
        ({"dynamics": "linear"}, {"dynamics"}),
        ({"reducer.dimension": 4}, {"reducer", "dynamics"}),
        ({"seed": 1}, FITTED),
        ({"data.noise": 0.1}, FITTED),
        ({"data.snapshots": 600}, {"train", *FITTED}),
        ({"data.test_length": 50}, {"test", "exponents"}),
        ({"data.seed": 1}, {"train", "test", "exponents", *FITTED}),
    ],
)
def test_a_change_redoes_only_the_stages_after_it(small, overrides, redone):
    before, after = (Pipeline(resolve(small, change)).stages for change in ({}, overrides))
    assert {name for name, stage in after.items() if stage != before.get(name)} == redone


def test_a_key_covers_the_source_of_a_component(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("class Mine: pass")
    module = importlib.import_module("edited")
    before = Stage.of("reducer", [], [module.Mine])
    (tmp_path / "edited.py").write_text("class Mine: gain = 2")
    assert Stage.of("reducer", [], [importlib.reload(module).Mine]) != before


def test_a_cached_stage_is_not_computed_again(small, model, monkeypatch):
    monkeypatch.setattr(type(model.reducer), "fit", None)
    assert Pipeline(resolve(small)).fit.model.dimension == 6


def test_the_same_seed_gives_the_same_model_in_a_fresh_cache(small, model, tmp_path, monkeypatch):
    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path))
    again = Pipeline(resolve(small)).fit.model
    fitted = again.replace(**{name: getattr(model, name) for name in type(again).model_fields})
    assert all(map(torch.equal, again.tensors(), fitted.tensors(), strict=True))


def test_an_interrupted_simulation_resumes_to_the_same_data(small, tmp_path, monkeypatch):
    setup, everything = (
        resolve(small, {"data.snapshots": 500, "data.length": 250}),
        torch.arange(500),
    )
    whole = Pipeline(setup).train.read(everything)
    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path))
    write, times = Store.write, []

    def interrupted_once(store, run, time, block):
        times.append(time)
        if len(times) == 2:
            raise KeyboardInterrupt
        write(store, run, time, block)

    monkeypatch.setattr(Store, "write", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        Pipeline(setup).trajectories("train")
    assert Pipeline(setup).train.read(everything).equal(whole)
    assert times == [0, 100, 100, 200]
