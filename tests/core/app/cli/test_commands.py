import h5py
import numpy as np
import pytest


def test_a_poor_model_is_a_result(command, small, tmp_path):
    swaps = ["--set", "reducer=pod", "--set", "reducer.dimension=1", "--set", "dynamics=linear"]
    status, printed = command("run", small, "--out", tmp_path / "run", "--seed", 3, *swaps)
    assert status == 0
    assert "This model is poor" in printed
    assert "seed = 3" in (tmp_path / "run" / "config.toml").read_text(encoding="utf-8")


def test_a_refused_run_creates_no_folder(command, tmp_path):
    status, printed = command("run", "kolmogorv", "--out", tmp_path / "run")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "Did you mean 'kolmogorov'?" in printed


def test_simulate_writes_trajectories_of_the_solver(command, small, flow, tmp_path):
    assert command("simulate", small, "--out", tmp_path / "flow.npy")[0] == 0
    runs = np.load(tmp_path / "flow.npy")
    assert runs.shape == (20, 60, 16, 16)
    np.testing.assert_allclose(flow.simulate(runs[7, 0], 5, 0.5), runs[7, :6], atol=1e-3)


def test_a_simulation_too_large_for_the_disk_is_refused(command, tmp_path):
    huge = "data.snapshots=1_000_000_000_000"
    status, printed = command("simulate", "kolmogorov", "--out", tmp_path / "x.npy", "--set", huge)
    assert status == 2
    assert "GB on disk" in printed


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        (".npy", np.load),
        (".npz", lambda p: np.load(p)["state"]),
        (".nc", lambda p: h5py.File(p)["state"][:]),
    ],
)
def test_forecast_writes_what_python_returns(
    command, small_run, model, states, tmp_path, single, suffix, read
):
    initial, out = states[0] if single else states, tmp_path / f"out{suffix}"
    np.save(tmp_path / "x0.npy", initial)
    assert (
        command(
            "forecast", small_run, "--initial", tmp_path / "x0.npy", "--steps", 4, "--out", out
        )[0]
        == 0
    )
    np.testing.assert_allclose(read(out), model.forecast(initial, 4), atol=1e-5)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("initial", "out", "cause"),
    [
        (np.zeros((8, 8)), "out.npy", "(16, 16)"),
        (np.full((16, 16), np.nan), "out.npy", "NaN at index (0, 0)"),
        (np.array([{}], dtype=object), "out.npy", "x0.npy"),
        (np.zeros((16, 16)), "out.xlsx", "ends in .npy"),
        (np.zeros((16, 16)), "x0.npy", "would replace the initial states"),
    ],
)
def test_forecast_names_a_mistake(command, small_run, tmp_path, initial, out, cause):
    np.save(tmp_path / "x0.npy", initial)
    arguments = ["--initial", tmp_path / "x0.npy", "--steps", 4, "--out", tmp_path / out]
    status, printed = command("forecast", small_run, *arguments)
    assert (status, len(list(tmp_path.iterdir()))) == (2, 1)
    assert cause in printed


def test_list_shows_the_settings_of_a_component(command):
    status, printed = command("list", "neural-ode")
    assert status == 0
    assert "training.steps" in printed
