import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline
from symred.settings import Choice
from symred_plugins.sindy.autoencoder import SindyAe
from symred_plugins.sindy.networks import jets_of
from symred_plugins.sindy.published import PublishedSindyAe

STORED = Path(__file__).parents[2] / "format1" / "lorenz"


@pytest.mark.parametrize(
    ("preset", "small", "widths", "terms"),
    [
        ("lorenz-paper", {"system.points": 12}, [64, 32, 3], 20),
        ("pendulum-paper", {"system.pixels": 15}, [128, 64, 32, 1], 12),
        ("reaction-diffusion-paper", {"system.grid": 12, "data.test_transient": 9.0}, [256, 2], 12),
    ],
)
def test_the_paper_presets_threshold_from_ones(fit, preset, small, widths, terms):
    brief = small | {
        "data.snapshots": 100,
        "reducer.training.epochs": 4,
        "reducer.refinement.epochs": 2,
    }
    reducer = fit(brief, preset).reducer
    assert [len(bias) for bias in reducer.encoder.biases] == widths
    np.testing.assert_allclose(
        reducer.equations.coefficients, np.ones((terms, widths[-1])), atol=0.01
    )
    cut = fit(brief | {"reducer.threshold": 1.0, "reducer.threshold_epochs": 4}, preset).reducer
    assert cut.equations.terms < reducer.equations.terms


@pytest.mark.parametrize(
    ("preset", "small"),
    [("lorenz-paper", {"system.points": 12}), ("pendulum-paper", {"system.pixels": 15})],
)
def test_it_trains_on_the_users_own_numbers(preset, small):
    pipeline = Pipeline(resolve(preset, small | {"data.snapshots": 100, "system.amplitude": 50}))
    data, rows = pipeline.train, torch.arange(len(pipeline.train))
    states, rates = (
        read(rows).reshape(len(rows), data.layout.order, -1)
        for read in (data.read, data.derivatives)
    )
    expected = torch.cat([states, rates[:, -1:]], 1).transpose(0, 1)
    jets = jets_of(pipeline.fit.charted, len(rows))[0]
    np.testing.assert_allclose(jets, expected, atol=1e-5 * float(expected.abs().max()))


def test_the_published_loss_finds_a_planted_oscillator(planted):
    time, radii = np.arange(80) * 0.1, np.linspace(0.3, 1, 10)[:, None, None]
    runs = radii * np.stack([np.cos(2 * time), np.sin(2 * time), np.cos(2 * time + 1)], -1)
    training = {"steps": 600, "batch": 200, "rate": 0.03, "optimizer": "soap"}
    settings = PublishedSindyAe.Settings.parse(
        {"dimension": 2, "encoder": [8], "decoder": [8]}
        | {"library": {"degree": 1}}
        | {"weights": {"latent_rate": 0.01, "sparsity": 1e-3}, "threshold_epochs": 100}
        | {"training": training, "refinement": training | {"steps": 200}}
    )
    xi = PublishedSindyAe.fit(settings, planted(runs), symred.Job()).equations.coefficients
    np.testing.assert_allclose(abs(np.linalg.eigvals(xi[1:]).imag), 2, rtol=0.02)


@pytest.mark.parametrize(
    ("preset", "key", "value", "other"),
    [
        ("lorenz", "search", False, "sindy-ae-published"),
        ("lorenz", "threshold", 0.2, "sindy-ae-published"),
        ("lorenz", "training.steps", 5, "sindy-ae-published"),
        ("lorenz", "library.degree", 2, "sindy-ae-published"),
        ("lorenz", "weights.sparsity", 0.1, "sindy-ae-published"),
        ("lorenz-paper", "search", True, "sindy-ae"),
        ("lorenz-paper", "libraries", [{"degree": 2}], "sindy-ae"),
    ],
)
def test_a_setting_of_the_other_method_names_it(preset, key, value, other):
    with pytest.raises(symred.UserError, match=f"reducer `{other}`"):
        resolve(preset, {f"reducer.{key}": value})


def test_an_old_config_becomes_the_method_that_ran():
    section = tomllib.loads((STORED / "config.toml").read_text())["reducer"]
    section["libraries"].append({"degree": 3, "sines": False, "cosines": False, "any_rates": False})
    search = Choice.of("reducer", SindyAe.migrated(section))
    assert (search.name, len(search.settings.libraries)) == ("sindy-ae", 2)
    assert search.settings.refinement.steps == 50
    published = Choice.of("reducer", SindyAe.migrated(section | {"search": False}))
    assert (published.name, published.settings.library.degree) == ("sindy-ae-published", 3)
    assert published.settings.training.steps == 10_000


def test_an_old_model_opens_as_the_method_that_ran():
    searched = symred.load(STORED).reducer
    assert type(searched) is SindyAe
    trained = dict(searched) | {"encoder": searched.encoder.replace(bypass=None)}
    assert type(SindyAe.restored(trained)) is PublishedSindyAe
