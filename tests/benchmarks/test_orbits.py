"""Distinct exact orbits a minute: through the model, and by the same solver from the data alone."""

import time

import numpy as np
import pytest
import torch

import symred
from symred.app.pipeline.orbits import prepare

pytestmark = pytest.mark.benchmark


def mismatch(orbit, preset, model):
    """How far the orbit is from closing in a plain simulation at another step."""
    symmetry, state = model.chart.symmetry, torch.from_numpy(orbit.state)[None]
    phase = torch.tensor([orbit.shift]).double() * 2 * np.pi / model.layout.axes[0].period
    image = symmetry.shift(symmetry.finite.act(orbit.element, state), phase)[0].numpy()
    later = symred.system(preset, step=orbit.step / 2).simulate(orbit.state, 1, orbit.period)[1]
    return np.linalg.norm(later - image) / np.linalg.norm(image)


@pytest.mark.parametrize(
    ("preset", "count", "goal"), [("kuramoto-sivashinsky", 150, 2), ("kolmogorov", 100, 4)]
)
def test_orbits_a_minute(preset, count, goal, tmp_path):
    model, rates = symred.run(preset, tmp_path), []
    for through_model in (True, False):
        search, guesses, _ = prepare(model, tmp_path, count, None)
        started = time.perf_counter()
        found = search.through_model(guesses) if through_model else search.polish(guesses)[0]
        seconds = time.perf_counter() - started
        exact = [orbit for orbit in found if orbit.exact and orbit.period > 0]
        print(
            f"\n{preset}, {'model' if through_model else 'data'}: {len(exact)} in {seconds:.0f} s"
        )
        assert exact
        assert max(mismatch(orbit, preset, model) for orbit in exact) <= 1e-5
        # Copies of one orbit would have the same period, and must not be counted twice.
        assert (np.diff(sorted(orbit.period for orbit in exact)) > 1e-5).all()
        rates.append(len(exact) / seconds)
    print(f"ratio {rates[0] / rates[1]:.2f} (goal {goal})")
