"""Draw learning curves: the mean and standard error over seeds, a panel for each task.

  dpi plot runs/sweep --out curves.png
  dpi plot runs/sweep --x episodes --csv theirs.csv --out curves.pdf

A CSV needs a column for the x axis (steps, episodes or seconds) and one for the score (cost, return or value).
It may add label, seed, standard_error and task.
"""

import argparse
import sys
from pathlib import Path

from dpi_cli.cli.output_files import output_path, save
from dpi_cli.errors import UserError

MOST_PANELS = 36


def add_arguments(parser: argparse.ArgumentParser) -> None:
    axes = ("steps", "episodes", "seconds", "iteration")
    parser.add_argument("directories", nargs="*", metavar="DIR", help="a run, or a directory with runs at any depth")
    parser.add_argument("--out", required=True, metavar="FILE", help=".png, .pdf or .svg; .csv gives the points")
    parser.add_argument("--x", choices=axes, default="steps", help="the horizontal axis (default: steps)")
    parser.add_argument("--metric", help="a figure in metrics.jsonl (default: eval_return, or else eval_cost)")
    parser.add_argument("--scale", choices=("auto", "linear", "log"), default="auto", help="of the vertical axis")
    parser.add_argument("--csv", action="append", metavar="FILE", help="add someone else's curves; repeatable")


def run(arguments: argparse.Namespace) -> int:
    out, kind = output_path(arguments.out, ("png", "pdf", "svg", "csv"))
    named = [Path(name).expanduser() for name in arguments.directories]
    files = [path for path in named if path.is_file() and path.suffix.lower() in (".csv", ".tsv")]
    directories = [path for path in named if path not in files]
    files += [Path(name).expanduser() for name in arguments.csv or ()]
    if not directories and not files:
        raise UserError("Name what to draw: a directory of runs, or --csv FILE.")
    if any(out.resolve() == path.resolve() for path in files):
        raise UserError(f"--out {out} would overwrite the curves that it reads. Choose another name.")

    from dpi_cli.reports.curves import comparison_panel
    from dpi_cli.reports.foreign_curves import add_foreign_panels, read_panels
    from dpi_cli.reports.groups import group_runs
    from dpi_cli.reports.markup import printable
    from dpi_cli.reports.runs import find_runs

    comparisons = group_runs(find_runs(directories, arguments.metric), join_budgets=True)
    panels = [comparison_panel(comparison, arguments.x) for comparison in comparisons]
    metrics = (
        [arguments.metric] if arguments.metric else [*(panel.metric for panel in panels), "eval_return", "eval_cost"]
    )
    for path in files:
        panels = add_foreign_panels(panels, read_panels(path, arguments.x, metrics), path)
    if not (panels := [panel for panel in panels if panel.curves]):
        raise UserError("No run has been evaluated yet. Wait for the first rows of metrics.jsonl.")
    for note in (note for comparison in comparisons for group in comparison.groups for note in group.notes):
        print(printable(note), file=sys.stderr)

    from dpi_cli.reports.plots import MOST_CURVES, encode_figure, encode_points, plot_panels

    if kind != "csv" and (len(panels) > MOST_PANELS or max(len(panel.curves) for panel in panels) > MOST_CURVES):
        raise UserError(
            f"A picture holds at most {MOST_PANELS} tasks of {MOST_CURVES} curves. Name fewer runs, or use dpi report."
        )
    save(out, encode_points(panels) if kind == "csv" else encode_figure(plot_panels(panels, arguments.scale), kind))
    return 0
