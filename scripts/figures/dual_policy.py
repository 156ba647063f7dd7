"""Figures 1 and 2 of Dual Policy Iteration, on the paper's axes."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from dpi_cli.reports.curves import Panel, comparison_panel
from dpi_cli.reports.groups import Comparison
from dpi_cli.reports.plots import COLORS, draw_panel
from figures.experiments import CPI, METHOD, NETWORK, NEURAL, NON_ROBUST, ONE_HOT, TRPO, VALUE_ITERATION
from figures.layout import grid, label_panel

BLUE, RED, GREEN, PURPLE, ORANGE = COLORS[:5]
STYLES = {
    METHOD: {"color": BLUE, "linewidth": 2},
    VALUE_ITERATION: {"color": BLUE, "linewidth": 2},
    TRPO: {"color": RED, "linewidth": 2},
    CPI: {"color": RED, "linewidth": 2},
    NON_ROBUST: {"color": ORANGE, "linewidth": 2},
    NETWORK: {"color": GREEN, "linestyle": "--"},
    NEURAL: {"color": PURPLE, "linestyle": "--"},
    VALUE_ITERATION + ONE_HOT: {"color": BLUE, "linestyle": "--"},
    CPI + ONE_HOT: {"color": RED, "linestyle": "--"},
}


def draw(comparisons: Sequence[Comparison], title: str, median: bool = False) -> tuple[Figure, list[Panel]]:
    figure, cells = grid(len(comparisons), title)
    panels = []
    for axes, comparison in zip(cells, comparisons, strict=True):
        panel = Panel(comparison.task, "episodes", comparison.metric, [])
        panel = comparison_panel(comparison, "episodes") if comparison.groups else panel
        if median:
            curves = [one._replace(means=one.medians, standard_errors=0 * one.means) for one in panel.curves]
            panel = panel._replace(curves=curves)
        panels.append(panel)
        label_panel(axes, draw_panel(axes, panel, STYLES, "log"), panel)
    return figure, panels
