import contextlib
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from symred import UserError
from symred.app.config.reference import reference_page
from symred.app.config.resolve import resolve
from symred.app.config.sources import parse_assignments
from symred.registry import installed


def config(*assignments, source="kolmogorov"):
    return resolve(source, parse_assignments(assignments)).config


@pytest.mark.parametrize("preset", installed().presets)
def test_every_preset_resolves_to_a_file_that_reruns_as_it_is(preset, tmp_path):
    first = config(source=preset)
    (tmp_path / "config.toml").write_text(tomli_w.dumps(first.as_table()), encoding="utf-8")
    assert config(source=tmp_path / "config.toml") == first


def test_a_swap_drops_the_old_settings_and_dotted_keys_come_after_it():
    assert config("reducer=pod").reducer.settings.dimension is None
    assert config("reducer.dimension=8", "reducer=pod").reducer.settings.dimension == 8
    assert config("reducer=irmae-wd").reducer.settings.dimension == 10


def test_a_section_without_a_name_is_the_default_components():
    mine = {"system": "kolmogorov", "reducer": {"dimension": 7}}
    assert resolve(mine, {"reducer": "irmae-wd"}).config.reducer.settings.dimension == 7
    assert resolve(mine, {"reducer": "pod"}).config.reducer.settings.dimension is None


def test_a_table_given_in_part_keeps_its_own_defaults():
    changed, default = config("reducer.pruning.steps=7"), config()
    assert changed.reducer.settings.pruning.steps == 7
    assert changed.reducer.settings.pruning.rate == default.reducer.settings.pruning.rate


def test_the_classifier_follows_the_indicator():
    assert config().classifier.name == "template"
    assert config("chart.indicator=fourier-sign").classifier.name == "fourier-sign"
    assert config("classifier=fourier-sign") == config("chart.indicator=fourier-sign")
    assert config("chart=slice", "classifier=knn").classifier is None


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("system.wavenumber=4", "not separate the 16 elements"),
        ("classifier=template", "domains differ"),
    ],
)
def test_what_a_named_indicator_cannot_do_is_refused(assignment, message):
    with pytest.raises(UserError, match=message):
        config("chart.indicator=fourier-sign", assignment)


def test_a_file_saved_on_windows_starts_from_a_preset(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(
        'base = "kolmogorov"\r\n\r\n[system]\r\nreynolds = 13.5\r\n'.encode("utf-8-sig")
    )
    assert config(source=path) == config("system.reynolds=13.5")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("reducer=irmae", "Did you mean 'irmae-wd'"),
        ("classifier=SVM", "Did you mean 'svm'"),
        ("chart.indicator=templat", "Did you mean 'template'"),
        ("system.reynold=3", "Did you mean 'reynolds'"),
        ("reducer.training.step=3", "reducer.training: Unknown key 'step'. Did you mean 'steps'"),
        ("dynamic=linear", "Did you mean 'dynamics'"),
        ("reducer.dimension=0", "reducer.dimension: Input should be greater than 0"),
        ("reducer.dimension=true", "not a switch"),
        ("data.dt=nan", "data.dt: Input should be a finite number"),
        ("system.grid=4", "at least 4 points in x, and 7 in y"),
        ("symmetry.translate=['z']", "Unknown axis 'z'"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(UserError, match=message):
        config(assignment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "bad.toml"', "loop"),
        ("[system", "not valid TOML"),
        ("", "needs a .system. section"),
    ],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        config(source=tmp_path / "bad.toml")


KEYS = st.sampled_from(
    [
        *("seed", "system", "system.name", "system.grid", "data", "data.dt", "chart"),
        *("chart.indicator", "chart.indicator.modes", "reducer.training", "classifier"),
        *("classifier.name", "symmetry.generators", "evaluation.baseline"),
    ]
)
VALUES = st.recursive(
    st.one_of(st.integers(-3, 40), st.floats(), st.booleans(), st.text(max_size=4)),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "k"]), inner)
    ),
)


@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_override_gives_a_config_or_a_clear_error(overrides):
    with contextlib.suppress(UserError):
        assert "[system]" in tomli_w.dumps(resolve("kolmogorov", overrides).config.as_table())


def test_the_settings_page_is_current():
    page = Path(__file__).parents[4] / "docs" / "settings.md"
    assert page.read_text(encoding="utf-8") == reference_page(), "run `make docs`"
