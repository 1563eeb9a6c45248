"""Tables as people save them give what a clean one gives, or an error that names the cause."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import symred
from symred.io.files import read_file

VALUES = [[0, 1.5, -2], [0.1, 1234.5, 3e-4]]
TIMES = 0.05 * np.arange(600)


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.CSV"

    def table(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        columns = read_file(path).columns
        if fault := next(filter(None, (c.fault or c.gap for c in columns)), None):
            raise symred.UserError(fault)
        return [column.name for column in columns], np.array([c.values for c in columns]).T

    return table


@pytest.fixture
def frame(spring):
    return pd.DataFrame({"t": TIMES, "x": spring[:, 0], "v": spring[:, 1]})


@pytest.fixture
def saved(tmp_path, read):
    """Reads text back as a file."""

    def table(text, encoding="utf-8", **settings):
        (tmp_path / "a.csv").write_text(text, encoding=encoding)
        return read(tmp_path / "a.csv", **settings)

    return table


@pytest.mark.parametrize(
    "text",
    [
        "t,x,y\n0,1.5,-2\n0.1,1234.5,3e-4\n",
        "\ufefft;x;y\r\n0;1,5;-2\r\n\r\n;;\r\n0,1;1234,5;3E-4",
        "t;x;y\n0;1,5;-2\n0,1;1.234,5;0,0003",
        "Run of 2024,,\n\nt,x,y,\n[s],[m],[m],\n0,1.5,−2,\n0.1,1234.5,0.0003,\n",
        "# made by hand\n# t x y\n  0   1.5  -2\n% a pause\n0.1 1234.5 3.0D-4\n",
        "t\tx\ty\r0\t1,5\t-2\r0,1\t1234,5\t0,0003\r",
        '"t","x","y"\n"0","1,5","-2"\n"0,1","1234,5","0,0003"\n',
        "2024\n;t;x;y\n;0;1.5;-2\n;0.1;1234.5;3e-4\n",
        "Operator,Kim,Lab\nt,x,y\n0,1.5,-2\n0.1,1234.5,3e-4\nEnd of the record\n",
        'sep=,\nt,x,y\n0,1.5,-2\nt,x,y\n0.1,"1,234.5",3e-4',
        "t,x,y\n0,1.5,-2\n0.1,1234.5,3e-4\n".encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(parsed, text):
    names, values = parsed(text)
    assert names == ["t", "x", "y"]
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t,x,y\n0,1,2\n1,,3\n2,3,4\n3,4,5", r"line 3, column 1 \('x'\): the cell is empty"),
        ("t,x,y\n0,1,abc\n1,2,3\n2,3,4", "line 2, column 2.*'abc'"),
        ("0 1 2.5\n1 2 3\n2 3", "line 3, column 2: the cell is empty"),
        ("t,x\n0,1\n1,2,3\n2,3", "line 3: 3 values, where other rows have 2"),
        ("t;x\n0;1,5\n1;2.5\n2;2,5", "line 2, column 1.*'1,5'"),
        ("t,x,y\nn/a,1,2\n1,2,3\n2,3,4", "line 2, column 0.*'n/a'"),
        ("t,x\n0,1\n#DIV/0!,2\n2,3", "line 3, column 0.*'#DIV/0!'"),
        ("only words", "no row of numbers"),
        ('year,n\n1,970\n2,"1,049"', "the comma in '1,049'"),
        ("t,U\n0,(1 2 3)\n1,(2 3 4)", r"column 1 \('U'\): '\(1 2 3\)'"),
        ("t,U\n0,1 V\n1,2 mV", "'2 mV' is not a plain number"),
        ("d,x\n01/01/2024,1\n02/01/2024,2\n03/01/2024,3", "either the day or the month"),
    ],
)
def test_a_damaged_or_ambiguous_table_is_named_by_line(parsed, content, message):
    with pytest.raises(symred.UserError, match=message):
        parsed(content)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["970", '"1,049"'], [970, 1049]),
        (['"4,395.6"', '"4,401.2"'], [4395.6, 4401.2]),
        (["12.3 V", "-1 V"], [12.3, -1]),
        (["12%", "13.5%"], [12, 13.5]),
        (["0.1+0.9i", "(1-2j)"], [0.1 + 0.9j, 1 - 2j]),
    ],
)
def test_a_number_of_any_spelling_is_read(parsed, cells, values):
    assert parsed(f"t,u\n0.5,{cells[0]}\n1.5,{cells[1]}")[1][:, 1].tolist() == values


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=2, max_size=5),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]),
)
def test_any_numbers_survive_any_dialect(parsed, rows, dialect):
    separator, decimal = dialect
    rows = [*rows, [0.5, 0.25, 0.5]]
    lines = (separator.join(repr(value).replace(".", decimal) for value in row) for row in rows)
    np.testing.assert_array_equal(parsed("\n".join(lines))[1], rows)


@given(st.text('01.,; \t\n"e-#x:/', max_size=30))
def test_any_text_gives_a_table_or_a_clear_error(parsed, text):
    try:
        assert parsed(text)[1].ndim == 2
    except symred.UserError as error:
        assert "damaged" not in str(error)


def dated(frame, form, step, name="Date"):
    stamps = pd.Timestamp("2024-05-01 23:59:50") + pd.to_timedelta(frame.index * step, "s")
    return frame.drop(columns="t").assign(**{name: stamps.strftime(form)})[[name, "x", "v"]]


WAYS = {
    "newest first": (lambda f: dated(f, "%Y-%m-%d", 86400)[::-1].to_csv(index=False), 86400),
    "day first": (lambda f: dated(f, "%d/%m/%Y", 86400).to_csv(index=False), 86400),
    "month first": (lambda f: dated(f, "%m/%d/%Y %H:%M", 3600).to_csv(index=False), 3600),
    "ISO": (lambda f: dated(f, "%Y-%m-%dT%H:%M:%S.%f", 0.05, "time").to_csv(index=False), 0.05),
    "past midnight": (lambda f: dated(f, "%H:%M:%S.%f", 0.05).to_csv(index=False), 0.05),
    "date and time": (
        lambda f: (
            dated(f, "%H:%M:%S", 600, "Time")
            .join(dated(f, "%d.%m.%Y", 600)["Date"])
            .to_csv(index=False)
        ),
        600,
    ),
    "units": (lambda f: f.to_csv(index=False).replace("\n", "\ns,m,m/s\n", 1), 0.05),
    "sliced frame": (lambda f: f.set_axis(f.index + 41).to_csv(), 0.05),
    "R's write.csv": (lambda f: f.set_axis(f.index + 1).to_csv(quoting=2), 0.05),
    "R's write.table": (lambda f: f.set_axis(f.index + 1).to_csv(sep=" ", index_label=False), 0.05),
    "counter": (lambda f: f.rename(columns={"t": "seconds"}).to_csv(index_label="sample"), 0.05),
    "shuffled": (lambda f: f.sample(frac=1, random_state=0).to_csv(index=False), 0.05),
    "time last": (lambda f: f[["x", "v", "t"]].to_csv(index=False), 0.05),
    "remarks": (lambda f: f.assign(status="ok", spare=None).to_csv(index=False), 0.05),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_spring_is_found_however_it_is_saved(frame, spring, saved, command, tmp_path, way):
    write, dt = WAYS[way]
    plain = saved(write(frame))
    drafted = tomllib.loads(command("inspect", tmp_path / "a.csv")[1])["system"]
    for data in (plain, saved(write(frame), **{k: v for k, v in drafted.items() if k != "path"})):
        assert data.layout.axes[0].labels == ("x", "v")
        assert data.dt == pytest.approx(dt)
        np.testing.assert_array_equal(data.values, spring)


def test_a_row_of_units_gives_units(frame, saved):
    layout = saved(WAYS["units"][0](frame)).layout
    assert (layout.units, layout.time_unit) == (("m", "m/s"), "s")


def test_months_are_even_steps(frame, saved):
    data = saved(frame.assign(t=pd.date_range("1950", periods=600, freq="MS")).to_csv(index=False))
    assert (data.dt, data.layout.time_unit) == (1, "month")


@pytest.mark.parametrize("index", [False, True])
def test_pandas_numbers_for_names_are_a_header(frame, spring, saved, index):
    np.testing.assert_array_equal(
        saved(pd.DataFrame(frame.values).to_csv(index=index)).values, spring
    )
    np.testing.assert_array_equal(
        saved(pd.DataFrame(spring).to_csv(index=index), dt=1).values, spring
    )


def test_a_first_row_of_zero_and_one_that_is_data_stays(frame, saved):
    assert (
        len(
            saved(
                frame[["t", "x"]].to_csv(index=False, header=False, float_format="%g"), order=1
            ).values
        )
        == 600
    )


def test_a_temperature_is_not_the_time(frame, saved):
    data = saved(frame.set_axis(["time", "T", "p"], axis=1)[["T", "p", "time"]].to_csv(index=False))
    assert (data.layout.axes[0].labels, data.dt) == (("T", "p"), 0.05)


@pytest.mark.parametrize("name", ["subject", "who"])
@pytest.mark.parametrize("labels", [range(10), list("abcdefghij")])
@pytest.mark.parametrize("by_time", [False, True])
def test_an_id_column_makes_trajectories(frame, spring, saved, name, labels, by_time):
    rows = frame.assign(t=np.tile(TIMES[:60], 10), **{name: np.repeat(labels, 60)})
    data = saved((rows.sort_values("t", kind="stable") if by_time else rows).to_csv(index=False))
    assert data.runs.lengths == [60] * 10
    np.testing.assert_array_equal(data.values, spring)
    assert f"'{name}' is the name of each row's trajectory" in data.notes


def test_subjects_whose_times_go_on_are_not_joined(frame, saved):
    assert (
        saved(frame.assign(subject=frame.index // 60).to_csv(index=False)).runs.lengths == [60] * 10
    )


def test_a_windows_header_and_a_workbook(frame, spring, saved, read, tmp_path):
    frame = frame.rename(columns={"x": "T [°C]"})
    assert saved(frame.to_csv(index=False), "cp1252").layout.axes[0].labels == ("T [°C]", "v")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    data = read(tmp_path / "a.xlsx")
    assert (data.layout.units, data.dt) == (("°C", ""), 0.05)
    np.testing.assert_allclose(data.values, spring, 1e-14)


def test_every_column_that_is_left_out_is_announced_and_shown(frame, saved, command, tmp_path):
    notes = saved(frame.assign(status="ok").to_csv(index_label="sample")).notes
    shown = command("inspect", tmp_path / "a.csv")[1]
    for text in ("'sample'", "numbers the rows", "'status'", "holds words"):
        assert text in notes
        assert text in shown
    assert "column 'x': a variable of the state" in shown


def test_a_setting_overrules_each_guess(frame, saved):
    text = frame.assign(run=frame.index // 300).to_csv(index_label="n")
    data = saved(text, time="n", trajectory=False, variable=["t", "run"])
    assert (data.dt, data.runs.lengths, data.layout.axes[0].labels) == (1, [600], ("t", "run"))
    assert saved(text, time=False, dt=2).layout.axes[0].labels == ("t", "x", "v")

    rows = "".join(f'{month:02}/01/2024,"1,0{month:02}"\n' for month in range(1, 13))
    for table, dt, first in (
        ({"dates": "%d/%m/%Y", "decimal": "."}, 86400, 1001),
        ({"dates": "%m/%d/%Y", "decimal": ","}, 1, 1.001),
    ):
        data = saved("день,x\n" + rows, "cp1251", table=table | {"encoding": "cp1251"}, time="день")
        assert (data.dt, data.values[0, 0]) == (dt, first)


def test_a_dt_that_the_times_contradict_is_refused(frame, saved):
    with pytest.raises(symred.UserError, match=r"dt = 0\.1 contradicts.*0\.05"):
        saved(frame.to_csv(index=False), dt=0.1)


def test_twenty_one_yearly_rows_give_a_model_and_its_verdict(solved, tmp_path):
    counts = solved(lambda h, x: [h * (0.5 - 0.025 * x), x * (0.025 * h - 0.9)], [30, 4], 0.5, 21)
    pd.DataFrame(counts.round(1), range(1900, 1921), ["Hare", "Lynx"]).to_csv(
        tmp_path / "a.csv", index_label="Year"
    )
    (tmp_path / "a.toml").write_text('[system]\nname = "files"\npath = "a.csv"')
    model = symred.run(tmp_path / "a.toml", tmp_path / "run")
    assert (model.dt, model.time_unit, model.verdict.held_out) == (1, "year", True)
    error = abs(model.forecast(counts[0], 2) / counts[:3] - 1).max()
    assert error < 0.1 or model.verdict.warnings
