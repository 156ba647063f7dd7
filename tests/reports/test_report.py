import csv
import html.parser
import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from made_up_runs import numbers, report, write_group, write_run
from support import QUICK_RUN, timeless_rows

from dpi_cli.cli.compose import run_settings
from dpi_cli.runs.directory import RunDirectory

STORED = Path(__file__).parents[1] / "stored_runs" / "project" / "runs"
HOSTILE = "=</td><script>alert(1)</script> | $x^$ \\input{a} & 50% \x1b[31m"


def test_the_statistics_equal_a_hand_calculation(dpi):
    write_group("runs/a", [1, 2, 3, 4, 5, 6, 7, 60], algo="a")
    write_group("runs/b", [4, 8, 9, 11], algo="b")
    first, second = report(dpi, "runs", "--threshold", "4")
    assert [first["settings"], second["settings"]] == ["a", "b"]  # by the mean, b would lead
    assert numbers(first, "seeds", "mean", "iqm") == [8, 11, 4.5]
    assert float(first["standard_error"]) == pytest.approx((2772 / 7 / 8) ** 0.5)
    assert float(first["probability_of_improvement"]) == (3 * 4 + 3.5 + 3 * 3) / 32
    assert float(first["iqm_low"]) < 4.5 < float(first["iqm_high"])
    assert numbers(second, "reached", "steps_to_threshold") == [1, np.inf]
    first, _ = report(dpi, "runs", "--threshold", "7")
    assert numbers(first, "reached", "steps_to_threshold", "seconds_to_threshold") == [7, 200, 2]
    first, second = report(dpi, "runs", "--baseline", "a")
    assert (first["compared_with"], float(second["probability_of_improvement"])) == ("", 7.5 / 32)
    assert float(first["threshold"]) == pytest.approx(100**0.1 * 4.5**0.9)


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
    assert numbers(row, "seeds", "finished", "diverged", "unfinished", "failed", "mean") == [3, 2, 1, 1, 1, 42]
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


def failing(cost, failed):
    """As format 1 logged it: the mean over the episodes that did not fail."""
    return {"eval_cost": cost, "eval_return": -cost, "eval_speed": 9, "eval_failed_episodes": failed}


def clean(cost):
    return {"eval_cost": cost, "eval_return": -cost, "eval_speed": 1}


@pytest.mark.parametrize("metric", ["eval_cost", "eval_return", "eval_speed"])
def test_a_failed_episode_improves_no_score(dpi, metric):
    for name, last in {"a_seven": failing(1, 7), "b_one": failing(1.5, 1), "c_none": clean(2)}.items():
        write_run(f"runs/{name}", [failing(1, 7), last], algo=name)
    rows = report(dpi, "runs", "--metric", metric, "--threshold", "0")
    assert [row["settings"] for row in rows] == ["c_none", "b_one", "a_seven"]
    assert [float(row["failed_episode_share"]) for row in rows] == [0, 0.1, 0.7]
    means = [float(row["mean"]) * (1 if metric == "eval_cost" else -1) for row in rows]
    assert means[0] < means[1] < means[2]
    assert [row["reached"] for row in rows[1:]] == ["0", "0"] and rows[1].get("mean_speed", "") == ""


def test_a_penalty_never_decides_a_rank(dpi):
    write_group("runs/clean", [clean(2), clean(2)], start=(), algo="clean")
    write_group("runs/half", [clean(0.1), failing(1, 1)], start=(), algo="half")
    write_group("runs/rare", [clean(1), clean(1), clean(1), failing(1, 1)], start=(), algo="rare")
    assert [row["settings"] for row in report(dpi, "runs")] == ["rare", "clean", "half"]


def test_a_run_that_stopped_on_failing_episodes_is_scored(dpi):
    write_group("runs", [2])
    write_run("runs/broke", [{"eval_cost": 100, "failed_episodes": 3}], seed=1, status="failed")
    assert numbers(report(dpi, "runs")[0], "seeds", "diverged", "mean") == [2, 1, 51]


def test_rows_are_ranked_on_the_same_episodes(dpi):
    for name, train, own in (("robust", 7, 150), ("non_robust", 1, 130)):
        variants = {"train": train, "test": 3, "spread": 1.5}
        write_group(f"runs/{name}", [{"eval_cost": own, "test_cost": 140}] * 2, start=(), variants=variants)
    first, second = report(dpi, "runs")
    assert (first["metric"], first["mean"], second["mean"]) == ("test_cost", "140", "140")
    assert float(first["probability_of_improvement"]) == 0.5
    assert [row["rank"] for row in report(dpi, "runs", "--metric", "eval_cost")] == ["1", "1"]

    write_group("runs/nominal", [1], eval={"episodes": 10})
    write_group("runs/brief", [2], eval={"episodes": 2})
    assert len({row["task"] for row in report(dpi, "runs")}) == 3
    assert "scored on other episodes" in dpi("report", "runs").out


def test_a_metric_declares_its_direction(dpi):
    for name, value in (("low", 1), ("high", 2)):
        metrics = {"eval_cost": 1} | dict.fromkeys(("eval_lowest_height", "eval_grip", "eval_info_x_cost"), value)
        write_run(f"old/{name}", [metrics], algo=name)
        write_run(f"new/{name}", [metrics], algo=name, summary={"directions": {"eval_grip": "higher"}})
    assert report(dpi, "old", "--metric", "eval_lowest_height")[0]["settings"] == "high"
    assert report(dpi, "new", "--metric", "eval_grip")[0]["settings"] == "high"
    assert [row["mean_grip"] for row in report(dpi, "new")] == ["2", "1"]
    assert "--better" in dpi("report", "new", "--metric", "eval_info_x_cost").err
    assert report(dpi, "old", "--metric", "eval_grip", "--better", "higher")[0]["settings"] == "high"


@pytest.mark.parametrize("returns", [[0, 0, 0], [-20, -19.99, -19.98], [5, 9, 4]])
def test_a_run_that_did_not_improve_reaches_nothing(dpi, returns):
    write_run("runs", returns, metric="eval_return")
    for words in ((), ("--threshold", "-30")):
        assert numbers(report(dpi, "runs", *words)[0], "reached", "steps_to_threshold") == [0, np.inf]
    assert "No row improved" in dpi("report", "runs").out.splitlines()[0]


def test_the_threshold_suits_the_range_of_the_scores(dpi):
    write_run("runs/wide", [20_000, 1])
    write_run("runs/narrow", [10, 110], env="walker", metric="eval_return")
    assert [float(row["threshold"]) for row in report(dpi, "runs")] == pytest.approx([20_000**0.1, 100])


def test_the_seed_that_compiled_is_no_slower(dpi):
    def rows(*seconds, **more):
        return [{"eval_cost": cost, "seconds": at} | more for cost, at in zip((9, 8, 7, 1), seconds, strict=True)]

    write_run("runs/a", rows(0, 2.6, 2.7, 2.8), algo="compiled")
    write_run("runs/b", rows(0, 0.1, 0.2, 0.3), algo="cached")
    write_run("runs/c", rows(0, 2.6, 2.7, 2.8, compile_seconds=5), algo="slow")
    assert [float(row["seconds_to_threshold"]) for row in report(dpi, "runs")] == pytest.approx([0.3, 0.3, 2.8])


def test_rows_made_by_different_code_get_a_note(dpi):
    write_group("runs/a", [1], algo="a", summary={"commit": "abc", "source_digest": "1"})
    write_group("runs/b", [2], algo="b", summary={"commit": "abc", "source_digest": "1"})
    assert "versions of the code" not in dpi("report", "runs").out
    write_group("runs/c", [3], algo="c", summary={"commit": "def", "source_digest": "2"})
    assert "commit abc (source 1) made a, b; commit def (source 2) made c" in dpi("report", "runs").out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.json", ""),
        ("summary.json", '{"status": "finished", "format_version": 1, "directions": 3}'),
        ("config.yaml", "env: ["),
        ("config.yaml", "env: 3"),
        ("metrics.jsonl", '{"iteration": 0, "steps": null, "episodes": 0, "seconds": 0, "eval_cost": 1}\n'),
        ("metrics.jsonl", '{"iteration": 0, "steps": 0, "episodes": 0, "seconds": 0, "eval_cost": [1, 2]}\n'),
    ],
)
def test_a_damaged_run_is_named_and_blocks_nothing(dpi, name, content):
    write_group("runs", [1, 3, 90])
    Path("runs/seed2", name).write_text(content)
    result = dpi("report", "runs")
    assert result.code == 0 and "Left out: runs/seed2" in result.out
    assert numbers(report(dpi, "runs")[0], "seeds", "mean") == [2, 2]
    assert dpi("report", "runs/seed2").code == 2


def test_a_task_is_known_by_the_digests_of_its_files(dpi):
    for seed, (path, digest) in enumerate([("/a/arm.xml", "1"), ("/b/arm.xml", "1"), ("/b/copy.xml", "1")]):
        write_run(f"runs/{seed}", [1], seed, env={"name": "mjcf", "path": path, "inputs": {Path(path).name: digest}})
    assert [(row["task"], row["seeds"]) for row in report(dpi, "runs")] == [("mjcf arm.xml", "3")]
    write_run("runs/edited", [1], env={"name": "mjcf", "path": "/a/arm.xml", "inputs": {"arm.xml": "2"}})
    assert sorted(row["seeds"] for row in report(dpi, "runs")) == ["1", "3"]


def test_a_setting_that_a_stored_run_lacks_has_its_default(dpi):
    env = {"name": "gym", "schema": "dpi_cli.tasks.gymnasium.settings:GymSettings", "id": "Pendulum-v1"}
    write_run("runs/old", [1], env=env)
    write_run("runs/new", [1], 1, env=env | {"horizon": None, "wrappers": []})
    assert [(row["task"], row["seeds"]) for row in report(dpi, "runs")] == [("Pendulum-v1", "2")]


def test_the_answer_comes_first(dpi):
    write_group("few/a", [1, 2], algo="a")
    write_group("few/b", [5, 7], algo="b")
    answer = dpi("report", "few").out.splitlines()[0]
    assert answer.startswith("a leads on cartpole: cost 1.5 against 6 for b (lower by a factor of 4).")
    assert "do not settle it" in answer
    write_group("many/a", [1, 2, 3, 4, 5], algo="a")
    write_group("many/b", [6, 7, 8, 9, 10], algo="b")
    assert dpi("report", "many").out.startswith("a wins on cartpole")


def test_tasks_are_normalised_for_one_answer(dpi):
    for task, scale in (("small", 1), ("large", 1000)):
        for algo, returns in (("a", [9, 10, 10, 11]), ("b", [4, 5, 5, 6])):
            scores = [scale * score for score in returns]
            write_group(f"runs/{task}/{algo}", scores, (0,), env=task, algo=algo, metric="eval_return")
    write_group("runs/small/c", [1], (0,), env="small", algo="c", metric="eval_return")
    write_group("runs/flat", [0], (0,), env="flat", algo="a", metric="eval_return")
    text = dpi("report", "runs").out
    assert text.startswith("a wins across 2 tasks, with a normalised score of 1.00 [") and "against 0.50 [" in text
    assert "no row improved there: flat." in text and "not run on every task: c." in text


def test_a_row_gives_the_command_that_repeats_it(dpi):
    write_group("runs", [1, 2], command=["env=cartpole", "algo.hidden=[8, 8]", "seed=0"])
    assert report(dpi, "runs")[0]["command"] == "dpi train -m env=cartpole 'algo.hidden=[8, 8]' seed=0,1"


@pytest.mark.parametrize("name", ["ilqg_linear_robust", "ilqg_mjcf", "trpo_discrete", "vi_garnet"])
def test_the_command_derived_for_a_stored_run_gives_its_settings(dpi, name):
    (row,) = report(dpi, STORED / name)
    stored = RunDirectory(STORED / name).settings()
    assert run_settings(shlex.split(row["command"])[2:]).identity() == stored.identity()
    summary = json.loads((STORED / name / "summary.json").read_text())
    assert float(row["mean"]) == pytest.approx(summary[row["metric"]])


def test_published_results_stand_beside_ours_at_the_same_steps(dpi):
    control = {"name": "dmc", "task": "walker-run", "action_repeat": 2}
    write_run("runs/walker", [20, 300, 545, 600], env=control, metric="eval_return", every=25_000)
    write_run("runs/hopper", [20, 3300], env={"name": "gym", "id": "Hopper-v5"}, metric="eval_return", every=50_000)
    rows = [line.split() for line in dpi("report", "runs").out.splitlines()]
    assert ["545", "100000", "1", "this", "report", "trpo_gae"] in rows
    assert ["723", "100000", "3", "github.com/nicklashansen/tdmpc2", "TD-MPC2"] in rows
    assert ["3470", "50000", "-", "github.com/4kubo/erl_lib", "DHMBPO"] in rows
    write_run("changed", [1], env={"name": "gym", "id": "Hopper-v5", "horizon": 50}, metric="eval_return")
    assert "published" not in dpi("report", "changed").out


def test_a_real_sweep_is_one_row_whose_command_repeats_it(dpi):
    assert dpi("train", "-m", *QUICK_RUN, "iterations=1", "seed=0,1").code == 0
    (row,) = report(dpi, "runs")
    scores = [timeless_rows(run)[-1]["eval_cost"] for run in Path("runs").glob("*/")]
    assert numbers(row, "seeds", "mean") == [2, pytest.approx(np.mean(scores))]
    assert dpi(*shlex.split(row["command"])[1:], "out=again").code == 0
    assert report(dpi, "again")[0]["mean"] == row["mean"]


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
    assert all(value[0] == "#" for _, found in tags for key, value in found.items() if key.endswith(("src", "href")))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing"], "not a directory"),
        (["empty"], "holds no runs"),
        (["runs", "--out", "table.xlsx"], ".html"),
        (["runs", "--metric", "eval_cots"], "Did you mean 'eval_cost'"),
        (["runs", "--baseline", "trpo"], "Did you mean 'trpo_gae'"),
        (["runs", "--threshold", "nan"], "finite"),
        (["runs", "runs/seed0/config.yaml"], "no heading"),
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
