import h5py
import hdf5storage
import numpy as np
import pytest
import torch
import xarray
from scipy.io import savemat

import symred
from symred.app.config.resolve import resolve
from symred.app.pipeline.stages import Pipeline

TIMES = 7 + 0.5 * np.arange(40)
DATA = np.random.default_rng(0).standard_normal((2, 40, 3, 5)).astype(np.float32)
"""(trajectory, time, x, y)"""
TXY = {"axes": ["time", "x", "y"], "dt": 0.5}


def training(data=None, **system):
    table = {"system": {"name": "files", "held_out": 0} | system, "data": data or {}}
    return Pipeline(resolve(table, {"reducer": "pod", "dynamics": "linear"})).train


def cells(arrays):
    packed = np.empty((len(arrays), 1), object)
    packed[:, 0] = list(arrays)
    return packed


def npy_in_another_order(folder):
    np.save(folder / "a.npy", DATA.transpose(2, 1, 3, 0))
    return {"path": "a.npy", "axes": ["x", "time", "y", "trajectory"], "dt": 0.5}


def npz_by_trajectory(folder):
    for number, run in zip((2, 10), DATA, strict=True):
        np.savez(folder / f"run{number}.npz", u=run, t=TIMES)
    return {"path": "run*.npz", "axes": ["time", "x", "y"], "time": "T"}


def matlab_cells(folder):
    savemat(folder / "a.mat", {"U": cells(DATA), "t": cells([TIMES, TIMES + 3])})
    return {"path": "a.mat", "variable": "U", "axes": ["time", "x", "y"], "time": "t"}


def matlab_73_struct(folder):
    hdf5storage.savemat(
        str(folder / "a.mat"), {"s": {"u": cells(DATA), "n": 1.0}}, store_python_metadata=False
    )
    return {"path": "a.mat", "variable": "s.u"} | TXY


def hdf5_with_noise_in_the_imaginary_part(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file["flow/u"] = DATA.astype(complex) + 1e-15j
    return {
        "path": "a.h5",
        "variable": "/flow/u",
        "axes": ["trajectory", "time", "x", "y"],
        "dt": 0.5,
    }


def netcdf(folder, engine="h5netcdf"):
    data = xarray.Dataset(
        {"u": (("trajectory", "x", "y", "time"), DATA.transpose(0, 2, 3, 1))}, {"time": TIMES}
    )
    data.to_netcdf(folder / "a.nc", engine=engine)
    return {"path": "a.nc"}


def netcdf_classic(folder):
    return netcdf(folder, "scipy")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "save",
    [
        npy_in_another_order,
        npz_by_trajectory,
        matlab_cells,
        matlab_73_struct,
        hdf5_with_noise_in_the_imaginary_part,
        netcdf,
        netcdf_classic,
    ],
)
def test_every_format_gives_the_same_trajectories(save, tmp_path):
    data = training(**save(tmp_path))
    assert (list(data.runs.lengths), data.dt, data.layout.names) == ([40, 40], 0.5, ["x", "y"])
    np.testing.assert_array_equal(data.read(torch.arange(80)), DATA.reshape(80, 3, 5))


def test_one_file_a_snapshot_with_two_fields():
    for step in range(40):
        np.savez(f"at{step / 4}.npz", u=DATA[0, step], v=DATA[1, step], t=TIMES[step])
    data = training(path="at*.npz", variable=["u", "v"], axes=["x", "y"], time="t")
    assert data.layout.axes[0].labels == ("u", "v")
    np.testing.assert_array_equal(data.read(torch.arange(40)), DATA.swapaxes(0, 1))


def test_a_table_with_derivatives_a_transient_and_a_stride():
    time = np.arange(300) / 30
    columns = np.c_[np.sin(time), time, np.cos(time)]
    np.savetxt("a.csv", columns, "%.4f", ";", header="Angle;Time;speed", comments="")
    said = {"time": "time", "derivative": "speed", "stride": 3, "order": 1}
    data = training({"transient": 1.0}, path="a.csv", **said)
    assert (data.layout.axes[0].labels, len(data)) == (("Angle",), 90)
    assert data.dt == pytest.approx(0.1, rel=1e-4)
    np.testing.assert_allclose(
        data.derivatives(torch.arange(90))[:, 0], np.cos(time[30::3]), atol=1e-4
    )


def test_at_second_order_a_missing_rate_is_estimated():
    np.save("a.npy", np.sin(0.1 * np.arange(60)))
    states = training(path="a.npy", axes=["time"], dt=0.1, order=2).read(torch.arange(60))
    np.testing.assert_allclose(states[:, 1, 0], np.cos(0.1 * np.arange(60)), atol=1e-3)


def test_held_out_data_is_a_later_block_whatever_the_training_size():
    np.save("a.npy", np.arange(100.0))
    system = {"name": "files", "path": "a.npy", "axes": ["time"], "dt": 1}
    pipeline = Pipeline(resolve({"system": system, "data": {"snapshots": 30}}))
    assert pipeline.train.sample(99).flatten().tolist() == list(range(30))
    assert pipeline.trajectories("test").sample(99).flatten().tolist() == list(range(80, 100))


def test_a_changed_file_is_read_again():
    for run in DATA:
        np.save("a.npy", run)
        np.testing.assert_array_equal(training(path="a.npy", **TXY).sample(40), run)


def test_a_path_is_relative_to_its_config(tmp_path):
    (folder := tmp_path / "runs [old]").mkdir()
    np.save(folder / "a1.npy", DATA[0])
    (folder / "c.toml").write_text(
        '[system]\nname = "files"\npath = "a*.npy"\naxes = ["time", "x", "y"]\ndt = 1'
    )
    assert resolve(folder / "c.toml").system.layout.shape == (3, 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variable": "holed"}, r"NaN at index \(17, 2, 4\)"),
        ({"variable": "uu"}, "Did you mean 'u'.*Known: brief, holed, t, u, uneven"),
        ({"axes": ["time", "x"]}, r"has 3 axes, of shape \(40, 3, 5\), but `axes` names 2"),
        ({"axes": ["x", "y", "time"]}, "time axis has 5 entries"),
        ({"variable": "brief", "time": None, "dt": 1}, "Too few snapshots: 9"),
        ({"time": "uneven"}, "from snapshot 19 the step is 0.6, against a usual 0.5"),
        ({"time": False}, "Give `dt`"),
        ({"periodic": {"z": 1}}, "Unknown axis in `periodic` 'z'"),
        ({"path": "cut.npz"}, "truncated"),
        ({"path": "b*.npz"}, "No file matches"),
    ],
)
def test_a_mistake_is_named(change, message, tmp_path):
    holed = DATA[0].copy()
    holed[17, 2, 4] = np.nan
    np.savez(
        "a.npz",
        u=DATA[0],
        holed=holed,
        brief=DATA[0, :9],
        t=TIMES,
        uneven=TIMES + 0.1 * (TIMES > 16.7),
    )
    (tmp_path / "cut.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:-300])
    with pytest.raises(symred.UserError, match=message):
        training(
            **{"path": "a.npz", "variable": "u", "axes": ["time", "x", "y"], "time": "t"} | change
        )
