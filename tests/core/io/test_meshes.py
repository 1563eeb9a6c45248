"""Meshes as meshio writes them, which shares no code with the reader; and exports read by it."""

import copy
import json
import sys
import tomllib
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
import torch

import symred
from symred.io.export import Export
from symred.io.files import read_file
from symred.io.inspection import survey
from symred.io.states import read_states

STEPS = 14
SQUARE = np.array([[0, 0, 2], [1, 0, 2], [3, 0, 2], [0, 1, 2], [1, 1, 2], [3, 1, 2]], float)
CELLS = [("quad", np.array([[0, 1, 4, 3]])), ("triangle", np.array([[1, 2, 5], [1, 5, 4]]))]


def values(step, points=SQUARE):
    x, y, _ = points.T
    return {"U": np.c_[x + step, y * step, 0 * x], "p": x * y - step, "id": np.arange(len(x))}


def write_files(folder, suffix=".vtu", points=lambda step: SQUARE):
    for step in range(STEPS):
        meshio.Mesh(points(step), CELLS, values(step)).write(folder / f"s{step}{suffix}")
    return folder / f"s*{suffix}"


def write_pvd(folder, **options):
    write_files(folder, **options)
    entries = (f'<DataSet timestep="{1 + i / 2}" file="s{i}.vtu"/>' for i in range(STEPS)[::-1])
    (folder / "s.pvd").write_text(f"<VTKFile><Collection>{''.join(entries)}</Collection></VTKFile>")
    return folder / "s.pvd"


def write_series(folder):
    write_files(folder)
    files = [{"name": f"s{i}.vtu", "time": i / 2} for i in range(STEPS)]
    (folder / "s.vtu.series").write_text(json.dumps({"files": files}))
    return folder / "s.vtu.series"


def write_xdmf(folder):
    with meshio.xdmf.TimeSeriesWriter(folder / "s.xdmf") as writer:
        writer.write_points_cells(SQUARE[:, :2], CELLS)
        for step in range(STEPS):
            writer.write_data(step / 2, values(step))
    return folder / "s.xdmf"


@pytest.fixture(autouse=True)
def _in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # meshio puts the numbers of an XDMF series there.


def opened(path, **settings):
    system = symred.system("files", path=str(path), **settings)
    return system, np.concatenate(list(system.given[0].blocks()))


@pytest.mark.parametrize(
    ("write", "dt"),
    [
        (write_files, 0.5),
        (lambda folder: write_files(folder, ".vtk"), 0.5),
        (write_pvd, None),
        (write_series, None),
        (write_xdmf, None),
    ],
)
def test_each_format_gives_the_same_fields_points_and_weights(tmp_path, write, dt):
    system, states = opened(path := write(tmp_path), dt=dt)
    points = system.layout.points
    assert system.layout.axis("field").labels == ("U_x", "U_y", "p")
    assert (system.step, points.names) == (0.5, ("x", "y"))
    assert np.array_equal(points.positions, SQUARE[:, :2])
    assert np.allclose(points.weights, np.array([3, 11, 4, 3, 7, 8]) / 12)
    expected = [[*values(step)["U"].T[:2], values(step)["p"]] for step in range(STEPS)]
    assert np.array_equal(states, expected)
    section = tomllib.loads(survey([str(path)], {"dt": dt} if dt else {}))["system"]
    assert symred.system(section.pop("name"), **section).layout == system.layout


def test_a_vector_is_named_whole_or_by_component(tmp_path):
    path = write_pvd(tmp_path)
    for variable, labels in (("U", ("U_x", "U_y")), (["U_z", "id"], ("U_z", "id"))):
        assert opened(path, variable=variable)[0].layout.axis("field").labels == labels


def test_cells_of_a_slab_one_cell_thick_are_points_of_a_plane(tmp_path):
    points = np.concatenate([SQUARE, SQUARE + np.array([0, 0, 0.5])])
    bricks = [[0, 1, 4, 3, 6, 7, 10, 9], [1, 2, 5, 4, 7, 8, 11, 10]]
    points, bricks = np.r_[points, points + np.array([0, 1, 0])], np.r_[bricks, np.add(bricks, 12)]
    meshio.Mesh(points, [("hexahedron", bricks)], cell_data={"p": [np.arange(4.0)]}).write("a.vtu")
    mesh = read_file(tmp_path / "a.vtu")["p"].mesh
    assert mesh.positions.tolist() == [[0.5, 0.5], [2, 0.5], [0.5, 1.5], [2, 1.5]]
    assert mesh.weights.tolist() == pytest.approx([0.5, 1, 0.5, 1])
    assert mesh.contains(np.array([[2.9, 1.9], [4, 1]])).tolist() == [True, False]


def test_a_start_may_hold_its_points_in_another_order(tmp_path):
    system, states = opened(write_pvd(tmp_path))
    order = np.array([2, 0, 1, 5, 3, 4])
    cells = [(kind, order.argsort()[members]) for kind, members in CELLS]
    meshio.Mesh(SQUARE[order], cells, values(3, SQUARE[order])).write("start.vtu")
    assert np.array_equal(read_states(tmp_path / "start.vtu", system.layout), states[3])


@pytest.mark.parametrize("write", [write_files, write_pvd])
def test_a_moving_mesh_is_refused(tmp_path, write):
    path = write(tmp_path, points=lambda step: SQUARE + 0.1 * (step == 5))
    with pytest.raises(symred.UserError, match=r"(s5.vtu|t = 3.5) does not .*one fixed set"):
        opened(path, dt=0.5)


@pytest.mark.parametrize(
    ("write", "damaged"),
    [
        (write_files, "s7.vtu"),
        (lambda folder: write_files(folder, ".vtk"), "s7.vtk"),
        (write_pvd, "s7.vtu"),
        (write_pvd, "s.pvd"),
        (write_xdmf, "s.h5"),
        (write_xdmf, "s.xdmf"),
    ],
)
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_a_file_that_is_cut_short_is_named(tmp_path, write, damaged, share):
    path, file = write(tmp_path), tmp_path / damaged
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(symred.UserError, match=damaged):
        opened(path, dt=0.5)


@pytest.mark.parametrize(("write", "lost"), [(write_pvd, "s7.vtu"), (write_xdmf, "s.h5")])
def test_a_missing_file_is_named(tmp_path, write, lost):
    path = write(tmp_path)
    (tmp_path / lost).unlink()
    with pytest.raises(symred.UserError, match=f"{lost}, which is not there"):
        opened(path)


def test_a_cell_that_names_no_point_is_refused(tmp_path):
    meshio.Mesh(SQUARE, [("triangle", np.array([[0, 1, 900_000]]))], values(0)).write("a.vtu")
    with pytest.raises(symred.UserError, match=r"a\.vtu"):
        read_file(tmp_path / "a.vtu")


def test_a_text_that_ends_within_an_array_is_refused(tmp_path):
    meshio.Mesh(SQUARE, CELLS, {"p": SQUARE[:, 0] / 7}).write(
        path := tmp_path / "a.vtk", binary=False
    )
    path.write_bytes(whole := path.read_bytes().rstrip())
    assert np.array_equal(read_file(path)["p"].parts[0], SQUARE[:, 0] / 7)
    path.write_bytes(whole[:-25])
    with pytest.raises(symred.UserError, match=r"a\.vtk: it is truncated"):
        read_file(path)


def test_a_file_that_crashes_vtk_is_named(tmp_path):
    path = write_xdmf(tmp_path)
    path.write_text(path.read_text().replace("2003/XInclude", "2003/XIncludd"))
    with pytest.raises(symred.UserError, match=r"s\.xdmf"):
        opened(path)


def test_the_extra_is_named_if_it_is_missing(tmp_path, monkeypatch):
    path = write_pvd(tmp_path)
    for name in [name for name in sys.modules if name.startswith("symred.io.meshes")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "vtkmodules", None)
    with pytest.raises(symred.UserError, match=r"symred\[mesh\]"):
        read_file(path)


def test_an_export_holds_the_cells_the_vectors_and_the_times(tmp_path):
    system, states = opened(write_pvd(tmp_path))
    export = Export(system.layout, (), STEPS, 0.5, states.dtype)
    for _ in range(2):
        export.write(tmp_path / "out.pvd", [(0, 0, states[None])])
    entry = list(ElementTree.parse("out.pvd").iter("DataSet"))[3]
    mesh = meshio.read(entry.get("file"))
    assert entry.get("timestep") == "1.5"
    assert np.array_equal(mesh.points, SQUARE)
    assert [(c.type, c.data.tolist()) for c in mesh.cells] == [(k, m.tolist()) for k, m in CELLS]
    assert np.array_equal(mesh.point_data["U"], values(3)["U"])
    section = tomllib.loads(survey(["out_steps/*.vtu"]))["system"]
    again, found = opened(section["path"], dt=section.get("dt"))
    assert again.step == 0.5
    assert np.array_equal(found, states)


def test_an_export_replaces_nothing_but_an_earlier_one(tmp_path):
    system, states = opened(write_pvd(tmp_path))
    (tmp_path / "out_steps").mkdir()
    (tmp_path / "out_steps" / "notes.txt").touch()
    with pytest.raises(symred.UserError, match="holds something else"):
        Export(system.layout, (), STEPS, 0.5, states.dtype).write(tmp_path / "out.pvd", [])


@pytest.mark.parametrize("name", ["out.pvd", "out.nc"])
def test_scattered_points_are_exported_with_their_positions(tmp_path, name):
    x, y = np.random.default_rng(0).random((2, 30))
    np.savez("a.npz", **{"<u> & v": np.arange(STEPS)[:, None] * x}, xy=np.c_[x, y])
    system, states = opened(
        "a.npz", variable="<u> & v", points="xy", axes=["time", "point"], dt=0.5
    )
    Export(system.layout, (), STEPS, 0.5, states.dtype).write(
        tmp_path / name, [(0, 0, states[None])]
    )
    again, found = opened(name)
    assert torch.equal(again.layout.points.positions, system.layout.points.positions)
    assert np.array_equal(found, states)


def test_fields_of_an_xdmf_series_may_each_have_a_grid_of_their_own(tmp_path):
    """As FEniCS writes them. The second field is the first, a step later."""
    tree = ElementTree.parse(path := write_xdmf(tmp_path))
    steps = tree.find("Domain/Grid")
    tree.find("Domain").append(other := copy.deepcopy(steps))
    other.set("Name", "other")
    for attribute, later in zip(
        other.iter("Attribute"), list(steps.iter("Attribute"))[3:], strict=False
    ):
        attribute[0].text = later[0].text
    for attribute in other.iter("Attribute"):
        attribute.set("Name", "next " + attribute.get("Name"))
    tree.write(path)
    states = opened(path, variable=["p", "next p"])[1]
    assert np.array_equal(states[:, 0], [values(step)["p"] for step in range(STEPS)])
    assert np.array_equal(states[1:, 0], states[:-1, 1])


def test_a_field_that_a_later_snapshot_lacks_is_named(tmp_path):
    tree = ElementTree.parse(path := write_xdmf(tmp_path))
    (step := tree.findall("Domain/Grid/Grid")[5]).remove(step.find("Attribute[@Name='p']"))
    tree.write(path)
    with pytest.raises(symred.UserError, match=r"t = 2.5 lacks 'p'"):
        opened(path)


def test_a_cloud_of_vertices_is_weighted_by_its_spacing(tmp_path):
    vertices = [("vertex", np.arange(6)[:, None])]
    meshio.Mesh(SQUARE, vertices, values(0), {"number": [np.arange(6)]}).write("a.vtu")
    assert read_file(tmp_path / "a.vtu")["p"].mesh.weights.sum() == pytest.approx(3)


def test_an_xdmf_series_is_read_from_any_folder(tmp_path):
    write_xdmf(tmp_path)
    (folder := tmp_path / "my résults").mkdir()
    for name in ("s.xdmf", "s.h5"):
        (tmp_path / name).rename(folder / name)
    assert opened("my résults/s.xdmf")[1][5, 2].tolist() == values(5)["p"].tolist()
