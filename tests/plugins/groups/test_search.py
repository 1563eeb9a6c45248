"""Planted symmetries are found, and broken ones are not."""

import tomllib
from functools import cache

import numpy as np
import pytest
from scipy.integrate import odeint

import symred

LINE = {"axes": ["time", "x"], "periodic": {"x": 22.0}}


def solved(field, starts, dt, count, skip=0):
    times = dt * np.arange(skip + count)
    return np.stack([odeint(lambda x, _: field(*x), s, times, rtol=1e-10)[skip:] for s in starts])


def noisy(data, share=0.02):
    return data + share * data.std() * np.random.default_rng(0).standard_normal(data.shape)


@cache
def lorenz(rho=28, term=0.0, starts=((1, 2, 20),), skip=100):
    def field(x, y, z):
        return 10 * (y - x), x * (rho - z) - y + term * z, x * y - 8 / 3 * z

    return solved(field, starts, 0.02, 2000 // len(starts), skip)


@pytest.fixture(scope="module")
def front(field_sets):
    """Kuramoto-Sivashinsky from a coarse solver, forced by a sine that is odd about `place`."""
    k, x = field_sets.waves(48, 22.0), np.arange(48) * 22 / 48

    @cache
    def make(forcing=0.0, place=0.0):
        push = np.fft.fft(forcing * np.sin(4 * np.pi * (x - place) / 22))

        def nonlinear(v):
            return push - 0.5j * k * np.fft.fft(np.fft.ifft(v).real ** 2)

        start = field_sets.smooth((48,), 0, 4)
        return field_sets.marched(start, k**2 - k**4, nonlinear, 0.25, 4, 700, 100)

    return make


def words(group):
    return [{k: v for k, v in g.items() if k != "name"} for g in group.table["generators"]]


def test_the_lorenz_system_has_its_half_turn():
    group = symred.find_symmetry(noisy(lorenz()), fields=["x", "y", "z"])
    assert (group.order, words(group), group.undecided) == (2, [{"sign": [-1, -1, 1]}], [])
    assert "confirmed  (x, y, z) → (-x, -y, z)" in str(group)
    assert min(candidate.broken for candidate in group.refuted) > 0.1
    assert tomllib.loads(group.section) == {"symmetry": group.table}


def test_trajectories_that_stay_in_one_mirror_image_show_the_symmetry():
    runs = lorenz(14, starts=((9, 8, 16), (3, 3, 9), (7, 3, 12), (4, 7, 13)), skip=0)
    assert runs[..., 0].min() > 0
    assert words(symred.find_symmetry(runs, 0.02)) == [{"sign": [-1, -1, 1]}]


def test_a_centre_is_found_in_round_numbers():
    group = symred.find_symmetry(noisy(lorenz(), 0.005) + np.array([3, -7.5, 100]), 0.02)
    assert words(group) == [{"sign": [-1, -1, 1], "center": [3, -7.5, 0]}]


def test_a_linear_map_is_found_in_mixed_variables():
    mixing = np.array([[1, 0.5, 0.2], [-0.3, 1, 0.4], [0.6, 0.1, 1]])
    (generator,) = words(symred.find_symmetry(lorenz() @ mixing.T, 0.02))
    true = mixing @ np.diag([-1, -1, 1]) @ np.linalg.inv(mixing)
    np.testing.assert_allclose(generator["matrix"], true, atol=1e-3)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_term_of_two_percent_is_measured(noise):
    rates = np.diff(lorenz()[0, :, 1]) / 0.02
    data = lorenz(term=0.02 * rates.std() / np.sqrt(np.mean(lorenz()[..., 2] ** 2)))
    group = symred.find_symmetry(noisy(data, noise), 0.02)
    assert (group.order, group.confirmed) == (1, [])
    assert 0.005 < group.candidates[0].broken < 0.05


def test_too_little_data_decides_nothing():
    group = symred.find_symmetry(noisy(lorenz()[0, :15]), 0.02)
    assert (group.order, group.confirmed, group.refuted) == (1, [], [])
    assert len(group.undecided) > 40


def test_a_rotation_of_two_variables_holds_their_half_turn():
    def hopf(x, y):
        return x - 2 * y - x * (x * x + y * y), 2 * x + y - y * (x * x + y * y)

    runs = solved(hopf, [(0.05, 0), (0, 2), (-1.5, 0.4)], 0.02, 300) + np.array([1, -2])
    group = symred.find_symmetry(runs, 0.02, fields=["x", "y"])
    assert (group["rotate"], group["center"], group.order) == (["x", "y"], [1, -2], 1)


def test_a_force_flips_with_the_state():
    def push(t):
        return np.sin(1.3 * t) + 0.7 * np.cos(0.37 * t) + 0.3

    times = 0.05 * np.arange(1000)
    run = odeint(
        lambda s, t: [s[1], push(t) - s[0] - s[0] ** 3 - 0.3 * s[1]], [1, 0], times, rtol=1e-10
    )
    group = symred.find_symmetry(run, 0.05, inputs={"u": push(times)})
    assert words(group) == [{"sign": -1, "inputs": {"u": -1}}]


@pytest.mark.parametrize("offset", [0, 5])
def test_a_field_has_its_shifts_and_its_mirror(offset, front):
    group = symred.find_symmetry(noisy(front()) + offset, **LINE)
    mirror = {"reflect": ["x"], "sign": -1} | ({"center": offset} if offset else {})
    assert (group["translate"], words(group), group.order) == (["x"], [mirror], 2)


def test_a_forcing_leaves_half_a_shift_and_a_mirror_about_its_node(front):
    group = symred.find_symmetry(noisy(front(0.05, 1.234), 0.005), **LINE)
    assert (group["translate"], group.order) == ([], 4)
    shift, mirror = sorted(words(group), key=len)
    assert shift == {"shift": {"x": 0.5}}
    assert -11 * mirror["shift"]["x"] % 5.5 == pytest.approx(1.234, abs=0.01)


def test_a_faint_forcing_refutes_the_shifts(front):
    rate = np.diff(front(), axis=0).std() / 0.25
    group = symred.find_symmetry(noisy(front(0.02 * 2**0.5 * rate)), **LINE)
    assert "any shift along x" in [candidate.name for candidate in group.refuted]


@pytest.mark.parametrize("said", [{}, {"axes": ["time", "i"], "periodic": {"i": 40}}])
def test_a_ring_has_whole_shifts_only(said, field_sets):
    group = symred.find_symmetry(noisy(field_sets.lorenz_96(600).data, 0.01), **said)
    assert (group.order, group["translate"], len(words(group))) == (40, [], 1)


def test_a_complex_field_has_its_phase_and_its_conjugate(field_sets):
    k = field_sets.waves(64, 40.0)

    def nonlinear(v):
        return -np.fft.fft(abs(u := np.fft.ifft(v)) ** 2 * u)

    start = field_sets.smooth((64,), 0) + 1j * field_sets.smooth((64,), 1)
    data = field_sets.marched(start, 1 - k**2, nonlinear, 0.02, 2, 200, 0)
    group = symred.find_symmetry(data, axes=["time", "x"], periodic={"x": 40})
    assert (group["translate"], group["phase"], group.order) == (["x"], True, 4)
    assert {"conjugate": True} in words(group)


@pytest.mark.parametrize(("torque", "order"), [(0, 2), (0.02, 1)])
def test_recurrences_find_the_mirror_of_a_video(torque, order):
    starts = [(0, speed) for speed in np.linspace(0.8, 1.6, 8)]
    angles = solved(lambda a, v: (v, 0.7 * torque - np.sin(a)), starts, 0.05, 800)[..., :1]
    video = np.exp(-4 * (np.linspace(-3, 3, 48) - angles) ** 2)
    group = symred.find_symmetry(noisy(video), axes=["time", "x"])
    assert group.order == order
    assert [(c.name, c.witness) for c in group.used] == [("u(x) → u(-x)", "recurrences")][
        : order - 1
    ]


def test_a_map_that_moves_no_snapshot_is_undecided():
    x, t = np.linspace(-1, 1, 30), 0.1 * np.arange(2000)[:, None]
    even = np.cos(t) * np.exp(-9 * x**2) + np.exp(np.sin(t)) * x**2
    group = symred.find_symmetry(even, axes=["time", "x"])
    assert group.order == 1
    assert "u(x) → u(-x)" in [candidate.name for candidate in group.undecided]


def test_a_found_symmetry_can_be_declared_or_asked_for(front):
    quick = {"reducer": "pod", "dynamics": "linear"}
    for symmetry in ("auto", symred.find_symmetry(front(), **LINE)):
        model = symred.fit(front(), 0.25, **LINE, symmetry=symmetry, **quick)
        assert (model.verdict.symmetry, len(model.chart.symmetry.finite)) == ("confirmed", 2)
    assert set(symred.reduce(front(), **LINE, symmetry="auto").element) == {0, 1}


def test_the_commands_offer_the_symmetry(command, tmp_path, front):
    np.savez(tmp_path / "front.npz", u=front(), t=0.25 * np.arange(700), x=np.arange(48) * 22 / 48)
    status, draft = command("inspect", tmp_path / "front.npz")
    section = (
        '[symmetry]\ntranslate = ["x"]\ngenerators = [{ name = "R", reflect = ["x"], sign = -1 }]'
    )
    assert (status, section.replace("\n", "\n# ") in draft) == (0, True)

    (config := tmp_path / "front.toml").write_text(draft)
    status, printed = command("symmetry", config)
    assert (status, printed.strip().endswith(section)) == (0, True)

    quick = ["--set", "reducer=pod", "--set", "dynamics=linear", "--set", "evaluation.exponents=0"]
    for index, declared in enumerate(['symmetry.translate=["x"]', "symmetry=auto"]):
        out = tmp_path / f"run{index}"
        assert command("run", config, "--out", out, "--set", declared, *quick)[0] == 0
        assert ("leaves out: u(x) " in (out / "metrics.json").read_text()) == (index == 0)
    assert tomllib.loads((out / "config.toml").read_text())["symmetry"]["translate"] == ["x"]
