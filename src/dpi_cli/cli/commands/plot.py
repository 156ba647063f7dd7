"""Draw learning curves: the mean and standard error over seeds, a panel for each task.

  dpi plot runs/sweep --out curves.png
  dpi plot runs/sweep --x episodes --csv theirs.csv --out curves.pdf

A CSV needs a column for the x axis (steps, episodes or seconds) and one for the score (cost, return or value).
It may add label, seed, standard_error and task.
Stable-Baselines3's logs and Weights & Biases exports are read as they are.
"""

import argparse
import sys

from dpi_cli.cli.commands.report import add_sources, source_paths
from dpi_cli.cli.output_files import output_path, save
from dpi_cli.errors import UserError

MOST_PANELS = 36


def add_arguments(parser: argparse.ArgumentParser) -> None:
    axes = ("steps", "episodes", "seconds", "iteration")
    add_sources(parser, "*")
    parser.add_argument("--out", required=True, metavar="FILE", help=".png, .pdf or .svg; .csv gives the points")
    parser.add_argument("--x", choices=axes, default="steps", help="the horizontal axis (default: steps)")
    parser.add_argument("--scale", choices=("auto", "linear", "log"), default="auto", help="of the vertical axis")
    parser.add_argument("--csv", action="append", metavar="FILE", help="add someone else's curves; repeatable")


def run(arguments: argparse.Namespace) -> int:
    out, kind = output_path(arguments.out, ("png", "pdf", "svg", "csv"))
    if not (paths := source_paths([*arguments.directories, *(arguments.csv or ())], [out])):
        raise UserError("Name what to draw: a directory of runs, or --csv FILE.")

    from dpi_cli.reports.curves import comparison_panel
    from dpi_cli.reports.finding import find_comparisons
    from dpi_cli.reports.markup import printable

    comparisons, left_out = find_comparisons(paths, arguments.metric, arguments.x, arguments.better, join_budgets=True)
    panels = [comparison_panel(comparison, arguments.x) for comparison in comparisons]
    if not (panels := [panel for panel in panels if panel.curves]):
        raise UserError("No run has been evaluated yet. Wait for the first rows of metrics.jsonl.")
    notes = [note for comparison in comparisons for group in comparison.groups for note in group.notes]
    for note in (*left_out, *notes):
        print(printable(note), file=sys.stderr)

    from dpi_cli.reports.plots import MOST_CURVES, encode_figure, encode_points, plot_panels

    if kind != "csv" and (len(panels) > MOST_PANELS or max(len(panel.curves) for panel in panels) > MOST_CURVES):
        raise UserError(
            f"A picture holds at most {MOST_PANELS} tasks of {MOST_CURVES} curves. Name fewer runs, or use dpi report."
        )
    save(out, encode_points(panels) if kind == "csv" else encode_figure(plot_panels(panels, arguments.scale), kind))
    return 0
