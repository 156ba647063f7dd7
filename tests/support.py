"""Helpers shared by the tests."""

from dpi_cli.cli.compose import run_settings
from dpi_cli.runs.directory import RunDirectory

QUICK_RUN = ("env=cartpole", "algo=trpo_gae", "algo.lanes=2", "algo.lane_steps=70", "algo.hidden=[8]", "eval.every=420")
"""Use these settings wherever any run will do: they compile once for the whole suite. An iteration is 140 steps."""


def settings_for(*words):
    return run_settings(words)


def timeless_rows(path):
    rows = RunDirectory.open(path).rows()
    return [{key: value for key, value in row.items() if key not in ("seconds", "compile_seconds")} for row in rows]
