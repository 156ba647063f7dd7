"""The guide of docs/plants.md, and a run that goes on when its log grows."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np

from dpi_cli.runs.directory import RunDirectory

ROOT = Path(__file__).parent.parent.parent


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/plants.md").read_text(), re.DOTALL)[1]


def test_the_guide_ends_with_c_that_holds_its_set_points(dpi, tmp_path):
    shutil.copytree(ROOT / "examples/plants", tmp_path / "examples/plants")
    assert first_block("yaml") == (ROOT / "examples/plants/env/heater.yaml").read_text()
    for program, *words in map(shlex.split, first_block("sh").splitlines()):
        if program == "dpi":
            result = dpi(*words, *["steps=4800"] * (words[0] == "train"))
            assert result.code == 0, result.err
        else:
            output = subprocess.check_output([program, *words], text=True)
    np.testing.assert_allclose(np.float32(re.findall(r"settled at (.*)", output)), [50, 35, 58, 45], atol=0.3)
    assert {"predictions.png", "closed_loop.png"} <= {path.name for path in Path("runs/heater").iterdir()}


def test_a_run_goes_on_when_a_file_is_added_and_says_that_it_is_predicted(dpi, tmp_path):
    trials = shutil.copytree(ROOT / "examples/plants", tmp_path / "plants") / "trials"
    words = ("train", "--config-dir", "plants", "env=heater", "steps=2000")
    result = dpi(*words)
    assert re.findall(r"(\w+) cost", result.out) == ["predicted"] * result.out.count(" cost") != []
    assert "Already finished" in dpi(*words).out
    [run] = Path("runs").iterdir()
    before = RunDirectory.open(run).rows()

    (trials / "two.csv").write_text("\n".join((trials / "steps.csv").read_text().splitlines()[:24]))
    assert "Continuing from iteration 5" in dpi(*words).out
    rows = RunDirectory.open(run).rows()
    assert [row["logged_steps"] for row in rows] == [1199] * 6 + [1219] * 5
    # Nothing is updated during the warm-up, so the temperature shows that the learner's state was kept.
    assert rows[6]["entropy_price"] == before[-1]["entropy_price"] != before[1]["entropy_price"]
    assert json.loads(dpi("eval", run, "--json").out)["predicted"] is True
    assert dpi("export", run, "--explore").code == 0
    assert (run / "next_trial.py").exists()

    (trials / "steps.csv").write_text((trials / "two.csv").read_text())
    assert "path/steps.csv changed" in dpi(*words, f"out={run}").err
