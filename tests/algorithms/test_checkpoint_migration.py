"""A format-1 run goes on as it would have under the release that stored it."""

import shutil
from pathlib import Path

import pytest

from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.loop import train
from dpi_cli.runs.settings import RunSettings

STORED = Path(__file__).parents[1] / "stored_runs/project/runs"
FIFTH_ROWS = {
    "ilqg_linear_robust": {"multiplier": 0.038095, "policy_kl": 0.141521, "noise": 0.140485, "eval_cost": 0.345991},
    "ilqg_network_hopper": {"model_error": 1.109753, "multiplier": 0.112334, "noise": 0.388019, "eval_cost": 47.2725},
}
"""What release 0.1.0 logs when it continues each run from iteration 3 to iteration 5."""


@pytest.mark.parametrize("name", FIFTH_ROWS)
def test_two_more_iterations_match_the_releases(dpi, name):
    run = RunDirectory.open(shutil.copytree(STORED / name, "run"))
    train(RunSettings.from_dict(run.config() | {"iterations": 5, "out": "run"}))
    row = run.rows()[5]
    assert {key: row[key] for key in FIFTH_ROWS[name]} == pytest.approx(FIFTH_ROWS[name], rel=2e-3)


def test_a_neural_run_goes_on_from_its_model_and_steps_and_says_that_the_method_differs(dpi):
    run = RunDirectory.open(shutil.copytree(STORED / "neural_gym", "run"))
    result = dpi("train", "run", "iterations=5")
    assert "by this release's methods" in result.out
    # The earlier method logs these. The error is that of the stored model, on steps that the stored policy takes.
    assert run.rows()[4]["model_error"] == pytest.approx(1.100837, rel=2e-3)
    assert run.rows()[5]["eval_cost"] == pytest.approx(-47.99743, rel=0.05)
