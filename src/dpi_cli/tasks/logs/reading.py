"""From CSV files to stretches of consecutive steps. A stretch never crosses a gap, an empty cell or a file's end."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from dpi_cli.errors import UserError
from dpi_cli.tables import Table, read_table

MOST_ROWS = 5_000_000
MOST_FITTED_STEPS, BLOCK = 20_000, 500
JITTER = 0.5
"""Two rows are one step apart if their times differ by the period, give or take this share of it."""
MOST_IRREGULAR = 0.3
PERIOD_TOLERANCE = 0.05
OUTLIER_SPANS = 20
"""A reading this many times the usual range away from it is a logger's code for a fault, such as -9999."""


class Columns(NamedTuple):
    observations: Sequence[str]
    actions: Sequence[str]
    time: str | None = None
    reward: str | None = None


class Stretch(NamedTuple):
    measured: Float[np.ndarray, "step+1 measured"]
    controls: Float[np.ndarray, "step action"]
    """Each was applied after the measurement of its row."""
    rewards: Float[np.ndarray, " step"]
    opens_file: bool


class Log(NamedTuple):
    stretches: list[Stretch]
    """Of a long log, only a selection."""
    period: float | None
    files: int
    steps: int
    notes: list[str]

    @property
    def measured(self) -> Float[np.ndarray, "row measured"]:
        return np.vstack([stretch.measured for stretch in self.stretches])

    @property
    def controls(self) -> Float[np.ndarray, "step action"]:
        return np.vstack([stretch.controls for stretch in self.stretches])


def read_log(files: Sequence[Path], columns: Columns, period: float | None) -> Log:
    """Without a `period`, it is that of the first file's times."""
    stretches, rows, steps, notes = [], 0, 0, {}
    for path in files:
        table = read_table(path, [*columns.observations, *columns.actions, *filter(None, columns[2:])])
        if (rows := rows + len(table)) > MOST_ROWS:
            raise UserError(f"With {path}, the log has more than {MOST_ROWS:,} rows. Keep fewer.")
        if len(table) < 2:
            notes.setdefault("short", f"{path.name} has no step, and is left out.")
            continue
        measured, controls = (np.column_stack([table.numbers(name) for name in names]) for names in columns[:2])
        rewards = table.numbers(columns.reward) if columns.reward else np.zeros(len(table))
        _refuse_outliers(table, np.hstack([measured, controls]), [*columns.observations, *columns.actions])
        is_measured, is_driven = np.isfinite(measured.sum(1)), np.isfinite(controls.sum(1) + rewards)
        is_step = is_measured[:-1] & is_measured[1:] & is_driven[:-1]
        if (empty := np.flatnonzero(~is_measured | np.append(~is_driven[:-1], False))).size:
            cells = np.hstack([measured[empty[0]], controls[empty[0]], rewards[empty[0]]])
            name = [*columns.observations, *columns.actions, columns.reward][np.isnan(cells).argmax()]
            place = f"{path.name}: row {table.rows[empty[0]]} has no value for {name}{_as_do(len(empty))}"
            notes.setdefault("empty", f"{place}. No step is learned across an empty cell.")
        if columns.time:
            period, is_regular = _regular_steps(table, columns.time, period)
            if (gaps := np.flatnonzero(is_step & ~is_regular)).size:
                place = f"{path.name}: row {table.rows[gaps[0] + 1]} comes after a gap in time{_as_do(len(gaps))}"
                notes.setdefault("gap", f"{place}. No step is learned across one.")
            is_step &= is_regular
        edges = np.flatnonzero(np.diff(is_step, prepend=False, append=False)).reshape(-1, 2)
        steps += int(is_step.sum())
        stretches += [
            Stretch(measured[first : last + 1], controls[first:last], rewards[first:last], first == edges[0, 0])
            for first, last in edges
        ]
    if steps > MOST_FITTED_STEPS:
        stretches = _selection(stretches)
        notes["long"] = f"The model is fitted to {sum(len(part.controls) for part in stretches):,} of the steps."
    return Log(stretches, period, len(files), steps, list(notes.values()))


def _as_do(count: int) -> str:
    return f" (and {count - 1:,} more in that file)" * (count > 1)


def _refuse_outliers(table: Table, values: Float[np.ndarray, "row column"], names: Sequence[str]) -> None:
    for name, column in zip(names, values.T, strict=True):
        if (present := column[np.isfinite(column)]).size:
            low, high = (float(np.quantile(present, share, method="nearest")) for share in (0.02, 0.98))
            reach = OUTLIER_SPANS * (high - low) if high > low else 1e30
            # A plant that mostly rests may go far, but not there and back without a reading in between.
            beyond: Any = np.abs(column - column.clip(low, high))  # inferring its type takes pyright minutes
            distances: Any = np.sort(beyond[np.isfinite(column)])
            jumps = distances[1:][(np.diff(distances) > reach) & (distances[1:] > 2 * distances[:-1])]
            for index in np.flatnonzero(beyond >= jumps.min(initial=np.inf))[:1]:
                usual = f"far from its usual {low:.4g} to {high:.4g}"
                raise table.error(
                    index, f"has {column[index]:g} under '{name}', {usual}. If that is a fault, empty it."
                )


def _regular_steps(table: Table, column: str, period: float | None) -> tuple[float, Bool[np.ndarray, " step"]]:
    times = table.seconds(column)
    present = np.flatnonzero(np.isfinite(times))
    for index in present[1:][np.diff(times[present]) <= 0][:1]:
        remedy = "Sort the rows by time, and give each trial a file. If the clock is coarse, use env.control_period."
        raise table.error(index, f"is no later than the row before. {remedy}")
    intervals = np.diff(times)
    if not np.isfinite(intervals).any():
        raise UserError(f"{table.path}: no two rows in a row have a time under '{column}'. Check env.time.")
    median = np.nanquantile(intervals, 0.5, method="lower")
    own = intervals[np.abs(intervals / median - 1) < JITTER].mean()
    period = period or round(float(own), 2 - math.floor(math.log10(own)))
    is_regular = np.abs(intervals / period - 1) < JITTER
    if abs(own / period - 1) > PERIOD_TOLERANCE + JITTER / len(intervals):
        raise UserError(
            f"{table.path}: its rows are {own:.3g} s apart, and the control period is {period:g} s. "
            "Log every trial at the rate at which the controller will run."
        )
    if (irregular := np.flatnonzero(np.isfinite(intervals) & ~is_regular)).size > MOST_IRREGULAR * len(intervals):
        count = f"{len(irregular):,} of {len(table):,} rows are not about {period:g} s after the one before"
        raise table.error(irregular[0] + 1, f"is off the beat, and {count}. Resample the log at one rate.")
    return period, is_regular


def _selection(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Half of the blocks are those in which the actions moved most, and the others are spread over the log."""
    blocks = [
        Stretch(measured[at : at + BLOCK + 1], controls[at : at + BLOCK], rewards[at : at + BLOCK], opens and not at)
        for measured, controls, rewards, opens in stretches
        for at in range(0, len(controls), BLOCK)
    ]
    lengths = np.array([len(block.controls) for block in blocks])
    movement = np.array([block.controls.std(0) for block in blocks]) * lengths[:, None]
    active = np.argsort(-(movement / (movement.max(0) + 1e-30)).sum(1), kind="stable")
    spread = np.argsort(np.arange(len(blocks)) * (5**0.5 - 1) / 2 % 1)
    order = np.array(list(dict.fromkeys(np.column_stack([spread, active]).ravel().tolist())))
    return [blocks[index] for index in np.sort(order[np.cumsum(lengths[order]) <= MOST_FITTED_STEPS])]
