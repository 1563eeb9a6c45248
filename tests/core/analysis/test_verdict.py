"""The verdict on planted cases: no broken model passes, and sound ones are left in peace."""

import json
import warnings
from typing import ClassVar

import numpy as np
import pytest
import torch

import symred
from symred.analysis.behaviour import count_frozen
from symred.analysis.rollouts import Rollouts
from symred_plugins.dynamics.linear import Linear
from symred_plugins.sindy.dynamics import Sindy

X = np.linspace(0, 2 * np.pi, 32, endpoint=False)
T = 0.1 * np.arange(1200)[:, None]
LINE = {"axes": ["time", "x"], "periodic": {"x": 2 * np.pi}}
SHIFTS = LINE | {"symmetry": {"translate": ["x"]}}
BRIEF = {"name": "neural-ode", "hidden": [48, 48], "training": {"steps": 600, "batch": 128}}


class Spoiled(symred.Dynamics):
    """A good fit, which then runs too fast, is pulled in or pushed out, or drifts."""

    class Settings(symred.Settings):
        linear: bool = False
        steps: int = 1
        share: float = 1.0
        growth: float = 0.0
        drift: float = 1.0

    uses_derivatives: ClassVar[bool] = True
    good: symred.Dynamics
    mean: torch.Tensor
    faults: Settings

    @classmethod
    def fit(cls, settings, data, job):
        kind = Linear if settings.linear else Sindy
        return cls(
            good=kind.fit(kind.Settings(), data, job),
            mean=data.segments(0)[0].mean((0, 1)),
            faults=settings,
        )

    def step(self, latents):
        later = latents
        for _ in range(self.faults.steps):
            later, drift = self.good.step(later)
        later = latents.lerp(later, self.faults.share)
        return later + self.faults.growth * (later - self.mean), self.faults.drift * drift


def spoiled(**faults):
    return {"dynamics": {"name": Spoiled, **faults}}


def pod(dimension, dynamics="linear"):
    return {"reducer": {"name": "pod", "dimension": dimension}, "dynamics": dynamics}


def noisy(data, share):
    return data + share * data.std(0) * np.random.default_rng(1).standard_normal(data.shape)


@pytest.fixture(scope="module")
def systems(solved, spring, lorenz):
    """By name: the snapshots, their step, and what else `fit` must be told."""

    def van_der_pol(mu):
        return lambda x, v: [v, mu * (1 - x * x) * v - x]

    front = symred.system("kuramoto-sivashinsky", grid=32)
    cells = front.simulate(front.starts(6, np.random.default_rng(0)).numpy(), 800, 0.25)[:, 300:]
    beat = (
        np.cos(X - 0.7 * T) + 0.3 * np.cos(2 * T) * np.sin(2 * (X - 0.7 * T)) + 0.3 * np.sin(2 * T)
    )
    swings = [
        solved(lambda q, w: [w, -np.sin(q)], [a, 0], 0.05, 500) for a in (1, 2.5, 0.5, 2, 1.5)
    ]
    return {
        "spring": (spring, 0.05, {}),
        "noisy spring": (noisy(spring, 0.002), 0.05, {}),
        "lorenz": (lorenz, 0.01, {}),
        "noisy lorenz": (noisy(lorenz, 0.01), 0.01, {}),
        "shuffled lorenz": (np.random.default_rng(0).permutation(lorenz), 0.01, {}),
        "lorenz's z alone": (lorenz[:, 2], 0.01, {"order": 1}),
        "rossler": (
            solved(
                lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)], [1, -6, 0], 0.05, 4000
            ),
            0.05,
            {},
        ),
        "epidemic": (
            solved(lambda s, i: [-0.5 * s * i, 0.5 * s * i - 0.1 * i], [0.99, 0.01], 0.2, 500),
            0.2,
            {},
        ),
        "epidemics": (
            [
                solved(lambda s, i: [-0.5 * s * i, 0.5 * s * i - 0.1 * i], [s, 0.02], 0.2, 500)
                for s in (0.98, 0.5, 0.7, 0.9, 0.8)
            ],
            0.2,
            {},
        ),
        "van der pol": (solved(van_der_pol(1), [0.1, 0], 0.05, 1500), 0.05, {}),
        "stiff van der pol": (solved(van_der_pol(10), [2, 0], 0.01, 6000), 0.01, {}),
        "predators": (
            solved(lambda h, p: [h * (1 - p), p * (h - 1)], [2, 1], 0.05, 1000),
            0.05,
            {},
        ),
        "pendulum": (swings, 0.05, {}),
        "two tones": (np.sin(T[:, 0]) + 0.5 * np.sin(2.7 * T[:, 0]), 0.1, {"delays": 4}),
        "two waves": (np.cos(X - T) + 0.7 * np.sin(2 * X + 1.7 * T), 0.1, LINE),
        "noisy waves": (noisy(np.cos(X - T) + 0.7 * np.sin(2 * X + 1.7 * T), 0.2), 0.1, LINE),
        "wave": (np.cos(X - T), 0.1, SHIFTS),
        "beating wave": (beat, 0.1, SHIFTS),
        "heat": (sum(np.exp(-0.02 * k * k * T) * np.sin(k * X) for k in (1, 2, 3)), 0.1, LINE),
        "cells": (cells, 0.25, {"axes": ["time", "x"], "periodic": {"x": 22.0}}),
        "white noise": (np.random.default_rng(0).standard_normal((600, 3)), 1.0, {}),
        "random walk": (np.random.default_rng(0).standard_normal((1000, 2)).cumsum(0), 1.0, {}),
    }


SOUND = [
    ("spring", {}),
    ("spring", {"dynamics": "linear"}),
    ("noisy spring", {}),
    ("lorenz", {}),
    ("lorenz", {"symmetry": {"generators": [{"sign": [-1, -1, 1]}]}}),
    ("lorenz", {"dynamics": BRIEF}),
    ("noisy lorenz", {}),
    ("rossler", {}),
    ("epidemics", {}),
    ("van der pol", {}),
    ("stiff van der pol", {}),
    ("predators", {}),
    ("pendulum", {}),
    ("two tones", {"dynamics": "linear"}),
    ("two waves", pod(4)),
    ("noisy waves", pod(4, "sindy")),
    ("wave", pod(1)),
    ("beating wave", pod(2)),
    ("beating wave", pod(2, BRIEF)),
    ("heat", pod(3)),
]
BROKEN = [
    ("spring", spoiled(growth=0.01), "range"),
    ("spring", spoiled(share=0), "standing still"),
    ("spring", spoiled(steps=2), "standing still"),
    ("lorenz", {"dynamics": "linear"}, "freeze"),
    ("lorenz", spoiled(growth=-0.02), "freeze"),
    ("lorenz", spoiled(growth=0.2), "range|diverge"),
    ("shuffled lorenz", {}, "standing still"),
    ("lorenz's z alone", {}, "standing still"),
    ("rossler", {"dynamics": "linear"}, ""),
    ("epidemic", spoiled(share=0.4), ""),
    ("van der pol", spoiled(growth=-0.02), "statistics|Repeating"),
    ("stiff van der pol", {"dynamics": "linear"}, ""),
    ("predators", spoiled(share=0.9), "Repeating"),
    ("pendulum", {"dynamics": BRIEF | {"training": {"steps": 0}}}, "standing still"),
    ("two waves", pod(2), "Reconstruction"),
    ("two waves", pod(4) | spoiled(linear=True, growth=-0.001), "statistics"),
    ("wave", pod(1) | spoiled(linear=True, drift=-1), "standing still"),
    ("beating wave", pod(2) | spoiled(linear=True, drift=0.9), "baseline|Repeating"),
    ("noisy waves", pod(4), "statistics"),
    ("cells", pod(12), ""),
    ("white noise", {}, "standing still"),
    ("random walk", {}, "standing still"),
]


def verdict_of(systems, name, components, **options):
    data, dt, said = systems[name]
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        verdict = symred.fit(data, dt, **said | components | options).verdict
    assert any(w.category is symred.ModelWarning for w in issued) == bool(verdict.warnings)
    return verdict


HELD_OUT = pytest.mark.parametrize("held_out", [0, 0.2])


@HELD_OUT
@pytest.mark.parametrize(("name", "components"), SOUND)
def test_a_sound_model_passes(systems, name, components, held_out):
    verdict = verdict_of(systems, name, components, overrides={"system.held_out": held_out})
    assert (verdict.warnings, verdict.held_out) == ([], bool(held_out))


@HELD_OUT
@pytest.mark.parametrize(("name", "components", "fault"), BROKEN)
def test_a_broken_model_is_flagged(systems, name, components, fault, held_out):
    verdict = verdict_of(systems, name, components, overrides={"system.held_out": held_out})
    assert any(word in warning for warning in verdict.warnings for word in fault.split("|"))


def test_fit_run_and_load_give_one_verdict_and_the_report_opens_with_it(systems, tmp_path, command):
    fitted = verdict_of(systems, "lorenz", {"dynamics": "linear"}, out=tmp_path / "a")
    status, printed = command("run", tmp_path / "a" / "config.toml", "--out", tmp_path / "b")
    assert fitted == symred.load(tmp_path / "a").verdict == symred.load(tmp_path / "b").verdict
    assert (
        json.loads((tmp_path / "b" / "metrics.json").read_text())["verdict"] == fitted.model_dump()
    )
    assert fitted.warnings == verdict_of(systems, "lorenz", {"dynamics": "linear"}).warnings
    page = (tmp_path / "b" / "report.html").read_text(encoding="utf-8")
    assert status == 0
    for text in (printed, page):
        assert (
            text.index("This model is poor")
            < text.index("forecast horizon")
            < text.index("Reconstruction MSE")
        )


def test_the_horizon_is_where_the_error_reaches_its_threshold(systems):
    # A phase that lags by θ misses by 2 sin(θ/2), against a mean 4/π between random phases.
    verdict = verdict_of(systems, "wave", pod(1) | spoiled(linear=True, drift=0.99))
    assert verdict.horizon == pytest.approx(2 * np.arcsin(0.3 * 2 / np.pi) / 0.01, rel=0.1)
    assert not verdict.horizon_is_bound


def test_a_fault_in_the_brief_trial_of_identified_equations_gets_a_full_one(systems, monkeypatch):
    made, of, step = [], Rollouts.of, Sindy.advance

    def recorded(*given):
        made.append(of(*given))
        return made[-1]

    def damped(self, latents, conditions):
        later, drift = step(self, latents, conditions)
        return 0.98 * later, drift

    monkeypatch.setattr(Rollouts, "of", recorded)
    sound = verdict_of(systems, "noisy lorenz", {})
    monkeypatch.setattr(Sindy, "advance", damped)
    broken = verdict_of(systems, "noisy lorenz", {})
    assert sound.equations == broken.equations == "identified"
    assert not sound.horizon_is_bound and "freeze" in broken.headline
    first, brief, full = made
    assert max(first.steps, brief.steps) < full.steps
    # Its legs add up to one forecast.
    whole = full.bench.forecast(full.starts[: full.count], full.steps)
    np.testing.assert_array_equal(full.path.latent, whole.latent)


def test_a_pattern_without_a_first_mode_has_the_phase_of_its_chart():
    twice = np.cos(2 * (X - 0.3 * T)) + (1 + 0.3 * np.sin(T)) * np.cos(4 * (X - 0.3 * T)) / 2
    data = noisy(twice, 1e-3)
    model = symred.fit(data[:400], 0.1, **SHIFTS | pod(1))
    spread = model.score(data[400:600])["phase_msd"]["truth"]
    assert spread == pytest.approx({lag: (0.3 * float(lag)) ** 2 for lag in spread}, rel=0.01)


def test_a_symmetry_is_confirmed_refuted_or_called_untested(systems):
    def with_sign(name, sign):
        return verdict_of(systems, name, {"symmetry": {"generators": [{"sign": sign}]}})

    assert with_sign("lorenz", [-1, -1, 1]).symmetry == "confirmed"
    for name in ("lorenz", "noisy lorenz"):
        with pytest.raises(symred.UserError, match="symmetry is refuted"):
            with_sign(name, -1)
    # Between walls there are no equations, and the images of a positive field are far from it.
    positive, odd = np.exp(np.cos(X - T)), {"generators": [{"sign": -1}]}
    model = symred.fit(positive, 0.1, ["time", "x"], symmetry=odd, **pod(8))
    assert "The symmetry is untested" in str(model.verdict)


@pytest.mark.parametrize(
    "change", [lambda u: 100 * u, lambda u: u / 100, lambda u: u.T, lambda u: u + 273]
)
def test_a_start_off_the_data_is_announced(change):
    flow = np.cos(X[:, None] - T[..., None]) * np.sin(2 * X) + np.sin(3 * X + 1.7 * T[..., None])
    model = symred.fit(flow[:300], 0.1, ["time", "x", "y"], **pod(4))
    with warnings.catch_warnings(action="error"):
        model.forecast(flow[300::50], 10)
    with pytest.warns(symred.ModelWarning, match="far off the training data|diverged") as issued:
        model.forecast(change(flow[400]), 10)
    assert "The start is far off" in str(issued[0].message)


@pytest.mark.filterwarnings("ignore:This model is poor")
def test_a_forecast_that_diverges_tells_its_caller(spring, tmp_path, command):
    model = symred.fit(spring, 0.05, **spoiled(growth=0.1))
    for forecast in (model.forecast, lambda *given: list(model.stream(*given))):
        with pytest.warns(symred.ModelWarning, match="The forecast diverged"):
            forecast(spring[0], 200)
    model.save(tmp_path)
    np.save(tmp_path / "start.npy", spring[0])
    arguments = ("--initial", tmp_path / "start.npy", "--steps", 200, "--out", tmp_path / "a.npy")
    assert "Warning: 1 of 1 forecasts diverged" in command("forecast", tmp_path, *arguments)[1]


@pytest.mark.parametrize(
    ("true_ends", "own_ends", "expected"),
    [
        ({}, {0: 1.0}, 1),
        ({9: 1.0}, {0: 1.0, 1: 1.0, 9: 1.0}, 0),  # Transient chaos, which ends a little early.
        ({9: 1.0}, {0: -1.0, 9: 1.0}, 1),  # The data never rests there.
        ({9: 1.0}, dict.fromkeys(range(10), 1.0), 9),
        ({8: 1.0}, {0: -1.0}, 0),
    ],
)
def test_forecasts_may_settle_by_chance_only_where_the_data_does(true_ends, own_ends, expected):
    truth, model = torch.randn(2, 10, 50, 3, generator=torch.Generator().manual_seed(0))
    for paths, ends in ((truth, true_ends), (model, own_ends)):
        for row, value in ends.items():
            paths[row] = value
    assert count_frozen(truth, model, floor=3e-3, variance=3.0) == expected
