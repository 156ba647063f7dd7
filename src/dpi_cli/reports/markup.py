"""Users' text made harmless in each format."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any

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
