import numpy as np
import pytest

from dpi_cli.errors import UserError
from dpi_cli.tables import read_table, reading


@pytest.fixture
def table(tmp_path):
    def read(content):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "log.csv", ["time", "heat"])

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,heat\n0,-1234.5\n1.5,2\n",
        "\ufeffTIME , Heat\r\n0, -1234.5\r\n\r\n1.5, 2\r\n,\r\n",
        "time,heat\r0,-1234.5\r1.5,2",
        "Time\nRig 3, heat\n\ntime;heat\n0;-1.234,5\n1,5;2\n",
        "sep=;\ntime;heat;\n0;\N{MINUS SIGN}1 234,5;\n1,5;2;\n",
        'time\theat\n0\t"-1,234.5"\n1.5\t2e0\n',
        'time, heat\n0, "-1234,5"\n"1,5", 2\n',
        "Time [ms],Heat (W),note,note\n0,-1234.5,a\n1500,2,b,c\n",
        "time,heat,rate\nmin,W,1/s\n0,-1234.5,3\n0.025,2,4\n",
        "time,heat\n-,-\n0,-1234.5\n1.5,2\n",
        "# time,heat\n0,-1234.5\n# paused, then, resumed\ntime,heat\n1.5,2\nTotal,-1232.5\n",
        ',time,heat,note\n0,0,-1234.5,"two\nlines"\n1,1.5,2,\n',
        "time,heat\n2024-02-29T23:59:59.5Z,-1234.5\n2024-03-01T01:00:01+01:00,2\n",
        "time;heat\n31.01.2024 08:00:00;-1234,5\n31.01.2024 08:00:01,5;2\n",
        "time,heat\n01/02/2024 8:00:00 PM,-1234.5\n01/02/2024 8:00:01.5 PM,2\n",
        "time,heat\n23:59:59,-1234.5\n00:00:00.5,2\n",
    ],
)
def test_a_file_is_read_however_it_was_saved(table, text):
    read = table(text)
    assert (read.seconds("time").tolist(), read.numbers("heat").tolist()) == ([0, 1.5], [-1234.5, 2])


def test_empty_cells_are_nan_and_rows_keep_their_numbers(table):
    read = table("A title\ntime,heat\ns,W\n#N/A,1\n\n1,\n2,n/a\n3\n")
    np.testing.assert_array_equal(read.numbers("heat"), [1, np.nan, np.nan, np.nan])
    assert (read.rows.tolist(), read.unit("HEAT"), read.titles) == ([4, 6, 7, 8], "W", ("A title",))
    with pytest.raises(UserError, match="row 6 has no value for 'heat'"):
        read.numbers("heat", required=True)


def test_an_exact_name_wins_over_another_letter_case(table):
    read = table("time,t,T\n0,1,2\n")
    assert (read.numbers("t")[0], read.numbers("T")[0], read.find("x", "Time", "t")) == (1, 2, "Time")


def test_other_columns_settle_the_decimal_mark(table):
    assert table("time;heat\n0,5;1.234\n").numbers("heat")[0] == 1234
    assert table("time;heat\n0.5;1.234\n").numbers("heat")[0] == 1.234
    assert table('time,heat\n0,"10,000"\n').numbers("heat", whole=True)[0] == 10_000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no heading"),
        ("0,1\n2,3\n", "no heading"),
        ("time,haet\n0,1\n", "Did you mean 'haet'"),
        ("time,heat,Heat,heat\n0,1,2,3\n", "two columns"),
        ("time,heat\n0,1\n\n5,high\n", "row 4 has 'high' under 'heat'"),
        ("time,heat\n0,inf\n", "row 2 has 'inf'"),
        ("time,heat\n0,1\n#DIV/0!,2\n", "row 3 has '#DIV/0!'"),
        ("time,heat\n0,1,5\n", "row 2 has more cells"),
        ('time,heat,note\n0,1,\n1,2,"open\n2,3,\n', "row 3 has a stray quotation mark"),
        ("time;heat\n0;1.234\n", "two ways"),
        ('time,heat\n0,"1,234"\n', "two ways"),
        ("time,heat\n01/02/2024 08:00,1\n02/02/2024 08:00,2\n", "row 3 .* two ways"),
        ("time,heat\n2024-01-01 08:00,1\nnoon,2\n", "row 3 has 'noon'"),
        ("time,heat\n1700000000000,1\n", r"time \(ms\)"),
        ("time,heat\n45304.3333333,1\n", r"time \(days\)"),
        ("time (ticks),heat\n1,1\n", "'ticks'"),
        ("time,heat\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_file_gets_the_row_and_the_cause(table, content, cause):
    with pytest.raises(UserError, match=f"log.csv: .*{cause}"):
        read = table(content)
        read.seconds("time"), read.numbers("heat")


@pytest.mark.parametrize(("limit", "cause"), [("MOST_BYTES", "larger than"), ("MOST_CELLS", "cells")])
def test_a_file_past_a_limit_is_refused(table, monkeypatch, limit, cause):
    monkeypatch.setattr(reading, limit, 10)
    with pytest.raises(UserError, match=cause):
        table("time,heat\n" + "0,1\n" * 10)
