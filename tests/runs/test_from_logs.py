"""The guide of docs/plants.md, and a run that goes on when its log grows."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
from plants import tank_rows, write_project
from support import QUICK_RUN

from dpi_cli.policies.storage import load_policy
from dpi_cli.runs.directory import RunDirectory

ROOT = Path(__file__).parent.parent.parent


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/plants.md").read_text(), re.DOTALL)[1]


def follow_the_guide(dpi, *settings):
    """Gives the highest and the settled temperature at each set point."""
    shutil.copytree(ROOT / "examples/plants", "examples/plants")
    for program, *words in map(shlex.split, first_block("sh").splitlines()):
        if program == "dpi":
            result = dpi(*words, *["steps=4800", *settings] * (words[0] == "train"))
            assert result.code == 0, result.err
        else:
            output = subprocess.check_output([program, *words], text=True)
    return np.float32(re.findall(r"at most (.*), settled at (.*)", output)).T


def test_the_guide_ends_with_c_that_holds_its_set_points(dpi):
    assert first_block("yaml") == (ROOT / "examples/plants/env/heater.yaml").read_text()
    np.testing.assert_allclose(follow_the_guide(dpi)[1], [50, 35, 58, 45], atol=0.3)
    assert {"predictions.png", "closed_loop.png"} <= {path.name for path in Path("runs/heater").iterdir()}


def test_a_limit_outranks_a_set_point_also_when_the_heater_can_change_only_slowly(dpi):
    peaks, settled = follow_the_guide(dpi, "env.limits.T1=[null,54]", "env.action.rate=2")
    assert 51 < settled[2] <= peaks.max() < 54
    np.testing.assert_allclose(settled[[0, 1, 3]], [50, 35, 45], atol=0.3)


def test_a_run_goes_on_when_a_file_is_added_and_says_that_it_is_predicted(dpi, tmp_path):
    trials = shutil.copytree(ROOT / "examples/plants", tmp_path / "plants") / "trials"
    words = ("train", "--config-dir", "plants", "env=heater", "steps=2000")
    result = dpi(*words)
    assert re.findall(r"(\w+) cost", result.out) == ["predicted"] * result.out.count(" cost") != []
    assert "Already finished" in dpi(*words).out
    [run] = Path("runs").iterdir()
    before = RunDirectory.open(run).rows()

    (trials / "two.csv").write_text("\n".join((trials / "steps.csv").read_text().splitlines()[:24]))
    evaluated = json.loads(dpi("eval", run, "--json").out)
    assert (evaluated["predicted"], evaluated["eval_cost"]) == (True, before[-1]["eval_cost"])
    assert "Continuing from iteration 5" in dpi(*words).out
    rows = RunDirectory.open(run).rows()
    assert [row["logged_steps"] for row in rows] == [1199] * 6 + [1219] * 5
    # Nothing is updated during the warm-up, so the temperature shows that the learner's state was kept.
    assert rows[6]["entropy_price"] == before[-1]["entropy_price"] != before[1]["entropy_price"]
    assert "cannot show how robust" in dpi("robustness", run).err
    assert dpi("export", run, "--explore").code == 0
    assert (run / "next_trial.py").exists()

    (trials / "steps.csv").write_text((trials / "two.csv").read_text())
    assert "path/steps.csv changed" in dpi(*words, f"out={run}").err


def test_a_longer_log_that_needs_a_longer_history_starts_the_policy_afresh(dpi, tmp_path):
    words = ("train", *write_project(tmp_path, tank_rows(steps=100)), *QUICK_RUN[1:], "steps=140", "out=run")
    assert dpi(*words).code == 0
    before = load_policy(Path("run/policy.safetensors"))
    write_project(tmp_path, tank_rows(steps=100), tank_rows(steps=1000, dead=9))
    assert "Continuing from iteration 1" in dpi(*words).out
    for name in ("policy", "best_policy"):
        assert len(load_policy(Path(f"run/{name}.safetensors")).observation_names) > len(before.observation_names)
    assert dpi("export", "run").code == 0
