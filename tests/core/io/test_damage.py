"""Generated damage to each kind of input: a result or a clear error, and never a traceback."""

from contextlib import suppress

import h5py
import hdf5storage
import numpy as np
import pandas
import pytest
import scipy.io
import xarray
from hypothesis import given
from hypothesis import strategies as st

import symred
from symred.app.config.resolve import resolve
from symred.app.studies.plan import plan
from symred.io.controls import read_inputs
from symred.io.files import read_file
from symred.io.inspection import survey

ARRAY = np.arange(60.0).reshape(20, 3)
CONFIG = """base = "lorenz"
seed = 1
[system]
name = "equations"
equations = ["x' = s*(y - x)", "y' = -x^2 + sin(y)"]
parameters = { s = 10 }
starts = { x = [-1, 1], y = [-1, 1] }
[data]
dt = 0.02
[reducer]
name = "pod"
"""
STUDY = """base = ["lorenz"]
seeds = [0, 1]
[set]
"data.snapshots" = 500
[vary]
reducer = ["pod", { name = "irmae-wd", width = 8 }]
[only.lorenz]
reducer.dimension = 3
"""


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["run/u"] = ARRAY


WRITERS = {
    "a.npy": lambda path: np.save(path, ARRAY),
    "a.npz": lambda path: np.savez_compressed(path, u=ARRAY),
    "a.h5": hdf5,
    "a.nc": lambda path: xarray.Dataset({"u": (("time", "x"), ARRAY)}).to_netcdf(path),
    "v5.mat": lambda path: scipy.io.savemat(path, {"u": ARRAY}, do_compression=True),
    "v7.mat": lambda path: hdf5storage.savemat(str(path), {"u": ARRAY}),
    "a.xlsx": lambda path: pandas.DataFrame(ARRAY, columns=list("txy")).to_excel(path),
    "a.csv": lambda path: np.savetxt(path, ARRAY, "%g", ",", header="t,x,y", comments=""),
}

PLACES = st.floats(0, 1)


def spliced(content, place, length, other):
    start = int(place * len(content))
    return content[:start] + other + content[start + length :]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damage")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", WRITERS)
@given(place=PLACES, length=st.sampled_from([1, 8, 10**6]), other=st.binary(max_size=8))
def test_a_damaged_file(folder, tmp_path_factory, name, place, length, other):
    path = tmp_path_factory.mktemp("file") / name
    path.write_bytes(spliced((folder / name).read_bytes(), place, length, other))
    with suppress(symred.UserError):
        assert "[system]" in survey([str(path)])
        if name in ("a.npz", "v5.mat"):  # These carry checksums, so what is read must be right.
            (variable,) = read_file(path).values()
            np.testing.assert_array_equal(variable.parts[0][...], ARRAY)


def test_a_matlab_file_that_crashes_scipy(tmp_path, folder):
    scipy.io.savemat(path := tmp_path / "a.mat", {"u": ARRAY})
    content = bytearray(path.read_bytes())
    content[-ARRAY.nbytes - 8] = 14  # The numbers' type, now that of a nested matrix.
    path.write_bytes(content)
    with pytest.raises(symred.UserError, match="damaged"):
        read_file(path)
    np.testing.assert_array_equal(read_file(folder / "v5.mat")["u"].parts[0][...], ARRAY)


@pytest.mark.parametrize("text", [CONFIG, STUDY], ids=["config", "study"])
@given(place=PLACES, length=st.integers(0, 9), other=st.text("\"'=[]{},.-*^(09ex \n", max_size=4))
def test_a_damaged_text(folder, text, place, length, other):
    (path := folder / "damaged.toml").write_text(spliced(text, place, length, other))
    with suppress(symred.UserError):
        assert resolve(path).system.layout.size if text is CONFIG else plan(path, folder / "out")


@pytest.mark.parametrize(("form", "lost"), [("%.6e", 1), ("%.6e", 4), ("%.4f", 2), ("%.17g", 9)])
def test_a_table_that_ends_within_a_number(tmp_path, form, lost):
    values = np.sin(1 + np.arange(180).reshape(60, 3)) / 1e2
    np.savetxt(path := tmp_path / "a.csv", values, form, ",")
    whole = path.read_text().rstrip()
    path.write_text(whole)
    read = symred.system("files", path=str(path), dt=1).given[0].read(0, 60, False)
    np.testing.assert_allclose(read, values, atol=1e-4)
    path.write_text(whole[:-lost])
    with pytest.raises(symred.UserError, match=r"a\.csv, line 60, column 2: the file seems cut"):
        symred.system("files", path=str(path), dt=1)


def test_a_short_typed_table_may_end_in_a_short_number(tmp_path):
    counts = [*range(980, 100, -60), 95]
    (path := tmp_path / "a.csv").write_text("\n".join(["count", *map(str, counts)]))
    read = symred.system("files", path=str(path), dt=1).given[0].read(0, len(counts), False)
    assert read.ravel().tolist() == counts


def test_an_array_that_was_not_written_to_its_end(tmp_path):
    def opened(values):
        np.save(tmp_path / "a.npy", values)
        return symred.system("files", path=str(tmp_path / "a.npy"), axes=["time", "field"], dt=1)

    time = np.arange(200)[:, None]
    waves = np.cos(0.1 * time + [0, 1, 2])
    waves.flat[400:] = 0
    with pytest.raises(symred.UserError, match=r"a\.npy: the snapshots jump to zero at index 134"):
        opened(waves)
    decay = np.exp(-0.05 * time * [1, 2])
    for dying in (decay.round(2), (30 * decay).round(), np.where(decay > 1e-3, decay, 0)):
        assert not dying[-5:].any()
        assert opened(dying).given[0].length == 200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5\n3\n4\n", [5, 3, 4]),
        ("t\n0\n0.1\n0.2\n", "'Force"),
        ("t;v;Force [N]\n0,2;9;4\n0,1;8;3\n0;7;5\n", [5, 3, 4]),
        ("time [ms],u\n0,5\n100,3\n200,4\n", [5, 3, 4]),
        (
            "run,t,u\n" + "".join(f"{i // 3},{i % 3 / 10},{i}\n" for i in range(6)),
            [[0, 1, 2], [3, 4, 5]],
        ),
        ("t,u\n0,5\n0.05,3\n0.1,4\n", "are 0.05 apart"),
        ("t,u\n0,5\n0.15,3\n0.2,4\n", "not in even steps"),
        ("t,u\n0,5\n0.1,3x2\n0.2,4\n0.3,2\n", "line 3"),
        ("t,u\n0,5\n0.1,\n0.2,4\n0.3,2\n", "the input u has a missing"),
    ],
)
def test_the_inputs_of_a_forecast(tmp_path, text, expected):
    (path := tmp_path / "a.csv").write_text(text)
    if isinstance(expected, list):
        assert read_inputs(path, {"u": "Force [N]"}, 0.1, "s")["u"].tolist() == expected
    else:
        with pytest.raises(symred.UserError, match=rf"a\.csv.*{expected}"):
            read_inputs(path, {"u": "Force [N]"}, 0.1, "s")
