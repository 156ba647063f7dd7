"""Mean learning curves over seeds that may have been evaluated at different points, and for different lengths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dpi_cli.reports.groups import Comparison, Group

MOST_POINTS = 1000

Series = tuple[Float[np.ndarray, " point"], Float[np.ndarray, " point"]]
"""Rising positions, and the scores at them."""


class Curve(NamedTuple):
    label: str
    positions: Float[np.ndarray, " point"]
    means: Float[np.ndarray, " point"]
    standard_errors: Float[np.ndarray, " point"]
    seeds: Int[np.ndarray, " point"]
    """How many got this far, or 0 if that is not known."""
    remark: str = ""
    medians: Float[np.ndarray, " point"] | None = None


class Panel(NamedTuple):
    title: str
    axis: str
    metric: str
    curves: list[Curve]
    threshold: float = np.nan


def average(label: str, series: Sequence[Series]) -> Curve:
    """Each series is interpolated between its own points, and never beyond them."""
    positions = np.unique(np.concatenate([np.zeros(0), *(own for own, _ in series)]))
    if len(positions) > MOST_POINTS:
        positions = positions[np.linspace(0, len(positions) - 1, MOST_POINTS).round().astype(int)]
    values = np.array([np.interp(positions, *one, left=np.nan, right=np.nan) for one in series], ndmin=2)
    seeds = np.isfinite(values).sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.nansum(values, 0) / seeds
        errors = np.sqrt(np.nansum((values - means) ** 2, 0) / (seeds - 1) / seeds)
    medians = np.ma.median(np.ma.masked_invalid(values), 0).filled(np.nan) if values.size else None
    return Curve(label, positions, means, errors, seeds, medians=medians)


def group_curve(group: Group, axis: str, worst: float) -> Curve:
    """A diverged seed stays in the mean to the end, at the `worst` score."""
    runs, series = [run for run in group.runs if run.scores.size], []
    if len(runs) == 1 and (spread := runs[0].spread):
        return Curve(group.label, runs[0].counters[axis], runs[0].scores, spread[0], spread[1].astype(int))
    everywhere = np.concatenate([[0], *(run.counters[axis] for run in runs)])
    end = everywhere.max()
    for run in runs:
        positions, scores = run.counters[axis], np.where(np.isnan(run.scores), worst, run.scores)
        if run.status == "diverged":
            following = everywhere[everywhere > positions[-1]].min(initial=end)
            positions, scores = np.append(positions, [following, end]), np.append(scores, [worst, worst])
        series.append((positions, scores))
    statuses = [run.status for run in group.runs]
    troubles = [f"{statuses.count(status)} {status}" for status in sorted(set(statuses) - {"finished"})]
    remark = ", ".join([f"{len(statuses)} seed{'s' * (len(statuses) != 1)}", *troubles])
    return average(group.label, series)._replace(remark=remark)


def comparison_panel(comparison: Comparison, axis: str, most: int | None = None) -> Panel:
    worst = comparison.worst
    curves = [group_curve(group, axis, worst) for group in comparison.groups[:most]]
    return Panel(comparison.task, axis, comparison.metric, [curve for curve in curves if curve.positions.size])
