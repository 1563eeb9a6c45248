"""Distinct exact orbits a minute: through the model, and by the same solver from the data alone."""

import time

import pytest

import symred
from symred.app.pipeline.orbits import prepare

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize(("preset", "count"), [("kuramoto-sivashinsky", 150), ("kolmogorov", 100)])
def test_orbits_a_minute(preset, count, tmp_path):
    model, rates = symred.run(preset, tmp_path), []
    for through_model in (True, False):
        search, guesses, _ = prepare(model, tmp_path, count, None)
        started = time.perf_counter()
        found = search.through_model(guesses) if through_model else search.polish(guesses)[0]
        seconds, exact = time.perf_counter() - started, sum(o.exact and o.period > 0 for o in found)
        print(f"\n{preset}, {'model' if through_model else 'data'}: {exact} in {seconds:.0f} s")
        assert exact
        rates.append(exact / seconds)
    print(f"ratio {rates[0] / rates[1]:.2f} (goal 2)")
