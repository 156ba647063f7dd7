import json

from support import QUICK_RUN, timeless_rows


def test_a_run_leaves_the_documented_files(dpi, tmp_path):
    result = dpi("train", *QUICK_RUN, "iterations=4", "out=run")
    assert result.code == 0
    assert result.out.startswith("trpo_gae on cartpole, seed 0")
    run = tmp_path / "run"
    assert (run / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    rows = timeless_rows(run)
    assert [row["steps"] for row in rows] == [0, 140, 280, 420, 560]
    assert ["eval_cost" in row for row in rows] == [True, False, False, True, True]
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["status"], summary["format_version"]) == ("finished", 2)
    assert summary["eval_cost"] == rows[-1]["eval_cost"]
    assert json.loads(dpi("eval", run, "--json").out)["eval_cost"] == rows[-1]["eval_cost"]
