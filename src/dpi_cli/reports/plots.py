"""Curves as pictures, and as the numbers behind them."""

import io
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter, LogFormatter

from dpi_cli.reports.curves import Curve, Panel
from dpi_cli.reports.markup import csv_text, metric_name, printable

# Okabe and Ito's colours, which stay apart under colour blindness. Violet replaces black, which a dark page would hide.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8F63D2", "#999999")
DASHES = ("-", "--", "-.")
MOST_CURVES = len(COLORS) * len(DASHES)
AXIS_NAMES = {"steps": "training steps", "seconds": "seconds of training", "iteration": "iterations"}
TEXT_COLOR = "#010203"
"""Stands for the page's own text colour in an inline picture."""


def draw_curve(axes: Axes, curve: Curve, **style: Any) -> Any:
    """The mean and its standard error: dotted where only some of the seeds got that far."""
    complete = curve.seeds == curve.seeds.max()
    marker = "o" if complete.sum() == 1 else ""
    (line,) = axes.plot(curve.positions, np.where(complete, curve.means, np.nan), marker=marker, **style)
    if not complete.all():
        near_a_gap = np.convolve(~complete, [1, 1, 1])[1:-1] > 0
        axes.plot(curve.positions, np.where(near_a_gap, curve.means, np.nan), ":", color=line.get_color())
    low, high = curve.means - curve.standard_errors, curve.means + curve.standard_errors
    band = axes.fill_between(curve.positions, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    band.set_in_layout(False)
    return line


def draw_panel(axes: Axes, panel: Panel, styles: Mapping[str, Any], scale: str = "auto") -> list[Any]:
    """Gives the lines, for a legend. `styles` holds Matplotlib's line options by label."""
    lines = [draw_curve(axes, curve, **styles[curve.label]) for curve in panel.curves]
    if math.isfinite(panel.threshold):
        color = matplotlib.rcParams["text.color"]
        axes.axhline(panel.threshold, color=color, linewidth=0.8, linestyle=(0, (6, 3)))
        place = {"xy": (0.01, panel.threshold), "xycoords": ("axes fraction", "data"), "xytext": (0, 2)}
        axes.annotate("threshold", **place, textcoords="offset points", va="bottom", size="small")
    means = np.concatenate([[panel.threshold], *(curve.means for curve in panel.curves)])
    means = means[np.isfinite(means)]
    if means.size and means.min() > 0:
        if scale == "log" or (scale == "auto" and panel.metric.endswith("cost") and means.max() > 5 * means.min()):
            axes.set_yscale("log")
            # A band that reaches nearly to zero would take up most of a logarithmic axis.
            axes.set_ylim(bottom=max(axes.get_ylim()[0], means.min() / 3))
            if means.max() < 20 * means.min():  # 300 reads better than 3 x 10^2
                axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
                axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    elif scale == "log":
        axes.set_yscale("symlog")
    if axes.get_xlim()[1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel(AXIS_NAMES.get(panel.axis, panel.axis))
    axes.set_ylabel(printable(metric_name(panel.metric)), parse_math=False)
    axes.set_title(textwrap.fill(printable(panel.title), 60), parse_math=False)
    axes.grid(alpha=0.3)
    return lines


def plot_panels(panels: Sequence[Panel], scale: str = "auto") -> Figure:
    """Each legend lies below its panel, where no label is too long for it. Sizes are in inches."""
    legends = [[textwrap.fill(printable(_legend_text(curve)), 80) for curve in panel.curves] for panel in panels]
    legend_height = 0.2 * max(sum(text.count("\n") + 1 for text in legend) for legend in legends)
    columns = math.ceil(math.sqrt(len(panels)))
    rows, width, height = math.ceil(len(panels) / columns), 6.4, 4.5 + legend_height
    figure = Figure(figsize=(columns * width, rows * height))
    shared = _styles(panels)
    for index, (panel, legend) in enumerate(zip(panels, legends, strict=True)):
        row, column = divmod(index, columns)
        corner = (column + 1.0 / width) / columns, (rows - row - 3.8 / height) / rows
        axes = figure.add_axes((*corner, 5.1 / width / columns, 3.2 / height / rows))
        lines = draw_panel(axes, panel, shared if len(shared) <= MOST_CURVES else _styles([panel]), scale)
        box = axes.legend(lines, legend, loc="upper left", bbox_to_anchor=(-0.12, -0.16), frameon=False, fontsize=9)
        for text in box.get_texts():
            text.set_parse_math(False)
    return figure


def line_styles(labels: Iterable[str]) -> dict[str, dict[str, str]]:
    """In the order of the labels' names, so that a method's colour follows neither its rank nor the task."""
    looks = itertools.cycle(itertools.product(DASHES, COLORS))
    return {
        label: {"linestyle": dash, "color": color}
        for label, (dash, color) in zip(sorted(set(labels)), looks, strict=False)
    }


def _styles(panels: Sequence[Panel]) -> dict[str, Any]:
    return line_styles(curve.label for panel in panels for curve in panel.curves)


def inline_svg(draw: Callable[[Axes], object]) -> str:
    """A small picture for a web page, without a background, and with text in the page's colour."""
    colors = dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), TEXT_COLOR
    )
    frame = {"axes.spines.top": False, "axes.spines.right": False, "axes.facecolor": "none", "figure.facecolor": "none"}
    options: dict[Any, Any] = colors | frame | {"svg.fonttype": "none", "font.size": 10}
    with matplotlib.rc_context(options):
        figure = Figure(figsize=(4.8, 3.1))
        draw(figure.add_axes((0.16, 0.15, 0.81, 0.82)))
        svg = encode_figure(figure, "svg").decode()
    # The groups' ids would repeat from picture to picture.
    svg = re.sub(r'(?s)<metadata>.*?</metadata>|(?<=<g) id="\w[\w.]*"', "", svg[svg.index("<svg") :])
    return svg.replace(TEXT_COLOR, "currentColor")


def _legend_text(curve: Curve) -> str:
    return f"{curve.label} ({curve.remark})" if curve.remark else curve.label


def encode_figure(figure: Figure, kind: str) -> bytes:
    """The same figure gives the same bytes: no date, and no random ids."""
    content, metadata = io.BytesIO(), {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    with matplotlib.rc_context({"svg.hashsalt": "dpi", "pdf.fonttype": 42}):
        figure.savefig(content, format=kind, dpi=130, metadata=metadata)
    return content.getvalue()


def encode_points(panels: Sequence[Panel]) -> bytes:
    """A CSV that `dpi plot` can read again. The panels share their axis."""
    rows = [
        (panel.title, curve.label, panel.metric, *point)
        for panel in panels
        for curve in panel.curves
        for point in zip(curve.positions, curve.means, curve.standard_errors, curve.seeds.tolist(), strict=True)
    ]
    return csv_text([("task", "label", "metric", panels[0].axis, "mean", "standard_error", "seeds"), *rows]).encode()
