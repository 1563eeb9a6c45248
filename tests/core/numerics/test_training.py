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
        return (network(INPUTS[rows]) - INPUTS[rows] ** 2).square().mean(1)

    settings = Training(steps=250, batch=32, rate=0.03, optimizer=optimizer)
    train("fit", network.tensors(), loss, len(INPUTS), settings, job, power=2, emphasis=0)
    return network(INPUTS), len(calls)


@pytest.mark.parametrize("optimizer", ["soap", "adamw"])
def test_resumed_training_ends_bit_for_bit_as_an_uninterrupted_one(
    optimizer, tmp_path, monkeypatch
):
    whole, _ = fit(Job(), optimizer)
    assert (whole - INPUTS**2).abs().max() < 0.1

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(Job(folder=tmp_path), optimizer, stop_after=151)
    resumed, steps = fit(Job(folder=tmp_path), optimizer)
    assert steps == 100  # One call before the interrupt was a review of the errors.
    assert resumed.equal(whole)


def test_the_first_limit_reached_ends_training():
    assert Training(steps=1000, epochs=3, batch=10).total_steps(95) == 30
    assert Training(steps=20, epochs="unlimited").total_steps(95) == 20
    with pytest.raises(UserError, match="never ends"):
        Training.parse({"steps": "unlimited", "epochs": "unlimited"})


def test_thirds_fall_tenfold_twice():
    rates = [Training(rate=1, schedule="thirds").rate_at(step, 30) for step in (9, 10, 29)]
    assert rates == pytest.approx([1, 0.1, 0.01])


@pytest.mark.parametrize("units", ["tanh", "swiglu"])
def test_affine_maps_fold_into_a_network(units):
    rng = np.random.default_rng(0)
    matrix, offset, bypass, rows = (
        torch.from_numpy(rng.standard_normal(s)).float() for s in [(3, 3), 3, (3, 3), (5, 3)]
    )
    network = Network.random([3, 4, 5, 3], units, rng).replace(bypass=bypass).limited_to(rows)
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


def test_adamw_is_that_of_torch():
    goal = torch.tensor([[1.0, -2.0], [0.5, 3.0]])
    ours, theirs = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
    settings = Training(
        steps=30, optimizer="adamw", rate=0.05, schedule="constant", weight_decay=0.1
    )
    train("fit", [ours], lambda _: (ours - goal).pow(4).sum(), 1, settings, Job())
    optimizer = torch.optim.AdamW([theirs], lr=0.05, weight_decay=0.1)
    for _ in range(30):
        optimizer.zero_grad()
        (theirs - goal).pow(4).sum().backward()
        optimizer.step()
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.parametrize("shape", [(12, 5), (12, 5, 1)])
def test_soap_is_not_slowed_by_correlated_inputs(shape):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.standard_normal((12, 12)))[0]
    inputs = torch.from_numpy(rng.standard_normal((500, 12)) * np.logspace(0, -3, 12) @ turn)
    planted, errors = torch.from_numpy(rng.standard_normal((12, 5))), {}
    for optimizer in ("soap", "adamw"):
        weight = torch.zeros(shape, dtype=torch.float64)

        def squares(rows, weight=weight):
            return (inputs[rows] @ (weight.flatten(1) - planted)).square().mean(1)

        settings = Training(steps=400, batch=64, rate=0.1, optimizer=optimizer)
        train("fit", [weight], squares, 500, settings, Job(), power=2)
        errors[optimizer] = (weight.flatten(1) - planted).norm() / planted.norm()
    assert errors["soap"] < 0.01 < 0.05 < errors["adamw"]


@pytest.mark.parametrize(("emphasis", "low", "high"), [(0.0, 0.09, 0.11), (1.0, 0.2, 0.5)])
def test_drawing_by_errors_keeps_the_optimum_unless_they_are_emphasised(emphasis, low, high):
    goals, level, rare = (torch.arange(900) >= 810).float(), torch.zeros(1), []

    def squares(rows):
        rare.append(goals[rows].mean())
        return (level - goals[rows]).square()

    settings = Training(steps=800, batch=200, rate=0.01)
    train("fit", [level], squares, 900, settings, Job(), power=2, emphasis=emphasis)
    assert low < level.item() < high
    assert torch.stack(rare[-50:]).mean() > 0.2


def test_automatic_steps_follow_the_dimension():
    automatic = Training(steps="auto")
    assert [automatic.for_fit(10**6, d).steps for d in (1, 15, 100)] == [4000, 9000, 12_000]
    assert [automatic.for_fit(n, 15).steps for n in (100, 10_000)] == [4000, 5000]
    assert automatic.for_fit(100, 3, parameters=1).steps == 8000
    assert Training(steps=7).for_fit(10**6, 100).steps == 7


def test_a_limited_network_is_unchanged_on_its_data_and_grows_linearly_beyond():
    rng = np.random.default_rng(0)
    rows = torch.from_numpy(rng.standard_normal((5000, 3))).float()
    network = Network.random([3, 8, 6, 2], "swiglu", rng)
    limited = network.limited_to(rows)
    torch.testing.assert_close(limited(rows), network(rows))
    assert network(1e4 * rows).abs().max() > 1e10
    assert limited(1e4 * rows).abs().max() < 1e5
