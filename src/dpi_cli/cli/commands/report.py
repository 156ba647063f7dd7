"""Say which settings win, by how much and how surely, with statistics over seeds.

  dpi report runs/sweep
  dpi report runs/sweep --threshold 50 --out report.html --out table.tex
  dpi report runs/sweep sb3_logs wandb_export.csv

Runs that differ only in their seed form a row, and each task gets its own table.
"""

import argparse
import math
import sys
from pathlib import Path

from dpi_cli.cli.output_files import output_path, save
from dpi_cli.errors import UserError

FORMATS = {"txt": "text", "csv": "csv", "md": "markdown", "tex": "latex", "html": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources(parser, "+")
    parser.add_argument(
        "--out", action="append", metavar="FILE", help="also write .html, .csv, .md or .tex; repeatable"
    )
    parser.add_argument("--format", choices=FORMATS.values(), default="text", help="what to print (default: text)")
    parser.add_argument("--threshold", type=float, help="the score to reach (default: 90%% of the way to the best)")
    parser.add_argument("--baseline", metavar="SETTINGS", help="the row to improve on (default: the next in rank)")


def add_sources(parser: argparse.ArgumentParser, count: str) -> None:
    """The arguments that `dpi plot` shares."""
    parser.add_argument(
        "directories", nargs=count, metavar="DIR", help="a directory with runs at any depth, or another tool's file"
    )
    parser.add_argument("--metric", help="a metric in metrics.jsonl (default: the return, or else the cost)")
    parser.add_argument("--better", choices=("higher", "lower"), help="for a metric that declares no direction")


def source_paths(names: list[str], outputs: list[Path]) -> list[Path]:
    paths = [Path(name).expanduser() for name in names]
    for out in outputs:
        if any(out.resolve() == path.resolve() for path in paths):
            raise UserError(f"--out {out} would overwrite the curves that it reads. Choose another name.")
    return paths


def run(arguments: argparse.Namespace) -> int:
    outputs = [output_path(name, FORMATS) for name in arguments.out or ()]
    paths = source_paths(arguments.directories, [path for path, _ in outputs])
    if arguments.threshold is not None and not math.isfinite(arguments.threshold):
        raise UserError("--threshold must be a finite number.")

    from dpi_cli.reports import text_formats
    from dpi_cli.reports.finding import find_comparisons
    from dpi_cli.reports.markup import printable
    from dpi_cli.reports.report import make_report

    findings = find_comparisons(paths, arguments.metric, direction=arguments.better)
    report = make_report(findings, arguments.threshold, arguments.baseline)

    def render(kind: str) -> str:
        if kind == "html":
            from dpi_cli.reports.page import as_html

            return as_html(report)
        writers = {"csv": text_formats.as_csv, "markdown": text_formats.as_markdown, "latex": text_formats.as_latex}
        return writers.get(kind, text_formats.as_text)(report)

    print(render(arguments.format), end="")
    for message in report.left_out if arguments.format == "csv" else ():
        print(printable(message), file=sys.stderr)
    for path, suffix in outputs:
        save(path, render(FORMATS[suffix]).encode())
    return 0
