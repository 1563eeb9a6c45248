import numpy as np
import pytest
import torch

from symred import Job, UserError
from symred.numerics import training
from symred.numerics.network import Network
from symred.numerics.training import Training, train, validation_split

INPUTS = torch.linspace(-1, 1, 64)[:, None]


def fit(job, optimizer, stop_after=None):
    network, calls = Network.random([1, 8, 8, 1], "silu", np.random.default_rng(0)), []

    def loss(rows):
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        calls.append(rows)
        return (network(INPUTS[rows]) - INPUTS[rows] ** 2).square().mean()

    settings = Training(steps=150, batch=32, rate=0.03, optimizer=optimizer)
    train("fit", network.tensors(), loss, len(INPUTS), settings, job)
    return network(INPUTS), len(calls)


@pytest.mark.parametrize("optimizer", ["soap", "adamw"])
def test_resumed_training_ends_bit_for_bit_as_an_uninterrupted_one(
    optimizer, tmp_path, monkeypatch
):
    whole, _ = fit(Job(), optimizer)
    assert (whole - INPUTS**2).abs().max() < 0.1

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(Job(folder=tmp_path), optimizer, stop_after=50)
    resumed, steps = fit(Job(folder=tmp_path), optimizer)
    assert steps == 100
    assert resumed.equal(whole)


def test_the_first_limit_reached_ends_training():
    assert Training(steps=1000, epochs=3, batch=10).total_steps(95) == 30
    assert Training(steps=20, epochs="unlimited").total_steps(95) == 20
    with pytest.raises(UserError, match="never ends"):
        Training.parse({"steps": "unlimited", "epochs": "unlimited"})


def test_thirds_fall_tenfold_twice():
    rates = [Training(rate=1, schedule="thirds").rate_at(step, 30) for step in (9, 10, 29)]
    assert rates == pytest.approx([1, 0.1, 0.01])


def test_affine_maps_fold_into_a_network():
    rng = np.random.default_rng(0)
    matrix, offset, bypass, rows = (
        torch.from_numpy(rng.standard_normal(s)).float() for s in [(3, 3), 3, (3, 3), (5, 3)]
    )
    network = Network.random([3, 4, 3], "tanh", rng).replace(bypass=bypass)
    torch.testing.assert_close(network.after(matrix, offset)(rows), network(rows @ matrix + offset))
    torch.testing.assert_close(network.then(matrix, offset)(rows), network(rows) @ matrix + offset)


def test_an_overfitted_training_goes_back_to_its_best_step():
    weight, goals, (_, held) = torch.zeros(1), torch.ones(340), validation_split(340)
    assert len(held) == 34
    goals[held] = 0.3
    settings = Training(steps=400, optimizer="adamw", rate=0.01, schedule="constant")

    def loss(rows):
        return (weight - goals[rows]).square().mean()

    train("fit", [weight], loss, 340, settings, Job(), validated=True)
    assert weight.item() == pytest.approx(0.3, abs=0.06)
