"""Numbers as spreadsheets write them. One file has one decimal mark, and where that is in doubt nothing is guessed."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from dpi_cli.errors import UserError

MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
OTHER_MARK = {".": ",", ",": "."}
SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
FORMS = {
    mark: re.compile(rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}{SPACERS}]\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, other in OTHER_MARK.items()
}


class Cell(NamedTuple):
    line: int
    text: str


def read_numbers(columns: Sequence[Sequence[Cell]], whole: Sequence[bool], delimiter: str) -> list[list[float]]:
    """NaN for an empty cell. `whole` marks the columns of counts, in which 10,000 is never ten."""
    cells = {cell.text: cell for column in reversed(columns) for cell in reversed(column)}
    readings = {mark: {text: _read(text, mark) for text in cells} for mark in FORMS}
    failures = {mark: [cells[text] for text, value in readings[mark].items() if value is None] for mark in FORMS}
    mark = min(FORMS, key=lambda mark: len(failures[mark]))
    if failures[mark]:
        line, text = min(failures[mark])
        raise UserError(f"line {line} has '{text}' where a number belongs. Write numbers as 1234.5.")
    if not failures[","] and mark == ".":
        for column, is_whole in zip(columns, whole, strict=True):
            for line, text in column:
                doubtful = "," in text and not is_whole if delimiter != ";" else re.search(r"[.,]", text)
                if doubtful and text.lower() not in MISSING:
                    raise UserError(f"'{text}' in line {line} can be read in two ways. Write 1234 or 1.2340.")
    return [[readings[mark][cell.text] or 0.0 for cell in column] for column in columns]


def _read(text: str, mark: str) -> float | None:
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING:
        return math.nan
    if not FORMS[mark].fullmatch(text):
        return None
    try:
        value = float(re.sub(f"[{OTHER_MARK[mark]}{SPACERS}]", "", text).replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
