import csv
import io
from pathlib import Path

import numpy as np
import pytest
from made_up_runs import write_group, write_run

from dpi_cli.reports.curves import average


def points(dpi, *words, columns=("steps", "mean")):
    result = dpi("plot", *words, "--out", "points.csv")
    assert result.code == 0, result.err
    rows = csv.DictReader(io.StringIO(Path("points.csv").read_text()))
    return [tuple(row[name] for name in columns) for row in rows]


def test_unequal_runs_are_averaged_only_where_each_has_data(dpi):
    write_run("runs/long", [10, 8, 6, 4])
    write_run("runs/sparse", [20, 10], seed=1, every=200, status="interrupted", steps=500)
    assert points(dpi, "runs", columns=("steps", "mean", "standard_error", "seeds")) == [
        ("0", "15", "5", "2"),
        ("100", "11.5", "3.5", "2"),
        ("200", "8", "2", "2"),
        ("300", "4", "", "1"),
    ]
    assert points(dpi, "runs", "--x", "episodes", columns=("episodes", "mean"))[1] == ("10", "11.5")
    assert points(dpi, "runs", "--x", "seconds", columns=("seconds", "mean"))[1] == ("1", "11.5")


def test_a_diverged_seed_stays_in_the_curve(dpi):
    write_run("runs/sound", [10, 8, 6, 4])
    write_run("runs/lost", [20, 2], seed=1, status="diverged")
    assert [mean for _, mean in points(dpi, "runs")] == ["15", "5", "13", "12"]


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_pictures(dpi, suffix, start):
    write_group("runs/a", [1, 2], algo="_$\\bad$")
    write_run("runs/b", [100], seed=2, algo="_$\\bad$", status=None)
    write_run("runs/c", [-5], env="walker", metric="eval_return")
    assert dpi("plot", "runs", "--out", f"new/curves.{suffix}").code == 0
    assert Path(f"new/curves.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize(
    "text",
    [
        "steps,cost\n0,1234.5\n10000,2\n",
        "\ufeffSteps , Cost\r\n10000, 2\r\n\r\n0, 1234.5\r\n,\r\n",
        "Their results\n\nsteps;cost\n0;1.234,5\n10.000;2\n",
        'step\tvalue\n0\t"1,234.5"\n5\t\n10,000\t2.0\n',
        "label,steps,cost\nSAC,0,1234.5\nsac.,10000,2\nTotal,10000,1236.5\n",
        "Wall time,Step,Value\n1.7e9,0,1234.5\n1.8e9,1e4,2\n",
        "seed,steps,cost\n0,0,1234\n1,0,1235\n0,10000,1\n1,10000,3\n",
    ],
)
def test_a_csv_is_read_however_it_was_saved(dpi, text):
    Path("theirs.csv").write_bytes(text.encode())
    assert points(dpi, "--csv", "theirs.csv") == [("0", "1234.5"), ("10000", "2")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"0,1\n2,3\n", "no heading"),
        (b"steps,loss\n0,1\n", "no column holds the score"),
        (b"steps,cost\n", "no scores"),
        (b"steps,cost\n0,1\n5,high\n", "row 3 has 'high'"),
        (b"steps,cost\n0,1,5\n", "more cells"),
        (b"steps;cost\n0;1.234\n", "two ways"),
        (b'steps,cost\n0,"1,234"\n', "two ways"),
        (b"steps,cost\n0,1\n0,2\n", "second score"),
        (b"steps,return\n0,1\n", "holds eval_return"),
        ("steps,cost\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_csv_gets_one_line(dpi, content, cause):
    write_group("runs", [1])
    Path("theirs.csv").write_bytes(content)
    result = dpi("plot", "runs", "--csv", "theirs.csv", "--out", "curves.png")
    assert (result.code, result.err.count("\n")) == (2, 1) and cause in result.err
    assert not Path("curves.png").exists()


def test_a_damaged_run_does_not_block_a_plot(dpi):
    write_group("runs", [1, 3, 90])
    Path("runs/seed2/summary.json").write_text("")
    assert points(dpi, "runs")[-1] == ("200", "2")
    assert "runs/seed2" in dpi("plot", "runs", "--out", "points.csv").err


def test_foreign_curves_join_their_own_task(dpi):
    write_group("runs/a", [1, 2])
    Path("theirs.csv").write_text("steps,cost\n0,7\n")
    assert points(dpi, "runs", "theirs.csv", columns=("task", "label"))[-1] == ("cartpole", "theirs")
    write_group("runs/b", [3, 5], env="hopper")
    assert "'task' column" in dpi("plot", "runs", "theirs.csv", "--out", "curves.png").err
    assert "would overwrite" in dpi("plot", "theirs.csv", "--out", "theirs.csv").err


def test_the_points_can_be_read_again(dpi):
    write_group("runs/a", [1, 2])
    write_group("runs/b", [3, 5], env="walker", metric="eval_return")
    assert dpi("plot", "runs", "--out", "first.csv").code == dpi("plot", "first.csv", "--out", "second.csv").code == 0
    assert Path("first.csv").read_text() == Path("second.csv").read_text()


def test_the_median_is_of_the_seeds_that_got_that_far():
    steps = np.arange(3.0)
    curve = average("", [(steps, np.array([1, 2, 3])), (steps, np.array([900, 8, 5])), (steps[:2], np.array([4, 0]))])
    assert curve.medians.tolist() == [4, 2, 4]
