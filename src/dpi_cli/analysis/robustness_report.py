"""Robustness scores as text, a figure and data. `sign` is -1 where costs are shown as returns."""

import io
import json
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from dpi_cli.analysis.robustness import DELAY, NOISE, Axis, Criterion, Robustness, Trial

UNITS = {DELAY: "action delay (steps)", NOISE: "sensor noise (standard deviations)"}
FAILED = "failed"
MOST_DRAWN = 8


class Column(NamedTuple):
    name: str
    value: Callable[[Trial], float]

    @property
    def heading(self) -> str:
        return self.name.replace("_", " ")

    def text(self, trial: Trial) -> str:
        if math.isinf(value := self.value(trial)):
            return f"{trial.broken} broke"
        return f"{value:.0%}" if self.name == FAILED else _number(value)


def _columns(result: Robustness, sign: int) -> list[Column]:
    """The score, the failure rate if there is a criterion, and the task's own metrics."""
    names = dict.fromkeys(name for trial in (result.nominal, *result.trials) for name in trial.readouts)
    return [
        Column(_quantity(sign), lambda trial: sign * trial.mean),
        *[Column(FAILED, lambda trial: result.criterion.failure_rate([trial]))] * result.criterion.exists,
        *(Column(name, lambda trial, name=name: float(trial.readouts.get(name, math.nan))) for name in names),
    ]


def _quantity(sign: int) -> str:
    return "cost" if sign > 0 else "return"


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def _title(axis: Axis) -> str:
    return UNITS.get(axis.name, f"{axis.name.replace('_', ' ')} (times nominal)")


def _condition(trial: Trial) -> str:
    return ", ".join(f"{name} {'' if name in UNITS else 'x'}{value:g}" for name, value in trial.condition.items())


def _criterion(criterion: Criterion, sign: int) -> str | None:
    ways = ["blows up", *["fails the task's own criterion"] * criterion.own, *["terminates"] * criterion.falls]
    if criterion.most_cost is not None:
        ways.append(f"has a {_quantity(sign)} {'above' if sign > 0 else 'below'} {sign * criterion.most_cost:g}")
    return f"An episode fails if it {', or '.join(ways)}." if criterion.exists else None


def as_text(result: Robustness, sign: int) -> str:
    columns, criterion, worst = _columns(result, sign), result.criterion, result.worst_case()
    blocks = {"": [("nominal", result.nominal), ("holding the neutral action", result.idle)]}
    for grid in result.grids:
        blocks[f"By {' and '.join(map(_title, grid.axes))}:"] = [(_condition(trial), trial) for trial in grid.trials]
    width, lines = max(len(label) for block in blocks.values() for label, _ in block), []

    def line(label: str, cells: list[str]) -> str:
        padded = (cell.rjust(max(len(column.name), 9)) for cell, column in zip(cells, columns, strict=True))
        return "  ".join([label.ljust(width), *padded])

    for title, block in blocks.items():
        lines += [*filter(None, [title]), line("", [column.heading for column in columns])]
        lines += [*(line(label, [column.text(trial) for column in columns]) for label, trial in block), ""]
    if result.inert:
        lines.append(f"Scaling {' and '.join(result.inert)} changed no episode, so that is left out of these results.")
    if criterion.exists:
        overall, nominal = criterion.failure_rate(result.trials), criterion.failure_rate([result.nominal])
        lines.append(f"Failure rate: {overall:.1%} of all episodes, and {nominal:.0%} of the nominal ones.")
        lines.append(f"              {_criterion(criterion, sign)}")
    else:
        lines.append("Not judged:   this task does not say when an episode fails, so nothing here is a pass.")
        lines.append(f"              Give the worst {_quantity(sign)} that you accept with --fail-at.")
    scores = ", ".join(f"{column.heading} {column.text(worst)}" for column in columns)
    lines.append(f"Worst case:   {_condition(worst)}: {scores}.")
    if math.isfinite(idle := result.idle.mean) and result.nominal.mean >= idle - 0.01 * abs(idle):
        lines.append("This policy is no better than holding still. Train it further.")
    return "\n".join(lines)


def as_json(result: Robustness, sign: int, iteration: int) -> bytes:
    criterion = result.criterion

    def plain(value: float) -> float | None:
        return float(value) if math.isfinite(value) else None

    def entry(trial: Trial) -> dict[str, Any]:
        return {
            "condition": trial.condition,
            "failure_rate": plain(criterion.failure_rate([trial])),
            "broken_episodes": trial.broken,
            "mean": plain(sign * trial.mean),
            "readouts": {name: plain(value) for name, value in trial.readouts.items()},
            "episodes": list(map(plain, sign * trial.costs)),
        }

    content = {
        "quantity": _quantity(sign),
        "policy_iteration": iteration,
        "criterion": _criterion(criterion, sign),
        "failure_threshold": None if criterion.most_cost is None else sign * criterion.most_cost,
        "failure_rate": plain(criterion.failure_rate(result.trials)),
        "inert_parameters": result.inert,
        "nominal": entry(result.nominal),
        "idle": entry(result.idle),
        "worst_case": entry(result.worst_case()),
        "conditions": list(map(entry, result.trials)),
    }
    return json.dumps(content, indent=2, allow_nan=False).encode()


def as_figure(result: Robustness, sign: int, directions: Mapping[str, str], title: str, format: str) -> bytes:
    """A row of heat maps for each metric, in which brighter is better."""
    columns = _columns(result, sign)[:MOST_DRAWN]
    figure = Figure(figsize=(4.6 * len(result.grids) + 1.2, 2.7 * len(columns) + 0.7), layout="constrained")
    verdict = _criterion(result.criterion, sign) or "Not judged: the task does not say when an episode fails."
    figure.suptitle(f"{title}\n{verdict}", parse_math=False, size=10)
    for column, panels in zip(columns, figure.subplots(len(columns), len(result.grids), squeeze=False), strict=True):
        values = np.ma.masked_invalid([column.value(trial) for trial in (result.nominal, *result.trials)])
        low, high = (0, 1) if column.name == FAILED or not values.count() else (values.min(), values.max())
        norm = (LogNorm if 0 < 10 * low < high else Normalize)(low, high)
        colors = "viridis" if column.name == "return" or directions.get(column.name) == "higher" else "viridis_r"
        for axes, grid in zip(panels, result.grids, strict=True):
            cells = np.atleast_2d(grid.shaped(list(map(column.value, grid.trials))).T)
            image = axes.imshow(cells, colors, norm, aspect="auto", origin="lower")
            axes.set_yticks([])
            for side, axis in zip((axes.xaxis, axes.yaxis), grid.axes, strict=False):
                side.set_ticks(range(len(axis.values)), [f"{value:g}" for value in axis.values])
                side.set_label_text(_title(axis), size=9, parse_math=False)
            for (place, value), trial in zip(np.ndenumerate(cells.T), grid.trials, strict=True):
                is_dark = math.isfinite(value) and np.mean(image.to_rgba(value)[:3]) < 0.47
                style = {"ha": "center", "va": "center", "size": 8, "color": "white" if is_dark else "black"}
                axes.text(*place, column.text(trial), **style)
        figure.colorbar(panels[0].images[0], ax=panels).set_label(column.heading, parse_math=False)
    content = io.BytesIO()
    figure.savefig(content, format=format)
    return content.getvalue()
