"""Numbers and names as a reader sees them, and users' text made harmless in each format."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any

from dpi_cli.reports.statistics import Estimate

LATEX_NAMES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
} | {character: f"\\{character}" for character in "&%$#_{}"}


def number(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def with_interval(estimate: Estimate, form: str | None = None) -> str:
    value, low, high = (number(item) if form is None or math.isnan(item) else format(item, form) for item in estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def metric_name(metric: str) -> str:
    """`eval_cost` is `cost`, and `test_cost` is `cost on the test variants`."""
    name = re.sub("^(eval|test)_", "", metric).replace("_", " ")
    return f"{name} on the test variants" if metric.startswith("test_") else name


def printable(text: str) -> str:
    """On one line, and without codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    # An underscore within a word is no markup, and setting names are full of them.
    return re.sub(r"([\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def latex_text(text: str) -> str:
    return "".join(LATEX_NAMES.get(character, character) for character in printable(text))


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run these as formulas.
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
    return "" if math.isnan(value) else f"{value:.10g}"
