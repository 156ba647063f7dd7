"""A run stored by a release opens whole in every later one. Never remake these directories."""

import json
import shutil
from pathlib import Path

import pytest

from dpi_cli.runs.directory import RunDirectory
from dpi_cli.runs.loop import train
from dpi_cli.runs.settings import RunSettings


def test_format_version_1_evaluates_exports_reports_and_goes_on(dpi):
    run = RunDirectory.open(shutil.copytree(Path(__file__).parents[1] / "stored_runs/format_1", "run"))
    rows = run.rows()
    assert json.loads(dpi("eval", "run", "--json").out)["eval_cost"] == pytest.approx(rows[-1]["eval_cost"], rel=0.01)
    assert dpi("export", "run", "--format", "numpy").code == dpi("report", "run").code == 0
    outcome = train(RunSettings.from_dict(run.config() | {"iterations": 5, "out": "run"}))
    assert (outcome.summary["status"], outcome.summary["iteration"]) == ("finished", 5)
    assert run.rows()[:4] == rows
