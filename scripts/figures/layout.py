"""What the three figures share."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpi_cli.reports.curves import Panel


def grid(panels: int, title: str) -> tuple[Figure, list[Axes]]:
    columns = 3 if panels in (5, 6) else min(panels, 4)
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(4.4 * columns, 3.7 * rows + 0.5), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(panels)]


def label_panel(axes: Axes, lines: Sequence[Any], panel: Panel, stamp: str | None = None) -> None:
    """The stamp gives the number of seeds. Where the lines differ in it, or lost some, the legend gives each."""
    remarks = {curve.remark for curve in panel.curves}
    counts = sorted({int(curve.seeds.max()) for curve in panel.curves})
    if not counts:
        stamp = "no seed has ended"
    elif stamp is None:
        stamp = (
            next(iter(remarks))
            if len(remarks) == 1
            else f"{' to '.join(map(str, sorted({counts[0], counts[-1]})))} seeds"
        )
    axes.set_title("")
    axes.set_title(panel.title, loc="left", fontsize=10)
    axes.set_title(stamp, loc="right", fontsize=8, color="0.3")
    if lines:
        labels = [curve.label + f" ({curve.remark})" * (len(remarks) > 1) for curve in panel.curves]
        axes.legend(lines, labels, fontsize=7.5, framealpha=0.7)
