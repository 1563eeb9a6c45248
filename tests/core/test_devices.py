"""Each network trains on another device, and comes back to the CPU.

Most machines have no GPU, so the device here is simulated. It computes on the CPU, but like CUDA it
refuses to mix its tensors with the CPU's, or to hand them to NumPy.
"""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import symred
from symred.app.config.resolve import ResolvedConfig

CPU, REMOTE = torch.device("cpu"), torch.device("meta")
INDEXING = (torch.ops.aten.index, torch.ops.aten.index_put_, torch.ops.aten.index_put)

T, X = 0.1 * np.arange(150)[:, None], np.arange(16) * 2 * np.pi / 16
WAVE = (2 + np.sin(T)) * np.cos(X - 0.7 * T) + np.cos(T) * np.sin(2 * X - 1.4 * T)
LINE = {"dt": 0.1, "axes": ["time", "x"], "periodic": {"x": 2 * np.pi}, "verdict": False}
BRIEF = {"steps": 6}
TRAINED = {"training": BRIEF, "fence": False}
PRUNED = {"dimension": 2, "width": 3, "training": BRIEF, "pruning": BRIEF, "polishing": BRIEF}
SHIFTS = {"translate": ["x"]}
SEARCHED = {"name": "sindy-ae", "dimension": 2, "refinement": BRIEF}
PUBLISHED = SEARCHED | {"name": "sindy-ae-published", "training": BRIEF}
METHODS = {
    "neural-ode": (PRUNED, TRAINED | {"horizon": 2}, SHIFTS),
    "neural-map": ("pod", TRAINED | {"name": "neural-map"}, SHIFTS),
    "local": ("none", {"name": "local", "training": BRIEF}, None),
    "sindy-ae": (SEARCHED, "linear", SHIFTS),
    "sindy-ae-published": (PUBLISHED, "linear", SHIFTS),
    "own modules": (symred.Autoencoder(nn.Linear(16, 2), nn.Linear(2, 16), BRIEF), "linear", None),
}


class Remote(torch.Tensor):
    """A tensor on the simulated device. Its numbers are in `local`."""

    def __new__(cls, local):
        layout = {"strides": local.stride(), "dtype": local.dtype, "device": REMOTE}
        remote = cls._make_wrapper_subclass(cls, local.shape, **layout)
        remote.local = local
        return remote

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise RuntimeError("A tensor was left on the device.")

    def tolist(self):
        return self.local.tolist()


class SimulatedDevice(TorchDispatchMode):
    """Carries out each operation on `Remote` tensors by CUDA's rules, and counts them."""

    operations = 0

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        options = options or {}
        tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
        remote, target = any(isinstance(t, Remote) for t in tensors), options.get("device")
        if not remote and target != REMOTE:
            return operation(*arguments, **options)
        self.operations += 1
        # Indices, single numbers and the source of a copy may lie on the CPU.
        operands = tensors[:1] if operation.overloadpacket in INDEXING else tensors
        if remote and operation != torch.ops.aten.copy_.default:
            assert all(t.device == REMOTE or not t.ndim for t in operands), f"Mixed in {operation}"
        local = tree_map_only(Remote, lambda tensor: tensor.local, arguments)
        result = operation(*local, **(options | {"device": CPU} if target else options))
        if torch.Tag.inplace in operation.tags:
            return arguments[0]
        return result if target == CPU else tree_map_only(torch.Tensor, Remote, result)


def test_the_simulated_device_refuses_what_cuda_does():
    with SimulatedDevice():
        remote = torch.ones(2).to(REMOTE)
        assert (remote[torch.tensor([0])] + torch.tensor(1.0)).tolist() == [2]
        for mistake in (
            lambda: remote + torch.ones(2),
            lambda: torch.ones(2)[remote.long()],
            remote.numpy,
        ):
            with pytest.raises((AssertionError, RuntimeError)):
                mistake()


@pytest.mark.parametrize("method", METHODS)
def test_a_model_from_another_device_is_the_cpus(method, monkeypatch):
    given = dict(zip(("reducer", "dynamics", "symmetry"), METHODS[method], strict=True))
    expected = symred.fit(WAVE, **LINE, **given).forecast(WAVE[0], 3)
    monkeypatch.setattr(ResolvedConfig, "device", REMOTE)
    with SimulatedDevice() as device:
        model = symred.fit(WAVE, **LINE, **given)
    assert device.operations > 100
    np.testing.assert_allclose(model.forecast(WAVE[0], 3), expected, atol=1e-3)
