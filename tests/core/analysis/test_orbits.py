import json
import shutil
from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
import torch
import xarray

import symred
from symred.analysis.flows import NormalisedSolver
from symred.analysis.orbits.closing import OrbitCloser
from symred.analysis.orbits.duplicates import ClosedOrbit, prime_orbits, sampled
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.shooting import ShootingGuesses
from symred.app.config.resolve import resolve
from symred.data.normalisation import Normalisation
from symred.numerics.flow import Flow

LORENZ = """
[system]
name = "equations"
equations = ["x' = 10*(y - x)", "y' = x*(28 - z) - y", "z' = x*y - 8/3*z"]
starts = { x = [-10, 10], y = [-10, 10], z = [10, 30] }

[symmetry]
generators = [{ sign = [-1, -1, 1] }]

[data]
dt = 0.02
snapshots = 6000
length = 300
transient = 2.0
test_trajectories = 16
test_length = 500

[chart]
name = "none"
"""


@pytest.fixture(scope="module")
def lorenz(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lorenz")
    (folder / "lorenz.toml").write_text(LORENZ)
    symred.run(folder / "lorenz.toml", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def orbits(lorenz):
    return symred.find_orbits(lorenz, guesses=12, longest=2.5)


def test_the_shortest_lorenz_orbits_have_their_published_periods(orbits):
    # Viswanath (2003): AB takes 1.5586522, and is its own mirror image after half of that.
    first, second = [orbit for orbit in orbits if orbit.period][:2]
    assert (2 * first.period, first.element) == (pytest.approx(1.5586522, abs=1e-5), 1)
    assert abs(first.multipliers[0]) ** 2 == pytest.approx(4.7129, rel=3e-3)
    assert abs(first.multipliers[1]) == pytest.approx(1, abs=1e-3)
    assert any(orbit.period == pytest.approx(2.3059073, abs=1e-5) for orbit in orbits)
    assert second.period > first.period + 0.1


def test_mirror_images_count_once(orbits):
    (focus,) = [o for o in orbits if not o.period and abs(o.state[2]) > 1]
    np.testing.assert_allclose(abs(focus.state), [72**0.5, 72**0.5, 27], rtol=1e-8)
    assert np.log(abs(focus.multipliers[0])) == pytest.approx(0.09396, abs=1e-3)
    assert (np.diff([orbit.period for orbit in orbits if orbit.period]) > 1e-3).all()


def test_the_file_holds_orbits_that_another_solver_closes(orbits, lorenz):
    system = resolve(lorenz / "config.toml").system
    with xarray.open_dataset(lorenz / "orbits.nc") as file:
        assert file["state"].shape == (len(orbits), 3)
        assert (file["residual"] <= 1e-8).all()
        rows = zip(*(file[name].values for name in ("state", "period", "element")), strict=True)
    for state, period, element in rows:
        image = state * [[1, 1, 1], [-1, -1, 1]][element]
        later = system.simulate(state, 1, period or 1.0)[1]
        assert np.linalg.norm(later - image) <= 1e-5 * max(1, np.linalg.norm(state))


def test_a_second_search_replaces_its_section_of_the_report(orbits, lorenz, command, tmp_path):

    copy = shutil.copytree(lorenz, tmp_path / "run")
    status, printed = command("orbits", copy, "--guesses", 0)
    assert (status, "steady" in printed) == (0, True)
    page = (copy / "report.html").read_text(encoding="utf-8")
    assert (page.count("Invariant solutions"), page.count("Tracking error</h2>")) == (1, 1)
    assert command("orbits", copy, "--longest", -1)[0] == 2


def test_both_lyapunov_spectra_are_those_of_lorenz(lorenz):
    spectra = json.loads((lorenz / "metrics.json").read_text())["lyapunov"]
    for name in ("model", "truth"):
        exponents = spectra[name]["exponents"]
        assert exponents == pytest.approx([0.906, 0, -14.572], abs=0.15)
        assert sum(exponents) == pytest.approx(-41 / 3, rel=1e-3)


def test_without_a_solver_an_orbit_is_marked_and_kept_out_of_the_file(tmp_path):
    from scipy.integrate import solve_ivp

    def van_der_pol(_, s):
        return [s[1], (1 - s[0] ** 2) * s[1] - s[0]]

    times = np.arange(0, 40, 0.05)
    runs = [
        solve_ivp(van_der_pol, (0, 40), [x, 0], t_eval=times, rtol=1e-9).y.T for x in (1, 3, 0.5)
    ]
    symred.fit(runs, 0.05, out=tmp_path)
    (cycle,) = [orbit for orbit in symred.find_orbits(tmp_path, guesses=5) if orbit.period]
    assert (cycle.exact, cycle.period) == (False, pytest.approx(6.66329, rel=1e-3))
    with xarray.open_dataset(tmp_path / "orbits.nc") as file:
        assert file["state"].shape == (0, 2)
    assert "the model only" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def travelling():
    setup = resolve("kuramoto-sivashinsky", {"system.length": 12.0, "system.grid": 32})
    start = setup.system.starts(1, np.random.default_rng(0)).double().numpy()
    states = torch.from_numpy(setup.system.simulate(start, 8, 100.0)[0, 4:])
    flow = NormalisedSolver.of(setup.system, Normalisation.identity(), states).flow(0.05)
    return Newton(flow, flow, setup.symmetry, 10, float(states[0].norm())), states


def test_a_travelling_wave_is_found_as_a_periodic_orbit_and_known_for_what_it_is(travelling):
    newton, states = travelling
    later = newton.flow(states[-1:], torch.tensor([2.0]).double())
    shift = newton.symmetry.phase(later) - newton.symmetry.phase(states[-1:])
    guess = ShootingGuesses.of(
        1.02 * states[-1:, None], torch.tensor([2.0]), torch.tensor([0]), shift + 0.05
    )
    loop, residual, _ = newton.converge(guess, 1e-9)
    (wave,) = prime_orbits(loop, newton.flow, newton.symmetry, 0.25, 1e-4)
    assert residual < 1e-9 and wave.steady
    assert float(wave.shift / wave.period) == pytest.approx(float(shift) / 2, rel=1e-3)
    assert abs(float(shift)) > 0.1

    mirrored = ShootingGuesses.of(
        newton.symmetry.finite.act(1, wave.nodes[0])[None],
        wave.period,
        wave.element,
        -wave.shift,
        True,
    )
    first, second = (
        sampled(w, residual, newton.flow, newton.symmetry)[0] for w in (wave, mirrored)
    )
    assert first.coincides_with(second, 1e-6, newton.size)


@pytest.mark.parametrize("step", [0.25, None], ids=["rough derivatives", "useless ones"])
def test_a_guide_changes_no_result(travelling, step):
    newton, states = travelling
    later = newton.flow(states[-1:], period := torch.tensor([2.0]).double())
    shift = newton.symmetry.phase(later) - newton.symmetry.phase(states[-1:])
    guess = ShootingGuesses.of(1.02 * states[-1:, None], period, torch.tensor([0]), shift)
    system = symred.system("kuramoto-sivashinsky", length=12.0, grid=32)
    solver = NormalisedSolver.of(system, Normalisation.identity(), states)
    still = Flow(lambda x: repeat((0 * x).__getitem__), 1.0, 2, 8)
    plain, guided = (
        OrbitCloser(newton, 0.25, tolerance=1e-8, within=1e-4).close([guess], None, guide)[0]
        for guide in (None, replace(newton, coarse=solver.flow(step) if step else still))
    )
    assert len(plain) == len(guided) == 1 and plain[0].coincides_with(guided[0], 1e-5, newton.size)


def test_the_origin_counts_once_however_closely_it_is_reached():
    near, nearer, other = (
        ClosedOrbit(None, 0, None, (0.0, norm, 0.0)) for norm in (3e-5, 1e-9, 0.01)
    )
    assert near.coincides_with(nearer, 5e-3, 1.0) and not near.coincides_with(other, 5e-3, 1.0)
