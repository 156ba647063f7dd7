"""Runs that stay in this process and off the disk, so that a study compiles each setting once."""

import time

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import split_overrides
from dpi_cli.runs.directory import Row
from dpi_cli.runs.settings import RunSettings
from dpi_cli.runtime import configure_jax


def settings_of(*words: str) -> RunSettings:
    directories = config_directories(None)
    return Composer(directories).settings(split_overrides(words, directories))


def run(*words: str) -> list[Row]:
    """The rows that `dpi train WORDS` would log, each with the `cpu_seconds` used so far."""
    configure_jax()
    from dpi_cli.runs.experiment import Experiment

    began, experiment = time.process_time(), Experiment(settings_of(*words))
    progress, rows = experiment.evaluate(experiment.warmed(experiment.start())), []
    while True:
        is_last = not experiment.has_budget(progress.notes.row)
        if is_last and "eval_cost" not in progress.notes.row:
            progress = experiment.evaluate(progress)
        rows.append(progress.notes.row | {"cpu_seconds": time.process_time() - began})
        if is_last:
            return rows
        progress = experiment.advance(progress)
