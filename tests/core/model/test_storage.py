import shutil

import numpy as np
import pytest

import symred


@pytest.mark.parametrize(
    "overrides",
    [{}, {"classifier": "svm"}, {"chart": "augment", "reducer": "pod", "dynamics": "linear"}],
)
def test_a_saved_model_forecasts_the_same(fit, states, overrides, tmp_path):
    model = fit(overrides)
    model.save(tmp_path)
    np.testing.assert_array_equal(
        symred.load(tmp_path).forecast(states, 30), model.forecast(states, 30)
    )


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", None, "model.safetensors is missing"),
        ("model.safetensors", lambda b: b[:-100], "model.safetensors is damaged"),
        ("model.safetensors", lambda b: b[:-1] + bytes([b[-1] ^ 1]), "checksum"),
        ("model.json", lambda b: b[:200], "not JSON"),
        ("model.json", lambda b: b"[]", "no format version"),
        ("model.json", lambda b: b.replace(b'"dt": 0.5', b'"dt": 0.6'), "model.json is damaged"),
        ("model.json", lambda b: b.replace(b'"format": 2', b'"format": 9'), "Upgrade symred"),
    ],
)
def test_damage_is_named(small_run, tmp_path, file, damage, message):
    path = shutil.copytree(small_run, tmp_path / "copy") / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(symred.UserError, match=message):
        symred.load(path.parent)


def test_saving_never_replaces_another_model(fit, model, tmp_path):
    model.save(tmp_path)
    with pytest.raises(symred.UserError, match="holds another model"):
        fit({"dynamics": "linear"}).save(tmp_path)


def test_saving_keeps_numbers_that_are_someone_elses(model, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(symred.UserError, match="holds another model"):
        model.save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == b"other weights"
