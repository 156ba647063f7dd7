"""Robustness scores as text, a figure and data. `sign` is -1 where costs are shown as returns."""

import io
import json
import math
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from dpi_cli.analysis.robustness import DELAY, NOISE, Axis, Grid, Robustness, mean_cost

UNITS = {DELAY: "action delay (steps)", NOISE: "sensor noise (standard deviations)"}


def _quantity(sign: int) -> str:
    return "cost" if sign > 0 else "return"


def _number(value: float) -> str:
    return "broke" if math.isnan(value) else f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def _title(axis: Axis) -> str:
    return UNITS.get(axis.name, f"{axis.name.replace('_', ' ')} (times nominal)")


def _cells(result: Robustness, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Mean costs and failure rates, with the first axis across and the second, if any, down."""
    means = np.apply_along_axis(mean_cost, -1, grid.costs)
    return np.atleast_2d(means.T), np.atleast_2d(result.failures(grid.costs).mean(-1).T)


def as_text(result: Robustness, sign: int) -> str:
    quantity, lines = _quantity(sign), []
    for grid in result.grids:
        across, *down = grid.axes
        labels = [down[0].describe(value) for value in down[0].values] if down else [""]
        headings = [across.describe(value) for value in across.values]
        width, cell = max(map(len, labels)), max(14, *map(len, headings)) + 2
        lines += [f"Mean {quantity}, and the share of episodes that failed, by {' and '.join(map(_title, grid.axes))}:"]
        lines += [" " * width + "".join(f"{heading:>{cell}}" for heading in headings)]
        for label, means, rates in zip(labels, *_cells(result, grid), strict=True):
            cells = (f"{_number(sign * mean):>{cell - 5}}{rate:>5.0%}" for mean, rate in zip(means, rates, strict=True))
            lines += [f"{label:<{width}}{''.join(cells)}"]
        lines += [""]
    nominal, idle = mean_cost(result.nominal), mean_cost(result.idle)
    grid, index = result.worst_case()
    worst = grid.costs[index]
    lines += [
        f"Nominal:      {quantity} {_number(sign * nominal)}, against {_number(sign * idle)} for holding the action "
        "at the middle of its range.",
        f"Failure rate: {result.failure_rate():.1%} of all episodes, and {result.failures(result.nominal).mean():.0%} "
        f"of the nominal ones. One fails if it blows up, or its {quantity} is {'above' if sign > 0 else 'below'} "
        f"{_number(sign * result.threshold)}.",
        f"Worst case:   {grid.describe(index)}: mean {quantity} {_number(sign * mean_cost(worst))}, "
        f"worst episode {_number(sign * worst.max())}, {result.failures(worst).mean():.0%} failed.",
    ]
    if nominal >= idle:
        lines += ["This policy is no better than holding still, so its failure rate says little. Train it further."]
    return "\n".join(lines)


def as_json(result: Robustness, sign: int) -> bytes:
    def plain(cost: float) -> float | None:
        return sign * float(cost) if math.isfinite(cost) else None

    def entry(condition: dict[str, float], costs: np.ndarray) -> dict[str, Any]:
        scores = {"mean": plain(mean_cost(costs)), "episodes": list(map(plain, costs))}
        return {"condition": condition, "failure_rate": result.failures(costs).mean(), **scores}

    grid, index = result.worst_case()
    content = {
        "quantity": _quantity(sign),
        "failure_threshold": plain(result.threshold),
        "failure_rate": result.failure_rate(),
        "nominal": entry({}, result.nominal),
        "worst_case": entry(grid.condition(index), grid.costs[index]),
        "conditions": [
            entry(grid.condition(index), grid.costs[index])
            for grid in result.grids
            for index in np.ndindex(grid.costs.shape[:-1])
        ],
    }
    return json.dumps(content, indent=2, allow_nan=False).encode()


def as_figure(result: Robustness, sign: int, title: str, format: str) -> bytes:
    cells = [_cells(result, grid) for grid in result.grids]
    scores = sign * np.concatenate([[mean_cost(result.nominal)], *(means.ravel() for means, _ in cells)])
    low, high = np.nanmin(scores), np.nanmax(scores)
    norm = (LogNorm if sign > 0 and low > 0 and high > 10 * low else Normalize)(low, high)
    figure = Figure(figsize=(5.2 * len(cells) + 1, 4.6), layout="constrained")
    figure.suptitle(f"{title}: mean {_quantity(sign)}, and episodes failed", parse_math=False)
    panels = figure.subplots(1, len(cells), squeeze=False)[0]
    for axes, grid, (means, rates) in zip(panels, result.grids, cells, strict=True):
        image = axes.imshow(sign * means, "viridis_r" if sign > 0 else "viridis", norm, aspect="auto", origin="lower")
        axes.set_yticks([])
        for side, axis in zip((axes.xaxis, axes.yaxis), grid.axes, strict=False):
            side.set_ticks(range(len(axis.values)), [f"{value:g}" for value in axis.values])
            side.set_label_text(_title(axis))
        for (row, column), mean in np.ndenumerate(means):
            is_dark = not math.isnan(mean) and np.mean(image.to_rgba(sign * mean)[:3]) < 0.47
            text = _number(sign * mean) + (f"\n{rates[row, column]:.0%} failed" if rates[row, column] else "")
            axes.text(column, row, text, ha="center", va="center", size=8, color="white" if is_dark else "black")
    figure.colorbar(panels[0].images[0], ax=panels, label=_quantity(sign))
    content = io.BytesIO()
    figure.savefig(content, format=format)
    return content.getvalue()
