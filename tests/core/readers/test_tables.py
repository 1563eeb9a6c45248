import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from symred import UserError
from symred.readers import TABLE, read_file

VALUES = [[0, 1.5, -2], [0.1, 1234.5, 3e-4]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.CSV"

    def table(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path)[TABLE]

    return table


@pytest.mark.parametrize(
    "text",
    [
        "t,x,y\n0,1.5,-2\n0.1,1234.5,3e-4\n",
        "\ufefft;x;y\r\n0;1,5;-2\r\n\r\n;;\r\n0,1;1234,5;3E-4",
        "Run of 2024,,\n\nt,x,y,\n[s],[m],[m],\n0,1.5,−2,\n0.1,1234.5,0.0003,\n",
        "# made by hand\n# t x y\n  0   1.5  -2\n% a pause\n0.1 1234.5 3.0D-4\n",
        "t\tx\ty\r0\t1,5\t-2\r0,1\t1234,5\t0,0003\r",
        '"t","x","y"\n"0","1,5","-2"\n"0,1","1234,5","0,0003"\n',
        ",t,x,y\n0,0,1.5,-2\n1,0.1,1234.5,3e-4\n",
        "2024\n;t;x;y\n;0;1.5;-2\n;0.1;1234.5;3e-4\n",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, text):
    table = read(text)
    assert table.columns == ("t", "x", "y")
    np.testing.assert_array_equal(table.parts[0], VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("t,x,y\n0,1,2\n1,,3\n2,3,4\n3,4,5", "line 3, column 1: the cell is empty"),
        ("t,x,y\n0,1,abc\n1,2,3\n2,3,4", "line 2, column 2: 'abc'"),
        ("0 1 2\n1 2 3\n2 3", "line 3: 2 values, where other rows have 3"),
        ("t;x\n0;1,5\n1;1.234,5\n2;2,5", "line 3, column 1: '1.234,5'"),
        ("t,x,y\nn/a,1,2\n1,2,3\n2,3,4", "line 2, column 0: 'n/a'"),
        ("t,x\n0,1\n#DIV/0!,2\n2,3", "line 3, column 0: '#DIV/0!'"),
        ("only words", "no row of numbers"),
        ("t,x\n0,1\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_damaged_table_is_named_by_line(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=2, max_size=5),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]),
)
def test_any_numbers_survive_any_dialect(read, rows, dialect):
    separator, decimal = dialect
    text = "\n".join(
        separator.join(repr(value).replace(".", decimal) for value in row) for row in rows
    )
    np.testing.assert_array_equal(read(text).parts[0], rows)


def test_a_column_of_words_keeps_its_place(read):
    table = read("t;note;x\n0,5;fine;1,5\n1;so so;2")
    assert table.columns == ("t", "note", "x")
    np.testing.assert_array_equal(table.parts[0], [[0.5, np.nan, 1.5], [1, np.nan, 2]])


@given(st.text('01.,; \t\n"e-#x', max_size=30))
def test_any_text_gives_a_table_or_a_clear_error(read, text):
    with contextlib.suppress(UserError):
        assert read(text).parts[0].ndim == 2
