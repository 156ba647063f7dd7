import csv
import html.parser
import io
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_runs import write_group, write_run
from support import QUICK_RUN, timeless_rows

from dpi_cli.reports.statistics import chance_of_less, estimate, interquartile_mean

HOSTILE = "=</td><script>alert(1)</script> | $x^$ \\input{a} & 50% \x1b[31m"


def report(dpi, *words):
    result = dpi("report", *words, "--format", "csv")
    assert result.code == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def figures(row, *names):
    return [float(row[name]) for name in names]


def test_the_statistics_equal_a_hand_calculation(dpi):
    write_group("runs/a", [1, 2, 3, 4, 5, 6, 7, 60], algo="a")
    write_group("runs/b", [4, 8, 9, 11], algo="b")
    first, second = report(dpi, "runs", "--threshold", "4")
    assert [first["settings"], second["settings"]] == ["a", "b"]  # by the mean, b would lead
    assert figures(first, "seeds", "mean", "iqm") == [8, 11, 4.5]
    assert float(first["standard_error"]) == pytest.approx((2772 / 7 / 8) ** 0.5)
    assert float(first["probability_of_improvement"]) == (3 * 4 + 3.5 + 3 * 3) / 32
    assert float(first["iqm_low"]) < 4.5 < float(first["iqm_high"])
    assert figures(second, "reached", "steps_to_threshold") == [1, np.inf]
    first, _ = report(dpi, "runs", "--threshold", "7")
    assert figures(first, "reached", "steps_to_threshold", "seconds_to_threshold") == [7, 200, 2]
    first, second = report(dpi, "runs", "--baseline", "a")
    assert (first["compared_with"], float(second["probability_of_improvement"])) == ("", 7.5 / 32)
    assert float(first["threshold"]) == pytest.approx(100 - 0.9 * 95.5)


def test_the_chance_of_improvement_equals_a_count_over_pairs():
    generator = np.random.default_rng(0)
    for _ in range(30):
        first, second = (generator.integers(0, 5, generator.integers(1, 9)) for _ in range(2))
        count = np.mean([(a < b) + (a == b) / 2 for a, b in itertools.product(first, second)])
        assert chance_of_less(first, second) == pytest.approx(count)


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    intervals = [estimate(interquartile_mean, row) for row in np.random.default_rng(0).normal(size=(150, 20))]
    assert 0.88 < np.mean([low < 0 < high for _, low, high in intervals]) < 0.99


def test_tasks_are_ranked_apart_and_a_higher_return_is_better(dpi):
    for rate, scores in ((0.1, [1, 2]), (0.2, [3, 4])):
        write_group(f"runs/c{rate}", scores, options={"rate": rate, "same": 1})
        write_group(f"runs/w{rate}", scores, options={"rate": rate, "same": 1}, env="walker", metric="eval_return")
    write_group("runs/other", [9], algo="cpi", options={"same": 2})
    assert [(row["task"], row["settings"]) for row in report(dpi, "runs")] == [
        ("cartpole", "trpo_gae algo.rate=0.1"),
        ("cartpole", "trpo_gae algo.rate=0.2"),
        ("cartpole", "cpi"),
        ("walker", "trpo_gae algo.rate=0.2"),
        ("walker", "trpo_gae algo.rate=0.1"),
    ]


def test_a_diverged_seed_is_counted_and_scores_worst(dpi):
    write_group("runs", [2, 4])
    write_run("runs/lost", [120, 1], seed=2, status="diverged")
    write_run("runs/going", [100], seed=3, status=None)
    write_run("runs/broken", [], seed=4, status="failed")
    (row,) = report(dpi, "runs")
    assert figures(row, "seeds", "finished", "diverged", "unfinished", "failed", "mean") == [3, 2, 1, 1, 1, 42]
    text = dpi("report", "runs").out
    assert all(words in text for words in ("3 of 5", "seed 2 diverged", "seed 3 unfinished", "seed 4 failed"))


def test_runs_that_have_only_begun_are_reported(dpi):
    write_run("runs/a", [100, 70], status="interrupted")
    write_run("runs/b", [], env="hopper", status=None)
    with Path("runs/a/metrics.jsonl").open("a") as file:
        file.write('{"iteration": 2, "st')
    assert [row["mean"] for row in report(dpi, "runs", "--out", "page.html")] == ["70", ""]
    assert "provisional" in dpi("report", "runs").out


def test_a_seed_never_counts_twice(dpi):
    write_group("old", [1, 2])
    assert [row["seeds"] for row in report(dpi, "old", "old/seed0", Path("old").absolute())] == ["2"]
    shutil.copytree("old", "new")
    shutil.copytree("old/seed0", "old/copy")
    rows = report(dpi, "old", "new")
    assert [(row["settings"], row["seeds"]) for row in rows] == [("trpo_gae in=new", "2"), ("trpo_gae in=old", "2")]


def test_a_real_sweep_is_one_group(dpi):
    assert dpi("train", "-m", *QUICK_RUN, "iterations=1", "seed=0,1").code == 0
    (row,) = report(dpi, "runs")
    scores = [timeless_rows(run)[-1]["eval_cost"] for run in Path("runs").iterdir()]
    assert figures(row, "seeds", "mean") == [2, pytest.approx(np.mean(scores))]


def test_users_text_stays_text_in_every_format(dpi):
    write_group("runs", [1, 2], algo=HOSTILE, env=HOSTILE)
    result = dpi("report", "runs", *(f"--out=out/table.{suffix}" for suffix in ("csv", "md", "tex", "html")))
    assert result.code == 0 and "\x1b" not in result.out
    assert next(csv.DictReader(io.StringIO(Path("out/table.csv").read_text())))["settings"].startswith("'=</td>")
    assert r"=\</td\>\<script\>alert(1)\</script\> \| \$x^\$ \\input{a} \& 50%" in Path("out/table.md").read_text()
    assert r"\$x\textasciicircum{}\$ \textbackslash{}input\{a\} \& 50\%" in Path("out/table.tex").read_text()

    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(Path("out/table.html").read_text())
    assert [tag for tag, _ in tags].count("td") == 11 and "script" not in dict(tags)
    assert [value[:19] for _, found in tags for key, value in found.items() if key in ("src", "href")] == [
        "data:image/svg+xml;"
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing"], "not a directory"),
        (["empty"], "holds no runs"),
        (["runs", "--out", "table.xlsx"], ".html"),
        (["runs", "--metric", "eval_cots"], "Did you mean 'eval_cost'"),
        (["runs", "--baseline", "trpo"], "Did you mean 'trpo_gae'"),
        (["runs", "--threshold", "nan"], "finite"),
    ],
)
def test_bad_input_gets_one_line(dpi, words, cause):
    write_group("runs", [1])
    Path("empty").mkdir()
    result = dpi("report", *words)
    assert (result.code, result.err.count("\n")) == (2, 1) and cause in result.err


def test_a_report_imports_neither_jax_nor_what_a_run_names(tmp_path):
    write_group(tmp_path, [1], options={"schema": "this:s"})
    script = "import sys; from dpi_cli.cli.main import main; exit(main() or len({'jax', 'this'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", script, "report", tmp_path], check=True)
