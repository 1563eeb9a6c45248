"""Classes and torch modules that no plugin registers: fitted, saved and loaded without pickle."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import symred
from symred.packing import pack, unpack

X = np.linspace(0, 2 * np.pi, 16, endpoint=False)
T = 0.1 * np.arange(300)[:, None]
WAVE = np.cos(X - 0.7 * T) + 0.3 * np.cos(2 * T) * np.cos(2 * X - 1.4 * T) + 0.3 * np.sin(2 * T)
LINE = {"periodic": {"x": 2 * np.pi}, "symmetry": {"translate": ["x"]}}


class Layer(symred.Dynamics):
    class Settings(symred.Settings):
        gain: float = 1.0

    layer: nn.Module

    @classmethod
    def fit(cls, settings, data, job):
        latents, layer = data.segments(1)[0], nn.Linear(2, 2, bias=False)
        layer.weight.data = settings.gain * torch.linalg.lstsq(latents[:, 0], latents[:, 1])[0].T
        return cls(layer=nn.Sequential(layer, nn.Dropout(0.5)))

    def step(self, latents):
        return self.layer(latents), latents[:, :0]


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv1d(1, 4, 3, padding=1, padding_mode="circular")
        self.head, self.activation, self.shape = nn.Linear(64, 2), torch.tanh, (-1, 1, 16)
        self.register_buffer("gain", torch.tensor(0.1))

    def forward(self, patterns):
        hidden = self.activation(self.gain * self.convolution(patterns.view(self.shape)))
        return self.head(hidden.flatten(1))


def test_a_class_is_fitted_with_its_settings_named_saved_and_loaded(spring, tmp_path):
    model = symred.fit(spring, 0.05, dynamics=Layer)
    np.testing.assert_allclose(model.forecast(spring[0], 50), spring[:51], atol=1e-3)
    symred.fit(spring, 0.05, dynamics={"name": Layer, "gain": 0.5}, out=tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text())["components"]["dynamics"] == "Layer"
    np.testing.assert_allclose(
        symred.load(tmp_path).forecast(spring[0], 1)[1], spring[1] / 2, atol=1e-4
    )


@pytest.mark.parametrize(
    ("given", "cause"), [({"reducer": Layer}, "is a dynamics"), ({"dynamics": int}, "subclass")]
)
def test_a_class_of_the_wrong_kind_is_refused(spring, given, cause):
    with pytest.raises(symred.UserError, match=cause):
        symred.fit(spring, 0.05, **given)


def test_own_modules_are_trained_as_copies_and_give_an_equivariant_model(tmp_path):
    torch.manual_seed(0)
    encoder, decoder = Encoder(), nn.Linear(2, 16)
    before = decoder.weight.clone()
    reducer = symred.Autoencoder(encoder, decoder)
    brief = {"reducer.training.steps": 400, "reducer.training.rate": 0.02}
    model = symred.fit(
        WAVE, 0.1, ["time", "x"], **LINE, reducer=reducer, dynamics="linear", overrides=brief
    )
    assert (model.dimension, decoder.weight.equal(before)) == (2, True)
    forecast = model.forecast(np.roll(WAVE[3], 5), 20)
    np.testing.assert_allclose(forecast, np.roll(WAVE[3:24], 5, 1), atol=0.02)
    model.save(tmp_path)
    assert (symred.load(tmp_path).forecast(np.roll(WAVE[3], 5), 20) == forecast).all()

    load = f"import symred; symred.load({str(tmp_path)!r})"
    failure = subprocess.run([sys.executable, "-c", load], capture_output=True, text=True).stderr
    assert "needs the class Encoder. Define or import it" in failure


def test_modules_of_the_wrong_size_are_refused():
    with pytest.raises(symred.UserError, match=r"fails on patterns of shape \(3, 16\)"):
        reducer = symred.Autoencoder(nn.Linear(8, 2), nn.Linear(2, 8))
        symred.fit(WAVE, 0.1, ["time", "x"], reducer=reducer)


def test_layers_of_torch_come_back_whole_through_json():
    layers = [nn.Conv2d(1, 2, 3, 2), nn.BatchNorm2d(2), nn.GELU(), nn.Upsample(scale_factor=2)]
    module = nn.Sequential(*layers, nn.Flatten(), nn.LayerNorm(72), nn.Unflatten(1, (8, 9)))
    module(x := torch.randn(5, 1, 8, 8))
    skeleton, tensors = pack(module)
    assert unpack(json.loads(json.dumps(skeleton)), tensors)(x).equal(module.eval()(x))


def test_what_only_pickle_could_store_is_refused_by_name():
    module = Encoder()
    module.activation = lambda x: x
    with pytest.raises(symred.UserError, match=r"Encoder\.activation is a function"):
        pack(module)
    skeleton, tensors = pack(nn.Identity())
    skeleton["$module"]["class"] = "torch.fx.graph_module:GraphModule"
    with pytest.raises(symred.UserError, match="may not hold"):
        unpack(skeleton, tensors)


def test_a_short_system_and_a_short_reducer_make_a_run(tmp_path):
    plugins = runpy.run_path(str(Path(__file__).with_name("small_plugins.py")))
    (tmp_path / "a.toml").write_text("data = { dt = 0.1, snapshots = 500, test_length = 100 }")
    chosen = {"system": plugins["Ring"], "reducer": plugins["Svd"], "dynamics": "linear"}
    model = symred.run(tmp_path / "a.toml", tmp_path / "run", chosen)
    sites = np.arange(8) * np.pi / 4
    later = model.forecast(1.5 * np.cos(sites), 100)[-1]
    np.testing.assert_allclose(later, 1.5 * np.cos(sites + 10 * np.sin(np.pi / 4)), atol=1e-3)
