"""Rank runs by their settings, with statistics over seeds.

  dpi report runs/sweep
  dpi report runs/sweep --threshold 50 --out report.html --out table.tex

Runs that differ only in their seed form a group, and each task gets its own table.
"""

import argparse
import math

from dpi_cli.cli.output_files import output_path, save
from dpi_cli.errors import UserError, unknown_name

FORMATS = {"txt": "text", "csv": "csv", "md": "markdown", "tex": "latex", "html": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", nargs="+", metavar="DIR", help="a run, or a directory with runs at any depth")
    parser.add_argument(
        "--out", action="append", metavar="FILE", help="also write .html, .csv, .md or .tex; repeatable"
    )
    parser.add_argument("--format", choices=FORMATS.values(), default="text", help="what to print (default: text)")
    parser.add_argument("--metric", help="a figure in metrics.jsonl (default: eval_return, or else eval_cost)")
    parser.add_argument("--threshold", type=float, help="the score to reach (default: 90%% of the way to the best)")
    parser.add_argument("--baseline", metavar="SETTINGS", help="the group to improve on (default: the next in rank)")


def run(arguments: argparse.Namespace) -> int:
    outputs = [output_path(name, FORMATS) for name in arguments.out or ()]
    if arguments.threshold is not None and not math.isfinite(arguments.threshold):
        raise UserError("--threshold must be a finite number.")

    from dpi_cli.reports.groups import group_runs
    from dpi_cli.reports.runs import find_runs

    comparisons = group_runs(find_runs(arguments.directories, arguments.metric))
    labels = {group.label for comparison in comparisons for group in comparison.groups}
    if arguments.baseline is not None and arguments.baseline not in labels:
        raise unknown_name("--baseline", arguments.baseline, labels)

    from dpi_cli.reports import tables
    from dpi_cli.reports.ranking import rank

    rankings = [rank(comparison, arguments.threshold, arguments.baseline) for comparison in comparisons]

    def render(kind: str) -> str:
        if kind == "html":
            from dpi_cli.reports.page import as_html

            return as_html(rankings)
        writers = {"csv": tables.as_csv, "markdown": tables.as_markdown, "latex": tables.as_latex}
        return writers.get(kind, tables.as_text)(rankings)

    print(render(arguments.format), end="")
    for path, suffix in outputs:
        save(path, render(FORMATS[suffix]).encode())
    return 0
