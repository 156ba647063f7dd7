"""Illustrations of the theorems of Convergence of Value Aggregation, on its two-stage example."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpi_cli.reports.curves import Panel, average
from dpi_cli.reports.groups import Comparison, Group
from dpi_cli.reports.plots import COLORS, draw_panel
from dpi_cli.reports.runs import Run
from figures.layout import grid, label_panel

EXACT = "exact: 1 seed"
CONVEXITY = LARGEST_GRADIENT = 2
"""Alpha and the least G_2 of F(x, y) = (theta x - y)^2, on the [0, 1] where x stays if theta is below 1."""
Values = Float[np.ndarray, "*batch round"]


def theta_of(group: Group) -> float:
    return group.runs[0].settings["env.theta"]


def excess_costs(run: Run) -> Values:
    """J(x_N) - min J = (theta - 1)^2 x_N^2, for N from 1."""
    return run.scores if run.metric == "eval_cost" else ((run.settings["env.theta"] - 1) * run.scores) ** 2


def exponent(costs: Values) -> Values:
    """The slope of log cost against log N, over the second half of the rounds."""
    half = costs.shape[-1] // 2
    rounds = np.log(np.arange(half, costs.shape[-1]) + 1)
    rounds -= rounds.mean()
    return np.log(costs[..., half:]) @ rounds / (rounds @ rounds)


def regret_bound(rounds: Values) -> Values:
    """Theorem 1, on the mean cost of the rounds so far. Its epsilon is left out, which only tightens it."""
    return LARGEST_GRADIENT**2 * (np.log(rounds) + 1) / (2 * CONVEXITY * rounds)


def bound(theta: float, rounds: Values) -> Values:
    """Theorem 2, on the last cost. Its epsilon is 0 here."""
    return (theta * math.exp(1 - theta) * LARGEST_GRADIENT) ** 2 / (2 * CONVEXITY) * rounds ** (2 * (theta - 1))


def draw(comparisons: Sequence[Comparison], title: str) -> tuple[Figure, list[Panel]]:
    figure, cells = grid(len(comparisons), title)
    panels = [_panel(comparison) for comparison in comparisons]
    _, bounded, rates, *_, noisy = comparisons
    for axes, comparison, panel in zip(cells, comparisons, panels, strict=True):
        if comparison is rates:
            _draw_rates(axes, rates)
            label_panel(axes, [], panel, EXACT)
            continue
        styles = {curve.label: {"color": color} for curve, color in zip(panel.curves, COLORS, strict=False)}
        label_panel(axes, draw_panel(axes, panel, styles, "log"), panel, None if comparison is noisy else EXACT)
        axes.set(xscale="log", xlabel="round N", ylabel="J(last policy) - min J")
        if comparison is bounded:
            for group, curve in zip(bounded.groups, list(panel.curves), strict=True):
                limit = curve._replace(label=f"{curve.label}, bound", means=bound(theta_of(group), curve.positions))
                axes.plot(limit.positions, limit.means, "--", color=styles[curve.label]["color"])
                panel.curves.append(limit)
            axes.autoscale(axis="y")
    return figure, panels


def _panel(comparison: Comparison) -> Panel:
    curves = [
        average(group.label, [(run.counters["iteration"] + 1, excess_costs(run)) for run in group.runs])._replace(
            remark=f"{len(group.runs)} seeds"
        )
        for group in comparison.groups
    ]
    return Panel(comparison.task, "iteration", "excess_cost", curves)


def _draw_rates(axes: Axes, comparison: Comparison) -> None:
    thetas = np.array([theta_of(group) for group in comparison.groups])
    axes.plot(thetas, 2 * (thetas - 1), "--", color="0.4", label="2 (θ - 1)")
    measured = [exponent(excess_costs(group.runs[0])) for group in comparison.groups]
    axes.plot(thetas, measured, "o", color=COLORS[0], label="measured")
    axes.set(xlabel="stability constant θ", ylabel="exponent of N in the cost")
    axes.grid(alpha=0.3)
    axes.legend(fontsize=7.5)
