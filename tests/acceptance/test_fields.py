"""One law for every point, at full size."""

import time

import numpy as np
import pytest

import symred
from symred.io.inspection import survey

pytestmark = pytest.mark.acceptance


def from_file(case, data, folder, **settings):
    folder.mkdir(exist_ok=True)
    np.save(folder / "data.npy", data)
    system = {"name": "files", "path": str(folder / "data.npy")} | case.arguments()
    return symred.run({"system": system} | settings, folder / "run")


@pytest.fixture(scope="module")
def turbulence(field_sets):
    return field_sets.kolmogorov(4, 40.0, 64, 4200, 0.25)


@pytest.mark.parametrize(
    ("name", "noise", "within"),
    [
        ("kuramoto_sivashinsky", 0.05, 0.01),
        ("kuramoto_sivashinsky", 0.2, 0.02),
        ("korteweg_de_vries", 0.05, 0.01),
        ("ginzburg_landau", 0.05, 0.01),
        ("lorenz_96", 0.05, 0.01),
        ("kolmogorov", 0.05, 0.01),
        ("gray_scott", 0.05, 0.01),
    ],
)
def test_the_true_terms_from_a_noisy_file(field_sets, tmp_path, name, noise, within):
    case = getattr(field_sets, name)()
    model = from_file(case, case.noisy(noise, seed=1), tmp_path, dynamics="pde")
    error = field_sets.worst_error(model.dynamics.field_equations, case.truth)
    print(f"\n{name} at {noise:.0%}: worst coefficient off by {error:.1e}. {model.verdict}")
    assert error < within
    assert model.verdict.equations == "identified"


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "terms"),
    [("nls.mat", 2), ("ks_bursting.mat", 3), ("ks_travelling.mat", 3), ("ks_endpoint.mat", 3)],
)
def test_the_equation_of_a_public_file(shared, tmp_path, name, terms):
    (tmp_path / "config.toml").write_text(survey([str(shared / "data" / name)]), encoding="utf-8")
    model = symred.run(tmp_path / "config.toml", tmp_path / "run", {"dynamics": "pde"})
    equations = model.dynamics.field_equations
    print(f"\n{name}: {equations.lines()}. {model.verdict}")
    assert len(equations.terms) == terms or not equations.identified
    assert "freeze" not in model.verdict.headline


@pytest.mark.parametrize(
    ("name", "dynamics", "least"),
    [("cells", "pde", 10), ("ring", "pde", 14), ("cells", "local", 5.0), ("ring", "local", 7.3)],
)
def test_lyapunov_times_of_extensive_chaos(field_sets, name, dynamics, least):
    """The exponents, and the times to beat, are those of Mandal and Gottwald (2025)."""
    if name == "cells":
        case, exponent = field_sets.kuramoto_sivashinsky(512, 200.0, 6000, substeps=40), 0.094
    else:
        case, exponent = field_sets.lorenz_96(12_000), 2.27
    train, test = np.split(case.data, [2 * len(case.data) // 3])
    started = time.process_time()
    model = symred.fit(train, dynamics=dynamics, **case.arguments())
    seconds = time.process_time() - started
    times = field_sets.valid_steps(model, test, 1000) * case.dt * exponent
    print(f"\n{name} with {dynamics}: {times:.1f} Lyapunov times, in {seconds:.0f} s of CPU")
    assert times >= least


def test_turbulence_from_two_hundred_noisy_snapshots(field_sets, turbulence):
    noisy = turbulence.noisy(0.05)[:200]
    model = symred.fit(noisy, dynamics="pde", **turbulence.arguments())
    later = turbulence.data[200:]
    error = field_sets.tracking_error(model, later, 20)

    def diffusion(path):
        phases = np.unwrap(np.angle(np.fft.rfft(path.mean(-1))[..., 1]))
        return np.mean((phases[..., 80:] - phases[..., :-80]) ** 2, -1)

    flow = symred.system("kolmogorov", wavenumber=4, reynolds=40.0, grid=64)
    own, true = (
        np.concatenate([diffusion(advance(starts)) for starts in np.split(later[::125], 8)])
        for advance in (lambda x: model.forecast(x, 600), lambda x: flow.simulate(x, 600, 0.25))
    )
    worst = field_sets.worst_error(model.dynamics.field_equations, turbulence.truth)
    # Rare long drifts decide the mean, so even two sets of true runs differ by about half.
    ratio, scatter = own.mean() / true.mean(), np.sqrt((own.var() + true.var()) / len(true))
    print(f"\nOff by {worst:.1e}; e(5) = {error:.2g}")
    print(f"The phase diffuses {ratio:.2f} ± {scatter / true.mean():.2f} as fast")
    assert worst < 0.01
    assert error <= 0.02
    assert own.mean() == pytest.approx(true.mean(), abs=2 * scatter)


def test_filtered_turbulence(field_sets, turbulence):
    kept = np.r_[0:8, -8:0]
    modes = np.fft.fft2(turbulence.data)[:, kept][:, :, kept] * np.outer(kept != -8, kept != -8)
    train, test = np.split(np.fft.ifft2(modes).real / 16, [3200])
    local = symred.fit(train, dynamics="local", **turbulence.arguments())
    rivals = [
        symred.fit(train, reducer=reducer, dynamics="quadratic", **turbulence.arguments())
        for reducer in ({"name": "pod", "dimension": size} for size in (32, 48))
    ]
    own, *others = (field_sets.tracking_error(m, test, 8, 50) for m in (local, *rivals))
    print(f"\ne(2): local {own:.3f}, quadratic {np.round(others, 3)}. {local.verdict}")
    assert own <= np.nanmin(others) / 2
    assert not any("Long forecasts" in warning for warning in local.verdict.warnings)


def test_orbits_of_a_file_close_in_the_true_solver(field_sets, tmp_path):
    case = field_sets.kuramoto_sivashinsky(count=20_000)
    from_file(case, case.data, tmp_path, symmetry=field_sets.MIRROR, dynamics="pde")
    orbits = symred.find_orbits(tmp_path / "run")
    true, waves = symred.system("kuramoto-sivashinsky"), field_sets.waves(64, 22.0)
    misses = []
    for orbit in (orbit for orbit in orbits if orbit.exact and orbit.period):
        later = true.simulate(orbit.state, 2000, orbit.period / 2000)[-1]
        image = -np.roll(orbit.state[::-1], 1) if orbit.element else orbit.state
        image = np.fft.ifft(np.fft.fft(image) * np.exp(-1j * waves * orbit.shift[0])).real
        misses.append(np.linalg.norm(later - image) / np.linalg.norm(image))
    closed = sum(miss < 1e-3 for miss in misses)
    print(f"\n{closed} of {len(misses)} orbits close to 1e-3")
    assert closed >= 20
