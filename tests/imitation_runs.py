"""Runs that stay off the disk, for tests that only read rows."""

import numpy as np
from support import settings_for

from dpi_cli.runs.experiment import Experiment


def rows_of(*words):
    experiment = Experiment(settings_for(*words))
    progress = experiment.evaluate(experiment.start())
    rows = [progress.notes.row]
    while experiment.has_budget(progress.notes.row):
        progress = experiment.advance(progress)
        rows.append(progress.notes.row)
    return rows


def column(rows, name):
    return np.array([row.get(name) for row in rows], float)
