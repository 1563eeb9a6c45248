"""Uneven times and missing values reach a dynamics that takes them as they were measured."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
import xarray

import symred

T = np.sort(np.random.default_rng(0).uniform(0, 30, 400))


def circle(times):
    return np.c_[300 + np.cos(times), np.sin(times)]


class Witness(symred.Dynamics):
    """Turns at unit speed, and keeps the samples that it was given."""

    takes_samples: ClassVar[bool] = True
    times: list[torch.Tensor]
    values: list[torch.Tensor]
    turn: torch.Tensor

    @classmethod
    def fit(cls, settings, data, job):
        runs, (cos, sin) = data.samples(), (np.cos(data.dt), np.sin(data.dt))
        turn = torch.tensor([[cos, sin], [-sin, cos]])
        return cls(times=[r.times for r in runs], values=[r.values for r in runs], turn=turn)

    def step(self, latents):
        return latents @ self.turn, latents[:, :0]

    def estimate(self, samples):
        return torch.stack([samples.times.cos(), samples.times.sin()], 1)


def gappy(times):
    values = circle(times)
    values[5::7, 0] = values[3::11, 1] = np.nan
    return values


def test_the_samples_arrive_unchanged_and_the_verdict_rests_on_their_interpolation():
    model = symred.fit(gappy(T), times=T, dynamics=Witness)
    np.testing.assert_allclose(*model.dynamics.times, T - T[0], 0, 1e-12)
    np.testing.assert_allclose(*model.dynamics.values, gappy(T) - [300, 0], 0, 1e-9)
    assert model.dt == pytest.approx(np.median(np.diff(T)), rel=0.05)
    assert model.verdict.warnings == []
    assert max(model.score(gappy(T), times=T)["tracking"]["aligned"].values()) < 1e-4


def test_missed_ticks_keep_the_clocks_step_and_long_gaps_cut_the_run():
    ticks = np.delete(np.arange(600), [*range(3, 600, 4), *range(200, 300)])
    model = symred.fit(circle(0.05 * ticks), times=0.05 * ticks, dynamics=Witness)
    assert (model.dt, [len(times) for times in model.dynamics.times]) == (0.05, [150, 225])


def test_no_held_out_sample_reaches_the_fit_and_the_run_can_be_repeated(tmp_path):
    from symred.app.config.resolve import resolve
    from symred.app.config.sources import read_source
    from symred.app.pipeline.stages import Pipeline

    def training_data(values):
        out = tmp_path / str(values[-1, 1])
        model = symred.fit(values, times=T, dynamics=Witness, out=out)
        table = read_source(out / "config.toml") | {"dynamics": Witness}
        data = Pipeline(resolve(table), cache=False).train
        return len(model.dynamics.times[0]), data.read(torch.arange(len(data)))

    count, states = training_data(values := circle(T))
    values[count:] += 1
    assert count == pytest.approx(320, abs=25)
    assert training_data(values)[1].equal(states)


def test_estimates_have_the_form_of_the_series():
    times = T - T[0]
    frame = pd.DataFrame(gappy(times), pd.Index(times, name="time"), ["x", "y"])
    model = symred.fit(frame, dynamics=Witness)
    expected = pd.DataFrame(circle(times), frame.index, frame.columns)
    pd.testing.assert_frame_equal(
        model.estimate(frame[["y", "x"]][::-1]), expected[["y", "x"]][::-1]
    )
    xarray.testing.assert_allclose(model.estimate(frame.to_xarray()), expected.to_xarray())
    np.testing.assert_allclose(model.estimate(gappy(times), times), circle(times), 0, 1e-9)
    both = model.estimate([gappy(times), gappy(times)[:50]])
    np.testing.assert_allclose(both[1], circle(model.dt * np.arange(50)), 0, 1e-9)


@pytest.mark.parametrize(
    ("data", "said", "cause"),
    [
        (circle(T), {"dynamics": "linear"}, "even steps.*'linear' needs even, complete data"),
        (circle(T), {"dynamics": Witness, "reducer": "pod"}, "'pod' with"),
        (circle(T), {"dynamics": Witness, "dt": 1e-6}, "far below"),
        (np.where(T[:, None] > 29, np.inf, circle(T)), {"dynamics": Witness}, "infinite"),
        (np.cos(T[:, None] + np.arange(64)), {"axes": ["time", "x"]}, "must rise in even steps"),
    ],
)
def test_what_cannot_take_uneven_times_says_so(data, said, cause):
    with pytest.raises(symred.UserError, match=cause):
        symred.fit(data, times=T, **said)


@pytest.mark.parametrize(("mark", "separator"), [("", ","), ("NA", ";"), ("nan", " ")])
def test_a_table_with_empty_cells_gives_the_same_samples(tmp_path, mark, separator):
    values = gappy(times := 0.1 * np.arange(100))
    values[0] = np.nan
    frame = pd.DataFrame(values, pd.Index(times, name="t"), ["x", "y"])
    text = frame.to_csv(sep=separator, na_rep=mark)
    (tmp_path / "a.csv").write_text(text)
    (samples,) = symred.system("files", path=str(tmp_path / "a.csv")).samples()
    np.testing.assert_array_equal(samples.values, values)

    (tmp_path / "a.csv").write_text(text.rpartition(separator)[0])
    with pytest.raises(symred.UserError, match="line 101, column 2"):
        symred.system("files", path=str(tmp_path / "a.csv"))
