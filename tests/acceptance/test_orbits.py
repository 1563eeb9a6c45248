"""`symred orbits` at full size, and the Lyapunov exponents of the same runs."""

import numpy as np
import pytest
import torch
import xarray

import symred
from symred.analysis.flows import NormalisedSolver
from symred.analysis.orbits.newton import Newton
from symred.analysis.orbits.shooting import ShootingGuesses, nearest_image
from symred.app.config.resolve import resolve
from symred.data.normalisation import Normalisation

pytestmark = pytest.mark.acceptance

# Cvitanović, Davidchack and Siminos (2010): period and shift.
PUBLISHED = [(16.3, 2.86), (32.8, 10.96), (33.5, 4.04), (34.6, 9.60)]


@pytest.mark.parametrize(
    ("preset", "fewest", "within"), [("kuramoto-sivashinsky", 20, 0.15), ("kolmogorov", 5, 0.2)]
)
def test_exact_orbits(full_run, preset, fewest, within):
    model, metrics = full_run(preset)
    exponents = [metrics["lyapunov"][name]["exponents"] for name in ("model", "truth")]
    found = symred.find_orbits(metrics["folder"])
    with xarray.open_dataset(metrics["folder"] / "orbits.nc") as file:
        orbits = file.load().isel(orbit=file["period"] > 0)
    print(f"\n{preset}: {len(found)} found; exponents {np.round(exponents, 3).tolist()}")
    print("periods", orbits["period"].values.round(2))
    assert orbits.sizes["orbit"] >= fewest
    assert (orbits["residual"] <= 1e-8).all()

    symmetry, misses = model.chart.symmetry, []
    for orbit in (orbits.isel(orbit=i) for i in range(orbits.sizes["orbit"])):
        finer = symred.system(preset, step=float(orbit["step"]) / 2)
        state = torch.from_numpy(orbit["state"].values)
        phase = torch.tensor([[float(orbit["shift"]) * 2 * np.pi / model.layout.axes[0].period]])
        image = symmetry.shift(symmetry.finite.act(int(orbit["element"]), state[None]), phase)
        later = finer.simulate(state.numpy(), 1, float(orbit["period"]))[1]
        misses.append(np.linalg.norm(later - image[0].numpy()) / float(state.norm()))
    print(f"worst residual {float(orbits['residual'].max()):.1e}; halved {max(misses):.1e}")
    assert max(misses) <= 1e-5
    if preset != "kolmogorov":
        pairs = np.c_[orbits["period"], abs(orbits["shift"])]
        assert sum((abs(pairs - known) < 0.06).all(1).any() for known in PUBLISHED) >= 3
    assert exponents[0][0] == pytest.approx(exponents[1][0], rel=within)


@pytest.mark.shared
def test_the_orbit_of_the_quiescent_intervals_ends_in_a_fold_before_14_4(shared):
    start = torch.from_numpy(np.load(shared / "reference" / "kolmogorov.npz")["on_orbit_re13_5"])
    symmetry = resolve("kolmogorov").symmetry
    sample, period = torch.stack([start, -start]).double(), torch.tensor([18.5274 / 2]).double()

    def newton(reynolds):
        system = symred.system("kolmogorov", reynolds=reynolds)
        flow = NormalisedSolver.of(system, Normalisation.identity(), sample).flow(0.05)
        return Newton(flow, flow, symmetry, 18, float(start.norm()))

    element, shift, _ = nearest_image(symmetry, sample[:1], newton(13.5).flow(sample[:1], period))
    orbit, leading = ShootingGuesses.of(sample[:1, None], period, element, shift), {}
    for reynolds in (13.5, 13.9, 14.2, 14.3, 14.34, 14.35, 14.352):
        orbit = newton(reynolds).converge(orbit, 1e-9)[0]
        orbit, residual, multipliers = newton(reynolds).converge(orbit, 1e-9)
        assert residual <= 1e-9
        leading[reynolds] = float(multipliers[0, 2].real)
        print(f"Re {reynolds}: period {2 * float(orbit.period):.4f}, {leading[reynolds]:.3f}")
    # At a fold, a real multiplier reaches one as the root of the distance to it.
    near = [14.35, 14.352]
    (fold,) = np.roots(np.polyfit(near, [(1 - leading[r]) ** 2 for r in near], 1))
    print(f"fold at Re = {fold:.4f}")
    assert 14.352 < fold < 14.36
    assert newton(14.4).converge(orbit, 1e-9)[1] > 1e-5
