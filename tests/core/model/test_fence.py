"""A fence holds forecasts on the attractor, and is put up only where they would leave it."""

import numpy as np
import pytest
import torch

import symred
from symred.model.fence import Fence

ANGLES = 0.1 * np.arange(2000)
CIRCLE = np.stack([np.cos(ANGLES), np.sin(ANGLES)], 1)


class Turning(symred.Dynamics):
    """Turns by the right angle, and lets the radius run away from one at the `rate`."""

    class Settings(symred.Settings):
        rate: float = 0.0

    rate: float

    @classmethod
    def fit(cls, settings, data, job):
        return cls(rate=settings.rate)

    @classmethod
    def trial_steps(cls, settings, snapshots):
        return 1000

    def step(self, latents):
        point = torch.view_as_complex(latents.contiguous())
        later = point * np.exp(0.1j) * (1 + self.rate * (point.abs() - 0.999))
        return torch.view_as_real(later), latents[:, :0]


def test_an_unstable_cycle_is_held_and_the_verdict_says_so(tmp_path):
    model = symred.fit(CIRCLE, 0.1, dynamics={"name": Turning, "rate": 0.02})
    model.save(tmp_path / "model")
    radii = np.linalg.norm(symred.load(tmp_path / "model").forecast(CIRCLE[0], 3000), axis=1)
    assert radii == pytest.approx(1, abs=0.02)
    assert "fence" in str(model.verdict)


def test_a_stable_cycle_gets_no_fence():
    assert symred.fit(CIRCLE, 0.1, dynamics={"name": Turning, "rate": -0.02}).fence is None


def test_data_that_is_still_growing_gets_no_fence():
    growing = CIRCLE * np.exp(ANGLES / 200)[:, None]
    assert symred.fit(growing, 0.1, dynamics={"name": Turning, "rate": 0.02}).fence is None


def test_the_fence_leaves_alone_the_data_and_what_lies_between_two_runs():
    rings = torch.from_numpy(np.concatenate([CIRCLE, 2 * CIRCLE]))
    fence = Fence.around(rings, torch.arange(4000) // 2000, rings[:2000].diff(dim=0))
    for radius in (1, 1.4, 2):
        assert torch.equal(fence.restrain(radius * rings[:2000]), radius * rings[:2000])
    assert (fence.restrain(5 * rings[:2000]).norm(dim=1) < 4.9).all()
