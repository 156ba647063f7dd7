"""Runs that stay off the disk, for tests that only read rows."""

import numpy as np
from support import settings_for

from dpi_cli.runs.loop import train_in_memory


def rows_of(*words):
    return train_in_memory(settings_for(*words)).rows


def column(rows, name):
    return np.array([row.get(name) for row in rows], float)
