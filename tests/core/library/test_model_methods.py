"""Scores, forecasts at any times, Jacobians and the torch step, against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import xarray
from scipy.linalg import expm

import symred

X = np.linspace(0, 2 * np.pi, 32, endpoint=False)
T = 0.1 * np.arange(400)
SPRING = np.array([[0, 1], [-2, -0.3]])
MIRRORED = {"translate": ["x"], "generators": [{"reflect": ["x"]}]}
LINEAR = {"reducer": {"name": "pod", "dimension": 2}, "dynamics": "linear"}


def beating(t, x=X):
    t = np.asarray(t)[:, None]
    return np.cos(x - 0.7 * t) + 0.3 * np.cos(2 * t) * np.cos(2 * x - 1.4 * t) + 0.3 * np.sin(2 * t)


def labelled(t):
    coordinates = {"time": ("time", t, {"units": "s"}), "x": X}
    return xarray.DataArray(beating(t), coordinates, ["time", "x"], "u")


@pytest.fixture(scope="module")
def wave_model():
    symmetry = {"translate": ["x"]}
    return symred.fit(labelled(T), periodic={"x": 2 * np.pi}, symmetry=symmetry, **LINEAR)


class Stepwise(symred.Dynamics):
    """A map that knows nothing of the times between its steps."""

    matrix: torch.Tensor

    @classmethod
    def fit(cls, settings, data, job):
        latents = data.segments(1)[0].double()
        return cls(matrix=torch.linalg.lstsq(latents[:, 0], latents[:, 1]).solution)

    def step(self, latents):
        return latents @ self.matrix, latents[:, :0]


@pytest.mark.parametrize("dynamics", ["linear", "sindy", Stepwise])
def test_forecasts_at_any_times_and_the_jacobian_are_the_springs(spring, dynamics):
    model, times = symred.fit(spring, 0.05, dynamics=dynamics), [1.7, 0.0, 0.013, 0.3, 2.026]
    expected = np.array([expm(SPRING * time) @ spring[:2].T for time in times]).transpose(2, 0, 1)
    np.testing.assert_allclose(model.forecast(spring[:2], times=times), expected, atol=3e-5)
    np.testing.assert_allclose(
        model.forecast(spring[0], times=[0.3, 0.1]), model.forecast(spring[0], 6)[[6, 2]], 1e-12
    )
    np.testing.assert_allclose(model.jacobian(spring[7]), expm(0.05 * SPRING), atol=1e-5)
    assert model.jacobian(spring[:6].reshape(2, 3, 2)).shape == (2, 3, 2, 2)


def test_a_labelled_forecast_at_any_times_carries_those(wave_model):
    forecast = wave_model.forecast(labelled(T)[0], times=[0.25, 3.33])
    assert (forecast.dims, forecast.time.values.tolist()) == (("time", "x"), [0.25, 3.33])
    np.testing.assert_allclose(forecast, beating([0.25, 3.33]), atol=1e-4)


@pytest.mark.parametrize(
    "asked", [{}, {"steps": 1, "times": [1]}, {"times": [-1]}, {"times": []}, {"times": ["a"]}]
)
def test_senseless_times_are_refused(wave_model, asked):
    with pytest.raises(symred.UserError, match="`times`"):
        wave_model.forecast(beating([0])[0], **asked)


def test_the_jacobian_is_that_of_evolve_on_a_fundamental_domain(model, states):
    code = model.encode(states.astype(float))
    direction = np.random.default_rng(0).standard_normal(code.latent.shape)
    ends = [
        model.evolve(type(code)(**vars(code) | {"latent": code.latent + nudge * direction}), 1)
        for nudge in (1e-3, -1e-3)
    ]
    expected = (ends[0].latent[:, 1] - ends[1].latent[:, 1]) / 2e-3
    found = np.einsum("bij,bj->bi", model.jacobian(states), direction)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_torch_step_is_one_step_and_its_gradient_is_right(model, states):
    step, x = model.to_torch(), torch.from_numpy(states).double().requires_grad_()
    np.testing.assert_allclose(step(x).detach(), model.forecast(states, 1)[:, 1], atol=1e-4)
    assert torch.autograd.gradcheck(step, x[:2], fast_mode=True)
    assert step(x[0].float()).dtype == torch.float32
    with pytest.raises(symred.UserError, match="shape"):
        step(x[:, 0])


def test_the_torch_step_takes_complex_states_with_a_repeated_end():
    x = np.linspace(0, 2 * np.pi, 17)
    field = (1 + 0.5 * np.exp(-0.1 * T[:, None]) * np.cos(x)) * np.exp(1j * T[:, None])
    model = symred.fit(
        field, 0.1, ["time", "x"], periodic={"x": 2 * np.pi}, symmetry={"phase": True}, **LINEAR
    )
    start = torch.from_numpy(field[:2]).requires_grad_()
    np.testing.assert_allclose(model.to_torch()(start).detach(), field[1:3], atol=1e-4)
    assert torch.autograd.gradcheck(model.to_torch(), start, fast_mode=True)


def test_scores_have_the_keys_and_the_numbers_of_the_runs_metrics(small_run, model, flow):
    from symred.app.config.resolve import resolve
    from symred.app.pipeline.stages import Pipeline

    test = Pipeline(resolve(small_run / "config.toml")).trajectories("test")
    scores = model.score(test.read(torch.arange(243)).view(3, 81, 16, 16), observables=flow)
    metrics = json.loads((small_run / "metrics.json").read_text())
    assert list(scores) == list(metrics)
    for key in ("tracking", "reconstruction", "components", "snapshots", "equivariance"):
        assert scores[key] == metrics[key]
    assert list(scores["distributions"]) == list(metrics["distributions"])


def test_scores_take_the_data_in_any_form_and_touch_no_file(wave_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYMRED_CACHE", str(tmp_path / "cache"))
    later = 50 + T[:100]
    forms = [labelled(later), labelled(later).T, beating(later), [beating(later)]]
    forms += [
        labelled(50 + T[:200] / 2),
        labelled(later).to_dataset().isel(x=slice(None, None, -1)),
    ]
    first, *others = (wave_model.score(data) for data in forms)
    assert first.verdict.warnings == []
    assert max(first["tracking"]["unaligned"].values()) < 1e-3
    for scores in others:
        assert scores["tracking"]["persistence"] == pytest.approx(first["tracking"]["persistence"])
    assert wave_model.score(beating(2 * later)).verdict.warnings
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (beating(T)[:, :30], "shape"),
        (labelled(1.5 * T), "no multiple"),
        (labelled(T).assign_coords(x=2 * X), "points along 'x'"),
        (beating(T) * 1j, "complex"),
        (np.where(X > 6, np.nan, beating(T)), "missing value"),
    ],
)
def test_data_that_does_not_match_the_model_is_refused(wave_model, data, cause):
    with pytest.raises(symred.UserError, match=cause):
        wave_model.score(data)


def test_a_loaded_model_scores_arrays_laid_out_as_its_training_data_was(tmp_path):
    line = {"periodic": {"x": 2 * np.pi}, "symmetry": {"translate": ["x"]}}
    model = symred.fit(beating(T).T, 0.1, ["x", "time"], **line, **LINEAR)
    model.save(tmp_path)
    scores = symred.load(tmp_path).score(beating(50 + T[:32]).T)
    assert max(scores["tracking"]["unaligned"].values()) < 1e-3
    assert "baseline" in scores["tracking"]


def test_scores_plot_report_and_show_themselves(spring, tmp_path):
    frame = pd.DataFrame(spring, pd.Index(0.05 * np.arange(600), name="t"), ["x", "<v>"])
    scores = symred.fit(frame.iloc[:400], dynamics="linear").score(frame.iloc[400:][["<v>", "x"]])
    curve = scores.plot("tracking").axes[0].lines[0].get_ydata()
    assert curve[-1] == pytest.approx(list(scores["tracking"]["aligned"].values())[-1])
    assert scores.verdict.headline in repr(scores)
    assert "&lt;v&gt;" in scores._repr_html_()
    for _ in range(2):
        assert "passes every check" in scores.report(tmp_path / "page.html").read_text("utf-8")
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(symred.UserError, match="is no report"):
        scores.report(tmp_path / "notes.html")
    with pytest.raises(symred.UserError, match="no figure 'phase'"):
        scores.plot("phase")


def test_observables_are_formulas_averaged_over_the_points_or_functions(wave_model):
    own = {"energy": "u^2/2", "slope": "u_x^2 + 0*x", "peak": np.max}
    scores = wave_model.score(labelled(T), observables=own)
    found = scores._evaluation.bench.truth.observables
    beat, level = 0.3 * np.cos(2 * T), 0.3 * np.sin(2 * T)
    np.testing.assert_allclose(found["energy"], (0.5 + beat**2 / 2 + level**2) / 2, 1e-9)
    np.testing.assert_allclose(found["slope"], 0.5 + 2 * beat**2, 1e-9)
    np.testing.assert_allclose(found["peak"], beating(T).max(1), 1e-9)
    assert list(scores["distributions"]) == ["energy, slope"]
    with pytest.raises(symred.UserError, match=r"observable 'a'.*Unknown name 'w'"):
        wave_model.score(labelled(T), observables={"a": "w^2"})
