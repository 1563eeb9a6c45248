"""One law for several lengths of Kuramoto-Sivashinsky, beside the parametric model of opinf."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import symred

pytestmark = pytest.mark.benchmark
DT = 0.25
RIDGES = (1.0, 2.0, 3.0, 5.0)
"""opinf gets the best of these. Its laws blow up under weaker ones."""


def opinf_forecast(rival, basis, starts, steps):
    times, accuracy = DT * np.arange(steps + 1), {"rtol": 1e-8, "atol": 1e-10}
    with np.errstate(all="ignore"):
        paths = [rival.predict(z, times, **accuracy) for z in basis.compress(starts.T).T]
    # A path that blows up ends early, and so counts with its last state.
    return np.array([basis.decompress(path[:, -1:]).T for path in paths])


@pytest.mark.filterwarnings("ignore::symred.ModelWarning")
def test_a_parametric_law_beside_affine_operator_inference(field_sets):
    """opinf is told the true powers of the length in each operator, and symred is not."""
    opinf = pytest.importorskip("opinf")

    def runs(length, count):
        system = symred.system("kuramoto-sivashinsky", length=length)
        starts = system.starts(count, np.random.default_rng(round(10 * length))).double().numpy()
        return system.simulate(starts, 1399, DT)[:, 400:]

    lengths, between = [21.0, 22.0, 23.0, 24.0], [21.5, 22.5, 23.5]
    data, tests = [runs(length, 20) for length in lengths], [runs(n, 1)[0] for n in between]
    model = symred.fit(
        np.concatenate(data),
        DT,
        ["time", "x"],
        parameters={"L": np.repeat(lengths, 20)},
        reducer={"name": "pod", "dimension": 24},
        dynamics="quadratic",
    )

    basis = opinf.basis.PODBasis(num_vectors=24).fit(np.concatenate(data).reshape(-1, 64).T)
    latents = [[basis.compress(run.T) for run in own] for own in data]
    rates = [np.hstack([opinf.ddt.ddt_uniform(z, DT, order=6) for z in own]) for own in latents]

    def rival(ridge):
        operators = [
            opinf.operators.AffineLinearOperator(lambda n: (22 / n) ** np.array([2, 4]), 2),
            opinf.operators.AffineQuadraticOperator(lambda n: np.array([22 / n]), 1),
        ]
        law = opinf.models.ParametricContinuousModel(operators, opinf.lstsq.L2Solver(ridge))
        law.fit(lengths, list(map(np.hstack, latents)), rates)
        return lambda length: partial(opinf_forecast, law.evaluate(length), basis)

    def mean_error(forecast_at):
        models = (SimpleNamespace(forecast=forecast_at(length)) for length in between)
        return np.mean(
            [*map(partial(field_sets.tracking_error, steps=80), models, tests, strict=True)]
        )

    own = mean_error(lambda length: partial(model.forecast, parameters={"L": length}))
    other = np.nanmin(others := [mean_error(rival(ridge)) for ridge in RIDGES])
    print(f"\ne(20) between the lengths: quadratic {own:.1e}, opinf {other:.1e} of {others}")
    assert own < 0.05
