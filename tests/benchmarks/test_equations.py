"""The time that `sindy` takes, and what pysindy's weak form finds on the same systems."""

import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest

import symred

pytestmark = pytest.mark.benchmark
THRESHOLDS = np.geomspace(1e-4, 0.3, 12)


def lorenz(x, y, z):
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def test_time_grows_no_faster_than_the_samples(equation_sets, solved):
    data, seconds = equation_sets.with_noise(solved(lorenz, [-8, 7, 27], 0.01, 80_000), 0.01), {}
    symred.fit(data[:500], 0.01)  # Imports, and compiled code from its cache.
    for count in (5000, 20_000, 80_000):
        started = time.process_time()
        model = symred.fit(data[:count], 0.01)
        seconds[count] = round(time.process_time() - started, 2)
        assert model.dynamics.equations.terms == 7
        assert model.verdict.equations == "identified"
    print(f"\nSeconds by samples, verdict included: {seconds}")
    assert seconds[5000] < 3
    assert seconds[80_000] < 16 * seconds[5000]


PROGRAMS = {
    # pysindy would import the JAX that other benchmarks need, which nearly doubles its time.
    "pysindy": "import sys; sys.modules['jax'] = None; "
    "import numpy, pysindy; pysindy.SINDy().fit(numpy.load('lorenz.npy'), t=0.01)",
    "symred": "import numpy, symred; symred.fit(numpy.load('lorenz.npy'), 0.01)",
    "torch": "import torch",
}


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_new_process_beside_one_with_pysindy(equation_sets, solved, tmp_path, noise):
    data = equation_sets.with_noise(solved(lorenz, [-8, 7, 27], 0.01, 1000), noise)
    np.save(tmp_path / "lorenz.npy", data)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "compiled")}

    def seconds(name):
        before = sum(os.times()[2:4])
        command = [sys.executable, "-c", PROGRAMS[name]]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return sum(os.times()[2:4]) - before

    first = seconds("symred")
    theirs, ours, floor = np.median([[*map(seconds, PROGRAMS)] for _ in range(3)], 0)
    print(
        f"\nNoise {noise}: {ours:.2f} s, at first {first:.2f} s; pysindy {theirs:.2f} s; "
        f"ratio {ours / theirs:.2f} (goal 2); importing torch alone {floor:.2f} s"
    )
    assert ours < 2.2 * floor  # The rest is what symred's own code can change.


def weak_stlsq(runs, times, degree):
    """pysindy's law for each threshold, as (powers, coefficients), on terms scaled to one."""
    import pysindy

    np.random.seed(0)  # noqa: NPY002 - pysindy draws its windows from the global stream.
    polynomials = pysindy.PolynomialLibrary(degree)
    weak = pysindy.WeakPDELibrary(
        function_library=polynomials, spatiotemporal_grid=times, K=200, H_xt=times[-1] / 40
    )
    arrays = [pysindy.AxesArray(run, {"ax_time": 0, "ax_coord": 1}) for run in runs]
    theta = np.concatenate([np.asarray(weak.fit_transform(run)) for run in arrays])
    targets = np.concatenate([np.asarray(weak.convert_u_dot_integral(run)) for run in arrays])
    lengths, sizes = np.linalg.norm(theta, axis=0), np.linalg.norm(targets, axis=0)
    powers = polynomials.fit(runs[0]).powers_
    for threshold in THRESHOLDS:
        with warnings.catch_warnings(action="ignore"):
            found = pysindy.STLSQ(threshold, alpha=1e-10).fit(theta / lengths, targets / sizes)
        yield powers, (found.coef_ * sizes[:, None] / lengths).T


@pytest.mark.shared
@pytest.mark.parametrize(("noise", "least"), [(0, 30), (0.01, 20), (0.05, 8)])
def test_pysindy_on_the_chaotic_systems(equation_sets, shared, noise, least):
    """It is given the true degree, and the best threshold for each system."""
    systems, exact = equation_sets.load(shared / "data")[0], 0
    for system in systems:
        runs, degree = equation_sets.with_noise(system.runs, noise), max(map(sum, system.powers))
        exact += any(
            {(j, tuple(powers[i])) for i, j in np.argwhere(found)} == system.terms().keys()
            for powers, found in weak_stlsq(runs, system.dt * np.arange(1000), degree)
        )
    print(f"\npysindy at {noise:.0%} noise: {exact} of {len(systems)} exact", flush=True)
    assert exact >= least  # A peer that is set up wrongly would flatter us.


def forecast(powers, coefficients, start, times, substeps=8):
    def rate(state):
        return (state**powers).prod(1) @ coefficients

    path, h = [start], times[1] / substeps
    with np.errstate(all="ignore"):
        for _ in times[1:]:
            x = path[-1]
            for _ in range(substeps if np.isfinite(x).all() else 0):
                k1 = rate(x)
                k2 = rate(x + h / 2 * k1)
                k3 = rate(x + h / 2 * k2)
                x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + rate(x + h * k3))
            path.append(x)
    return np.array(path)


@pytest.mark.shared
@pytest.mark.parametrize(("sigma", "least"), [(0, 20), (0.05, 10)])
def test_pysindy_on_odebench(equation_sets, shared, sigma, least):
    """Of all thresholds and degrees, it keeps the law that best follows the clean first path."""
    systems, times, followed = equation_sets.load(shared / "data")[1], equation_sets.TIMES, []
    for system in systems:
        first, second = system.paths
        samples = equation_sets.measured(first, sigma, 0, system.id)[1]
        laws = [law for degree in (1, 2, 3) for law in weak_stlsq([samples], times, degree)]
        laws = list({(law[1] != 0).tobytes(): law for law in laws}.values())
        paths = [forecast(*law, first[0], times, 2) for law in laws]
        best = laws[
            np.nan_to_num([abs(path - first).mean() for path in paths], nan=np.inf).argmin()
        ]
        followed.append(
            [equation_sets.follows(forecast(*best, p[0], times), p) for p in (first, second)]
        )
    counts = np.sum(followed, 0)
    print(f"\npysindy at σ = {sigma}: {counts} of {len(systems)}, same and other start", flush=True)
    assert counts[0] >= least
