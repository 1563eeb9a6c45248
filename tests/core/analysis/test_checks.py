"""Each law passes on a sound component, and fails on a broken one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import symred
from symred.analysis.checks.model import chart_checks, model_checks
from symred.analysis.checks.symmetry import group_checks
from symred.app.config.resolve import resolve
from symred.app.pipeline.checks import symmetry_findings
from symred.app.pipeline.stages import Pipeline
from symred.io.objects import recording_of


def failed(findings):
    return [finding.law for finding in findings if finding.holds is False]


def verdict(runs, symmetry, **system):
    recording = recording_of(runs, {"dt": 1, "order": 1} | system)
    pipeline = Pipeline(resolve({"symmetry": symmetry}, system=recording), cache=False)
    return list(symmetry_findings(pipeline))[-1].holds


@pytest.fixture(scope="module")
def train(small):
    return Pipeline(resolve(small)).train


def test_check_passes_a_sound_config(command, small):
    status, printed = command("check", small, "--set", "data.snapshots=120")
    assert status == 0
    assert "ok      The stepper commutes with S" in printed
    assert "ok      A saved model forecasts the same" in printed


def test_run_stops_on_a_symmetry_that_the_solver_refutes(command, small, tmp_path):
    status, printed = command(
        "run",
        small,
        "--out",
        tmp_path / "run",
        "--set",
        'symmetry.translate=["x", "y"]',
        "--set",
        "chart=slice",
    )
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "The stepper commutes with shifts along y" in printed


def test_a_map_that_is_not_affine_fails_the_group_laws(model):
    class Inversion(type(model.chart.symmetry)):
        def generators(self):
            return {"i": torch.reciprocal}

    assert failed(group_checks(Inversion(layout=model.layout, declared=[]))) == [
        "Each element is an affine map"
    ]


def test_a_chart_that_forgets_the_phase_fails_its_round_trip(model, train, monkeypatch):
    assert not failed(chart_checks(model.chart, train))
    monkeypatch.setattr(
        type(model.chart),
        "join",
        lambda self, patterns, elements, _: self.group.act(elements, patterns),
    )
    assert failed(chart_checks(model.chart, train)) == ["The chart's join undoes its split"]


def test_wrong_derivatives_and_an_encoder_that_drops_them_are_caught(model, train, monkeypatch):
    monkeypatch.setattr(
        type(model.reducer),
        "encode",
        lambda self, rows: self.encoder(rows.detach()) + 0 * rows[:, :1],
    )
    doubled = replace(train, derivatives=lambda indices: 2 * train.derivatives(indices))
    assert failed(model_checks(model, doubled)) == [
        "The encoder carries derivatives",
        "The derivatives are those of the snapshots",
    ]


@pytest.mark.parametrize(
    ("generator", "holds"),
    [
        ({"sign": [-1, -1, 1]}, True),
        ({"permute": [1, 0, 2]}, False),
        ({"sign": [-1, 1, 1]}, False),
        ({"sign": -1}, False),
    ],
)
def test_recurrences_judge_a_symmetry_of_the_lorenz_attractor(generator, holds):
    lorenz = symred.system("lorenz")
    path = lorenz.march(lorenz.starts(30, np.random.default_rng(0)), 0.02)
    runs = torch.stack([next(path) for _ in range(300)], 1)[:, 100:].numpy()
    assert verdict(runs, {"generators": [generator]}) is holds


@pytest.mark.parametrize(("sign", "holds"), [(-1, True), (1, False)])
def test_a_local_law_refutes_what_a_short_record_never_visits(sign, holds):
    front = symred.system("kuramoto-sivashinsky")
    run = front.simulate(front.starts(1, np.random.default_rng(0))[0].numpy(), 550, 0.25)[400:]
    symmetry = {"generators": [{"reflect": ["x"], "sign": sign}]}
    assert verdict(run, symmetry, axes=["time", "x"], periodic={"x": 22}) is holds


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_noisy_states_that_are_close_by_chance_refute_nothing(noise):
    times, rng = 0.02 * np.arange(1000), np.random.default_rng(0)
    spiral = np.exp(2j * times) / np.sqrt(1 + 400 * np.exp(-2 * times))
    measured = spiral + 0.6 * noise * rng.standard_normal((1000, 2)) @ [1, 1j]
    said = {"symmetry": {"phase": True}, "chart": "none", "dynamics": "linear"}
    assert symred.fit(measured[:, None], 0.02, **said).verdict.symmetry is not None
