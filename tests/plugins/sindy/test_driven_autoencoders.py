"""SINDy autoencoders under parameters and inputs."""

import numpy as np
import pytest
import torch

import symred
from symred.data.controls import ControlSpace
from symred.numerics.equations import Equations
from symred.numerics.library import Candidates, Library
from symred_plugins.sindy.libraries import in_own_units, with_controls

SPACE = ControlSpace(parameters={"p": (1, 2), "fixed": (3, 3)}, inputs={"u": (-1, 1)})


def search(dimension, degree):
    given = {"dimension": dimension, "libraries": [{"degree": degree}]}
    return {"name": "sindy-ae", "refinement": {"steps": 300}} | given


def miss(found, true):
    return np.linalg.norm(found - true) / np.linalg.norm(true - true.mean(0))


def named(library):
    ones = torch.ones(len(library), 1, dtype=torch.float64)
    return Equations(library=library, coefficients=ones, names=["z"], order=1)


def test_the_libraries_hold_each_control_that_varies_and_fits_lose_their_units():
    lean, full = with_controls(Library.of(Candidates(degree=2, sines=True), 1), SPACE)
    sizes = torch.tensor([2.0, 3.0, 5.0], dtype=torch.float64)
    own = [in_own_units(named(library), sizes, SPACE) for library in (lean, full)]
    assert own[0].term_names == ["1", "z", "z^2", "sin(z)", "p", "p*z", "u"]
    assert set(own[1].term_names) - set(own[0].term_names) == {"p*z^2", "p*sin(z)", "u*z"}
    states, controls = torch.linspace(0.1, 2, 12, dtype=torch.float64).view(3, 4).split([1, 3], 1)
    torch.testing.assert_close(
        own[1].field(states, controls), named(full).field(states, controls / sizes)
    )


def test_lorenz_behind_an_embedding_has_rho_in_one_of_seven_terms(driven):
    rhos = [22.0, 30.0, 38.0]
    runs = [driven.embedded(driven.lorenz(rho, [5, -3, 15], 800) / 40) for rho in rhos]
    model = symred.fit(runs, 0.01, parameters={"rho": rhos}, reducer=search(3, 2), dynamics="sindy")
    equations = model.dynamics.equations
    assert (equations.terms, sum("rho" in name for name in equations.term_names)) == (7, 1)
    true = driven.embedded(driven.lorenz(26.0, [1, 2, 20], 400)[300:] / 40)
    assert miss(model.forecast(true[0], 99, parameters={"rho": 26.0}), true) < 0.02


def test_a_held_force_behind_an_embedding_keeps_the_mirror(driven, tmp_path):
    states, force = driven.duffing(driven.three_tones, 400, 0.2, held=True)
    given = {"symmetry": {"generators": [{"sign": -1, "inputs": {"u": -1}}]}, "dynamics": "sindy"}
    frames = driven.embedded(states / 2)
    symred.fit(frames, 0.2, inputs={"u": force}, reducer=search(2, 3), **given).save(tmp_path)
    model = symred.load(tmp_path)
    assert model.dynamics.equations.terms == 5
    assert "u" in model.dynamics.equations.term_names
    states, force = driven.duffing(driven.two_tones, 100, 0.2, held=True)
    true = driven.embedded(states / 2)
    pushed, pulled = (model.forecast(s * true[0], 99, inputs={"u": s * force}) for s in (1, -1))
    assert miss(pushed, true) < 0.02
    np.testing.assert_allclose(pushed, -pulled, atol=1e-7)


def test_the_published_loss_finds_a_rate_that_a_parameter_sets():
    time, rates = 0.05 * np.arange(40)[:, None], [50.0, 100.0, 150.0] * 2
    runs = [s * np.exp(-k / 100 * time) * [1, 0.5] for k, s in zip(rates, [1, -1] * 3, strict=True)]
    reducer = {
        "name": "sindy-ae-published",
        "dimension": 1,
        "library": {"degree": 1},
        "encoder": [8],
        "decoder": [8],
        "weights": {"state_rate": 0.1, "latent_rate": 0.01},
        "threshold": 0.0,
        "training": {"steps": 500, "rate": 0.03, "optimizer": "soap"},
        "refinement": {"steps": 100},
    }
    model = symred.fit(runs, 0.05, parameters={"k": rates}, reducer=reducer, dynamics="linear")
    equations = model.reducer.equations
    found = dict(zip(equations.term_names, equations.coefficients[:, 0].tolist(), strict=True))
    assert found["k*z1"] == pytest.approx(-0.01, rel=0.1)
