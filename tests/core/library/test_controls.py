"""Parameters and inputs, against linear systems whose steps are known in closed form."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.signal import lsim

import symred
from symred import ModelWarning, UserError
from symred.data.controls import ControlSpace

DT, LENGTH, DAMPINGS = 0.1, 120, [0.1, 0.2, 0.3, 0.5]
TIMES = DT * np.arange(LENGTH)
MIRROR = {"generators": [{"sign": -1, "inputs": {"u": -1}}]}
BRIEF = {"training": {"steps": 30}, "hidden": [16]}


def oscillator(mu):
    return np.array([[0, 1], [-1, -mu]])


def free(mu, start=(1.0, 0.0)):
    return np.stack([expm(oscillator(mu) * t) @ start for t in TIMES])


def forced(kind, seed, mu=0.3, start=(0.0, 0.0)):
    """The states and the samples of an input that varies between them as `kind` says."""
    rng = np.random.default_rng(seed)
    if kind != "smooth":
        u, system = rng.normal(size=LENGTH), (oscillator(mu), [[0], [1]], np.eye(2), [[0], [0]])
        return lsim(system, u, TIMES, start, interp=kind == "linear")[1], u
    rates, phases = rng.uniform(0.5, 6, 8), rng.uniform(0, 6, 8)

    def force(t):
        return np.sin(np.multiply.outer(t, rates) + phases).mean(-1) * 3

    def field(t, x):
        return oscillator(mu) @ x + [0, force(t)]

    path = solve_ivp(field, TIMES[[0, -1]], start, t_eval=TIMES, rtol=1e-9, atol=1e-11)
    return path.y.T, force(TIMES)


def fit(data, dynamics="quadratic", **given):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)
        return symred.fit(data, dynamics=dynamics, **{"dt": DT} | given)


@pytest.fixture(scope="module")
def swept():
    return fit([free(mu) for mu in DAMPINGS], parameters={"mu": DAMPINGS})


@pytest.fixture(scope="module")
def driven():
    x, u = zip(*(forced("smooth", seed) for seed in range(3)), strict=True)
    return fit(list(x), inputs={"u": list(u)})


@pytest.mark.parametrize("dynamics", ["linear", "quadratic"])
def test_a_law_holds_between_the_trained_values(dynamics):
    model = fit([free(mu) for mu in DAMPINGS], dynamics, parameters={"mu": DAMPINGS})
    both = model.forecast([[1, 0], [1, 0]], LENGTH - 1, parameters={"mu": [0.25, 0.4]})
    assert model.parameters == {"mu": (0.1, 0.5)}
    assert abs(both - [free(0.25), free(0.4)]).max() < 1e-3


@pytest.mark.parametrize("dynamics", ["linear", "quadratic"])
@pytest.mark.parametrize("kind", ["held", "linear", "smooth"])
def test_the_data_says_how_an_input_varies(kind, dynamics):
    x, u = zip(*(forced(kind, seed) for seed in range(3)), strict=True)
    model, (truth, other) = fit(list(x), dynamics, inputs={"u": list(u)}), forced(kind, 9)
    assert model.control_space.between == {"u": kind}
    forecast = model.forecast(truth[0], LENGTH - 1, inputs={"u": other})
    assert abs(forecast - truth).max() < 0.01 * abs(truth).max()


@pytest.mark.parametrize("name", ["neural-ode", "neural-map"])
def test_a_network_learns_what_the_controls_do(name):
    dampings = [0.2, 0.6, 1.0] * 3
    x, u = zip(*(forced("held", i, mu) for i, mu in enumerate(dampings)), strict=True)
    dynamics = {"name": name, "hidden": [32], "training": {"steps": 400}}
    model = fit(list(x), dynamics, parameters={"mu": dampings}, inputs={"u": list(u)})
    truth, other = forced("held", 20, 0.8)
    right, wrong = (
        abs(
            model.forecast(truth[0], LENGTH - 1, parameters={"mu": mu}, inputs={"u": other}) - truth
        ).max()
        for mu in (0.8, 0.2)
    )
    assert right < 0.05 * abs(truth).max() < wrong / 4


def test_a_mirror_that_forgets_the_force_is_refuted():
    x, u = forced("held", 0)
    with pytest.raises(UserError, match="changes a parameter or an input too"):
        fit(x, inputs={"u": u}, symmetry={"generators": [{"sign": -1}]})


def test_interpolation_means_the_convex_hull_in_any_units():
    units, rng = np.array([1e-6, 1e4]), np.random.default_rng(0)
    corners = torch.from_numpy(np.array([[1, 1], [2, 1], [1, 2]]) * units)
    layout = symred.Layout(axes=[symred.Axis(name="field", size=1)], parameters=("a", "b"))
    space = ControlSpace.of(layout, corners, {})
    for point in rng.uniform(0.8, 2.2, (200, 2)):
        inside = point.min() > 1 and point.sum() < 3
        assert space.place(point * units) == ("interpolation" if inside else "extrapolation")


def test_a_stated_kind_is_kept():
    x, u = forced("held", 0)
    assert fit(x, inputs={"u": u}, between_samples="linear").control_space.between == {
        "u": "linear"
    }


def test_every_way_to_forecast_agrees(driven, monkeypatch, tmp_path):
    x, u = forced("smooth", 7)
    whole = driven.forecast(x[0], LENGTH - 1, inputs={"u": u})
    monkeypatch.setattr("symred.library.model.VALUES_A_BLOCK", 50)
    assert (np.concatenate(list(driven.stream(x[0], LENGTH - 1, inputs={"u": u}))) == whole).all()
    assert np.allclose(driven.forecast(x[0], times=TIMES, inputs={"u": u}), whole, atol=1e-6)
    driven.save(tmp_path)
    assert (symred.load(tmp_path).forecast(x[0], LENGTH - 1, inputs={"u": u}) == whole).all()
    uneven = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 3, 99))]
    from_rest = driven.forecast([0, 0], times=uneven, inputs={"u": 0.5})
    rest = np.array([0.5, 0])
    assert np.allclose(
        from_rest, [rest - expm(oscillator(0.3) * t) @ rest for t in uneven], atol=2e-3
    )


def test_derivatives_follow_the_controls(swept, driven):
    step = expm(oscillator(0.4) * DT)
    assert np.allclose(swept.jacobian([0.3, 0.1], parameters={"mu": 0.4}), step, atol=1e-3)
    mu, start = torch.tensor(0.4, requires_grad=True), torch.tensor([0.3, 0.5])
    swept.to_torch()(start, parameters={"mu": mu})[1].backward()
    slope = (expm(oscillator(0.401) * DT) - step) @ start.numpy() / 0.001
    assert mu.grad.item() == pytest.approx(slope[1], rel=0.02)
    pushed = driven.to_torch()(start, inputs={"u": [0.2, 0.7]})
    assert np.allclose(
        pushed, driven.forecast(start.numpy(), 1, inputs={"u": [0.2, 0.7]})[1], atol=1e-6
    )


@pytest.mark.parametrize(
    "method",
    [
        {"dynamics": "linear"},
        {"dynamics": "quadratic"},
        {"dynamics": {"name": "neural-ode"} | BRIEF},
        {
            "dynamics": {"name": "neural-map"} | BRIEF,
            "reducer": {"name": "irmae-wd", "dimension": 2}
            | {stage: {"steps": 5} for stage in ("training", "pruning", "polishing")},
        },
    ],
)
@pytest.mark.filterwarnings("ignore::symred.ModelWarning")
def test_a_mirror_flips_the_force_and_the_bias_exactly(method):
    def biased(bias, seed):
        x, u = forced("held", seed)
        return x + np.array([bias, 0]), u

    biases, mirror = [0.1, 0.3, 0.4], MIRROR["generators"][0] | {"parameters": {"h": -1}}
    x, u = zip(*map(biased, biases, range(3), strict=True), strict=True)
    given = {"parameters": {"h": biases}, "inputs": {"u": list(u)}}
    model, (truth, u) = (
        fit(list(x), **method, **given, symmetry={"generators": [mirror]}),
        biased(-0.2, 5),
    )
    assert model.parameters == {"h": (-0.4, 0.4)}
    for start, bias in [(truth[0], -0.2), (np.zeros(2), 0.2), (np.zeros(2), 0.0)]:
        one, other = (
            model.forecast(s * start, LENGTH - 1, parameters={"h": s * bias}, inputs={"u": s * u})
            for s in (1, -1)
        )
        assert abs(one + other).max() <= (1e-5 if method["dynamics"] == "quadratic" else 0)
        assert abs(one).max() > 0.01
    if isinstance(method["dynamics"], str):
        forecast = model.forecast(truth[0], LENGTH - 1, parameters={"h": -0.2}, inputs={"u": u})
        assert abs(forecast - truth).max() < 0.02


def test_labels_and_files_give_the_same_model(tmp_path):
    x, u = map(
        np.array, zip(*(forced("held", i, mu) for i, mu in enumerate(DAMPINGS)), strict=True)
    )
    named = {"parameters": ["mu"], "inputs": ["u"]}
    columns = {"t": np.tile(TIMES, 4), "mu": np.repeat(DAMPINGS, LENGTH), "u": u.ravel()}
    frame = pd.DataFrame(columns | {"x": x[..., 0].ravel(), "v": x[..., 1].ravel()})
    variables = {"x": x[..., 0], "v": x[..., 1], "u": u}
    labelled = xr.Dataset(
        {name: (("mu", "time"), values) for name, values in variables.items()},
        {"mu": DAMPINGS, "time": TIMES},
    )
    models = [
        fit(x, "linear", parameters={"mu": DAMPINGS}, inputs={"u": u}),
        fit(frame.sort_values(["t", "mu"]), "linear", **named),
        fit(frame.drop(columns="u"), "linear", parameters="mu", inputs={"u": frame["u"]}),
        fit(labelled, "linear", **named),
    ]
    asked = {"parameters": {"mu": 0.4}, "inputs": {"u": u[0]}}
    first, *others = (model.forecast(np.ones(2), LENGTH - 1, **asked) for model in models)
    assert np.allclose(others, first, atol=1e-4)
    # Labelled starts carry their parameters, and labelled inputs may have their axes in any order.
    again = models[-1].forecast(labelled.isel(time=0), 3, inputs={"u": labelled["u"][:, :4].T})
    assert np.allclose(again["x"].transpose("mu", "time"), x[:, :4, 0], atol=1e-4)
    with pytest.raises(UserError, match="holds its own mu"):
        fit(labelled, parameters={"mu": DAMPINGS[::-1]}, inputs="u")
    assert max(models[-1].score(labelled)["tracking"]["aligned"].values()) < 1e-2


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"parameters": {"mu": [0.1, 0.2, 0.3]}}, "one for each of 2 trajectories"),
        ({"parameters": {"mu": [0.1, np.nan]}}, "missing or infinite"),
        ({"parameters": [0.1, 0.2]}, "by name"),
        ({"inputs": {"u": np.zeros(LENGTH - 1)}}, f"has {LENGTH - 1} for the {LENGTH}"),
        ({"inputs": {"u": np.zeros((3, LENGTH))}}, "there are 2 trajectories"),
        ({"inputs": {"u": TIMES}, "parameters": {"u": 1}}, "both a parameter and an input"),
        ({"inputs": {"u": TIMES}, "fields": ["u", "v"]}, "names a variable of the state"),
        ({"between_samples": "held"}, "there are none"),
        ({"inputs": {"f": TIMES}, "symmetry": MIRROR}, "input 'u'"),
    ],
)
def test_faulty_controls_are_refused(given, words):
    with pytest.raises(UserError, match=words):
        fit([free(0.1), free(0.2)], **given)


def test_a_forecast_needs_its_controls(swept, driven):
    with pytest.raises(UserError, match="depends on the parameter mu"):
        swept.forecast([1, 0], 5)
    with pytest.raises(UserError, match="depends on the input u"):
        driven.forecast([1, 0], 5)
    with pytest.raises(UserError, match="needs 6 values"):
        driven.forecast([1, 0], 5, inputs={"u": np.zeros(5)})
    with pytest.raises(UserError, match="has no inputs"):
        swept.forecast([1, 0], 5, parameters={"mu": 0.2}, inputs={"u": np.zeros(6)})
    with pytest.warns(ModelWarning, match="mu = 0.6 lies outside the trained range"):
        swept.forecast([1, 0], 5, parameters={"mu": 0.6})
    with pytest.warns(ModelWarning, match="input u reaches 9"):
        driven.forecast([0, 0], 1, inputs={"u": [0, 9]})


def test_a_dynamics_must_say_that_it_reads_controls():
    class Deaf(symred.Dynamics):
        @classmethod
        def fit(cls, settings, data, job):
            return cls()

    with pytest.raises(UserError, match="takes no parameters or inputs"):
        fit([free(0.1), free(0.2)], Deaf, parameters={"mu": [0.1, 0.2]})


def test_inputs_that_the_symmetry_exchanges_do_the_same_between_samples():
    rng, swap = np.random.default_rng(0), {"permute": [1, 0], "inputs": {"a": "b", "b": "a"}}
    a, b = rng.normal(size=10).repeat(10), np.sin(0.3 * np.arange(100))
    given = {"inputs": {"a": a, "b": b}, "symmetry": {"generators": [swap]}, "dynamics": "linear"}
    states = np.c_[a, b].cumsum(0)
    for stated in ({}, {"between_samples": {"b": "linear"}}):
        between = symred.fit(states, 0.1, **given, **stated).control_space.between
        assert len(set(between.values())) == 1
    with pytest.raises(UserError, match="need the same `between_samples`"):
        symred.fit(states, 0.1, **given, between_samples={"a": "held", "b": "linear"})
