"""Data says what it is: names, times, units, coordinates and missing values all count."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import xarray
from scipy.io import savemat

import symred
from symred.io.files import read_file

T, X, Y = 0.1 * np.arange(60), np.linspace(0, 1, 6), np.linspace(0, 2, 6)
U = xarray.DataArray(
    np.cos(T[:, None, None] + X[:, None] + 2 * Y**2), {"time": T, "x": X, "y": Y}, name="u"
)
LINEAR = {"reducer": "pod", "dynamics": "linear"}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        lambda i: f"run1.{i}.npy",
        lambda i: f"u_{2.5e-5 * i:g}.npy",
        lambda i: f"u_{i / 4}.npy",
        lambda i: f"u_{i - 7}.npy",
        lambda i: f"u-{i}.npy",
    ],
)
def test_snapshots_are_in_the_order_of_their_numbers(read, name):
    for index in range(30):
        np.save(name(index), U[index])
    np.testing.assert_array_equal(read("*.npy", axes=["x", "y"], dt=0.1).values, U[:30])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.2", "1.15", "1.7", "1.9"], "more than one possible order"),
        ([*range(7), *range(8, 20)], "missing after .*u_6"),
    ],
)
def test_snapshots_of_unclear_order_are_refused(read, names, message):
    for name in names:
        np.save(f"u_{name}.npy", U[0])
    with pytest.raises(symred.UserError, match=message):
        read("*.npy", axes=["x", "y"], dt=0.1)


@pytest.mark.parametrize("signals", [1, 2])
def test_a_simulink_struct_gives_its_values_at_its_times(read, command, spring, signals):
    values = np.empty((1, signals), [("values", object)])
    for index in range(signals):
        values[0, index] = (spring[:, index : index + 1],)
    savemat("a.mat", {"a": {"time": 0.05 * np.arange(600)[:, None], "signals": values}})
    data = read(**tomllib.loads(command("inspect", "a.mat")[1])["system"], order=1)
    assert (data.dt, data.runs.lengths) == (0.05, [600])
    np.testing.assert_array_equal(data.values, spring[:, :1])


def test_variables_and_files_are_matched_by_name(read, command):
    whole = xarray.Dataset({"u": U, "v": 2 * U.transpose("time", "y", "x")})
    whole.to_netcdf("a1.nc")
    whole[["v", "u"]].transpose("y", "time", "x").isel(y=slice(None, None, -1)).to_netcdf("a2.nc")
    drafted = tomllib.loads(command("inspect", "a1.nc", "a2.nc")[1])["system"]
    assert drafted["path"] == "a*.nc"
    for data in (read("a*.nc"), read(**drafted)):
        np.testing.assert_array_equal(data.values, np.tile(np.stack([U, 2 * U], 1), (2, 1, 1, 1)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (U.assign_coords(x=X**2), "points along 'x' are others"),
        (U.assign_attrs(units="cm/s"), "in 'cm/s', not in 'm s-1'"),
    ],
)
def test_files_that_do_not_match_are_refused(read, other, message):
    U.assign_attrs(units="m s-1").to_netcdf("a1.nc")
    U.assign_attrs(units="m/s").to_netcdf("a2.nc")
    other.to_netcdf("a3.nc")
    with pytest.raises(symred.UserError, match=f"a3.nc does not match.*{message}"):
        read("a*.nc")


def test_the_labels_of_a_data_array_hold():
    model = symred.fit(U.transpose("y", "time", "x"), **LINEAR)
    assert (model.dt, model.layout.names) == (0.1, ["y", "x"])
    forecast = model.forecast(U[0], 59)
    assert forecast.dims == ("time", "x", "y")
    xarray.testing.assert_allclose(forecast.drop_vars("start"), U, atol=1e-4)
    with pytest.raises(symred.UserError, match=r"dt = 0\.5 contradicts"):
        symred.fit(U, 0.5)
    with pytest.raises(symred.UserError, match="are named"):
        symred.fit(U, axes=["x", "time", "y"])
    with pytest.raises(symred.UserError, match="`periodic` gives 'x' the length 22"):
        symred.fit(U, periodic={"x": 22.0})


def test_a_dataset_and_a_frame_come_back_as_they_went_in(spring):
    fields = xarray.Dataset({"u": U, "v": U**2})
    model = symred.fit(fields, reducer={"name": "pod", "dimension": 4}, dynamics="linear")
    starts = (
        fields[["v", "u"]].isel(time=[0, 5], y=slice(None, None, -1)).transpose("y", "x", "time")
    )
    forecast = model.forecast(starts, 10)
    assert forecast["v"].dims == ("start", "time", "y", "x")
    np.testing.assert_allclose(
        forecast["v"][1].transpose("time", "x", "y")[..., ::-1], U[5:16] ** 2, atol=1e-4
    )

    frame = pd.DataFrame(spring, pd.date_range("2024", periods=600, freq="50ms"), ["x", "v"])
    model = symred.fit(frame)
    assert (model.dt, model.time_unit) == (0.05, "s")
    forecast = model.forecast(frame[["v", "x"]].iloc[0], 99)
    np.testing.assert_allclose(forecast, frame[["v", "x"]][:100], atol=1e-4)
    assert forecast.index[-1] == pytest.approx(4.95)


def test_a_start_in_a_file_is_matched_by_name(spring, command):
    symred.fit(spring, 0.05, fields=["x", "v"]).save("spring")
    Path("start.csv").write_text("t,V,x\n0,0,1\n")
    assert (
        command("forecast", "spring", "--initial", "start.csv", "--steps", 9, "--out", "a.npy")[0]
        == 0
    )
    np.testing.assert_allclose(np.load("a.npy")[0], spring[:10], atol=1e-4)

    symred.fit(U, **LINEAR).save("field")
    U[0].transpose().to_netcdf("start.nc")
    assert (
        command("forecast", "field", "--initial", "start.nc", "--steps", 9, "--out", "b.nc")[0] == 0
    )
    xarray.testing.assert_allclose(xarray.load_dataarray("b.nc"), U[:10], atol=1e-4)


LAND = (X[:, None] > 0.5) & (Y > 1)


def with_attributes(name, values, **attributes):
    with h5py.File(name, "w") as file:
        file["u"] = values
        file["u"].attrs.update(attributes)


@pytest.mark.parametrize(
    "save",
    [
        lambda: with_attributes("a.nc", np.where(LAND, np.float32(9.96921e36), U)),
        lambda: with_attributes("a.nc", np.where(LAND, -999, U), valid_range=[-2.0, 2.0]),
        lambda: with_attributes("a.nc", np.where(LAND, -999, U), missing_value=-999.0),
        lambda: with_attributes(
            "a.h5",
            np.where(LAND, -32767, (3e4 * U + 100).round()).astype("i2"),
            scale_factor=1 / 3e4,
            add_offset=-100 / 3e4,
        ),
        lambda: U.where(~LAND).to_netcdf(
            "a.nc", engine="scipy", encoding={"u": {"_FillValue": -9.0}}
        ),
    ],
)
def test_marked_values_are_missing_and_packed_ones_unpacked(read, save):
    save()
    data = read("a.*", axes=["time", "x", "y"], dt=0.1)
    np.testing.assert_allclose(data.values, U.where(~LAND), atol=2e-5)
    assert "9 of a snapshot's 36 values are always missing" in data.notes


def test_points_that_are_always_missing_are_left_out_and_come_back_missing(tmp_path):
    masked = np.ma.array(np.where(LAND, 1e20, U), mask=np.broadcast_to(LAND, U.shape))
    symred.fit(masked, 0.1, ["time", "x", "y"], out=tmp_path / "run", **LINEAR)
    model = symred.load(tmp_path / "run")
    assert not model.verdict.warnings
    np.testing.assert_allclose(model.forecast(masked[0], 59), U.where(~LAND), atol=1e-4)
    with pytest.raises(symred.UserError, match="missing points are not symmetric under g0"):
        symred.fit(masked, 0.1, ["time", "x", "y"], symmetry={"generators": [{"reflect": ["x"]}]})


@pytest.mark.parametrize("row", [0, 17])
def test_a_value_that_is_missing_once_is_refused_by_its_place(row):
    holed = np.ma.array(U.values, mask=False)
    holed[row, 2, 3] = np.ma.masked
    with pytest.raises(symred.UserError, match=rf"missing value or NaN at index \({row}, 2, 3\)"):
        symred.fit(holed, 0.1, ["time", "x", "y"], **LINEAR)


def test_units_of_time_count(read):
    def save(name, step, unit):
        U.assign_coords(
            time=("time", step * np.arange(60), {"units": f"{unit} since 2000-01-01"})
        ).to_netcdf(name)

    save("a1.nc", 24, "hours")
    save("a2.nc", 1, "days")
    assert (read("a*.nc").dt, read("a*.nc").layout.time_unit) == (24, "h")
    assert read("a1.nc", time_unit="days").dt == 1
    assert symred.fit(xarray.load_dataarray("a1.nc"), **LINEAR).dt == 24
    save("a3.nc", 1, "hours")
    with pytest.raises(symred.UserError, match=r"1 h in \S*a3\.nc, but 24 h"):
        read("a*.nc")


def test_dedalus_scales_give_the_step_and_the_period(read, command):
    x = np.arange(32) * 10 / 32
    with h5py.File("a.h5", "w") as file:
        wave = file.create_dataset("tasks/u", data=np.sin(np.pi / 5 * x - T[:, None]))
        scales = {"iteration": 10 * np.arange(60), "wall_time": T**2, "sim_time": T, "x_hash_1f": x}
        for name, values in scales.items():
            file.create_dataset(f"scales/{name}", data=values).make_scale(name)
            wave.dims[len(values) == 32].attach_scale(file[f"scales/{name}"])
        wave.dims[0].label, wave.dims[1].label = "t", "x"
    data = read(**tomllib.loads(command("inspect", "a.h5")[1])["system"])
    assert (data.dt, data.layout.axis("x").period, read("a.h5").dt) == (0.1, 10, 0.1)


def shape_in(path):
    return read_file(Path(path))["u"].parts[0].shape


def test_a_matlab_file_is_read_inside_a_pool():
    savemat("a.mat", {"u": U.values})
    assert shape_in("a.mat") == U.shape
    code = "import multiprocessing as m, pathlib, symred.io.files as f\n"
    code += "print(list(m.Pool(1).apply(f.read_file, [pathlib.Path('a.mat')])))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['u']"


def test_a_locked_file_and_a_group_are_read(read):
    U.to_netcdf("a.nc", group="flow/mean", engine="h5netcdf")
    code = "import h5py; f = h5py.File('a.nc', 'a'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        data = read("a.nc")
        writer.communicate(b"\n")
    assert (data.dt, data.layout.names) == (0.1, ["x", "y"])
    np.testing.assert_array_equal(data.values, U)


def test_a_copied_project_reads_its_own_files(spring, tmp_path):
    (project := tmp_path / "project").mkdir()
    pd.DataFrame(spring, 0.05 * np.arange(600), ["x", "v"]).to_csv(project / "a.csv")
    with (project / "a.toml").open("w") as config:
        subprocess.run(
            [sys.executable, "-m", "symred", "inspect", project / "a.csv"], stdout=config
        )
    symred.run(project / "a.toml", project / "runs" / "a")
    copy = shutil.move(project, tmp_path / "copy")
    for config in ("a.toml", "runs/a/config.toml"):
        assert symred.run(Path(copy, config), Path(copy, "runs", "a")).dt == 0.05


def test_a_tensor_that_requires_gradients_is_data(spring):
    tensor = torch.tensor(spring, requires_grad=True)
    np.testing.assert_allclose(
        symred.fit(tensor, 0.05).forecast(tensor[0], 99), spring[:100], atol=1e-4
    )
