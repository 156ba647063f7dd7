"""Runs that stay in this process and off the disk, so that a study compiles each setting once."""

import time

from dpi_cli.cli.catalogue import config_directories
from dpi_cli.cli.compose import Composer
from dpi_cli.cli.overrides import split_overrides
from dpi_cli.records.run_directory import Row
from dpi_cli.runtime import configure_jax


def run(*words: str) -> list[Row]:
    """The rows that `dpi train WORDS` would log, each with the `cpu_seconds` used so far."""
    configure_jax()
    from dpi_cli.training.experiment import Experiment

    began, directories = time.process_time(), config_directories(None)
    experiment = Experiment(Composer(directories).settings(split_overrides(words, directories)))
    progress, rows = experiment.evaluate(experiment.start()), []
    while True:
        rows.append(progress.notes.row | {"cpu_seconds": time.process_time() - began})
        if not experiment.has_budget(progress.notes.row):
            return rows
        progress = experiment.advance(progress)
