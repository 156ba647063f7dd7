"""Finding the table in a CSV file: its delimiter, its heading, and which of its rows hold data."""

import csv
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dpi_cli.errors import UserError
from dpi_cli.tables import cells
from dpi_cli.tables.table import Table

MOST_BYTES = 250_000_000
MOST_CELLS = 40_000_000
MOST_COLUMNS = 5000
MOST_TITLE_ROWS = 100
DELIMITERS = ",;\t|"
SPARE_COLUMNS = 2
"""Read beyond the heading's, to notice a row with too many cells."""
VALUE = re.compile(r"(?!1/[^\W\d])[+\-\N{MINUS SIGN}]?[.,]?\d")
"""How a number or a date begins, and a unit such as 1/s does not."""
COMMENT = r"^#([^A-Z]|[A-Z][a-z]|$)"
"""Not a spreadsheet's #N/A or #DIV/0!."""
SUMS = r"(?i)^((grand |sub)?totals?|sum):?$"


class _Heading(NamedTuple):
    row: int
    delimiter: str
    names: list[str]


def read_table(path: Path, expected: Collection[str]) -> Table:
    """The heading is the row that holds the most of the `expected` names.

    Titles above it, a row of units, empty rows, comments, repeated headings and rows of sums are passed over.
    """
    *lines, rest = (_text(path) + "\n").split("\n", MOST_TITLE_ROWS)
    heading = _heading(lines, {cells.plain_name(name) for name in expected})
    if heading is None:
        raise UserError(
            f"{path}: no heading names a column {' or '.join(map(repr, list(expected)[:6]))}. "
            "Put the columns' names in the first row, with commas between them."
        )
    width = len(heading.names)
    if width > MOST_COLUMNS or width * (len(lines) + rest.count("\n")) > MOST_CELLS:
        limits = f"{MOST_COLUMNS:,} columns or {MOST_CELLS:,} cells"
        raise UserError(f"{path}: it has more than {limits}. Keep fewer rows or columns.")
    # A heading of our own sets the width, whatever the first row holds.
    own_heading = heading.delimiter.join(map(str, range(width + SPARE_COLUMNS)))
    content = "\n".join([own_heading, *lines[heading.row :], rest]).encode()
    del rest
    frame = _data_rows(_frame(path, content, heading), heading)
    if (wide := frame.filter(pl.any_horizontal(pl.nth(range(width, width + SPARE_COLUMNS)) != ""))).height:
        raise UserError(
            f"{path}: row {wide['row'][0]} has more cells than the heading. Write numbers as 1234.5, and quote commas."
        )
    units = [cells.split_unit(name)[1] for name in heading.names]
    if frame.height and _is_units(first := frame.row(0)[:width]):
        units, frame = [cell.strip("()[] ") or unit for cell, unit in zip(first, units, strict=True)], frame[1:]
    titles, rows = tuple(lines[: heading.row - 1]), frame["row"].to_numpy()
    return Table(path, tuple(heading.names), tuple(units), titles, rows, heading.delimiter, frame[:, :width])


def _text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path}: it is larger than {MOST_BYTES // 10**6} MB. Keep fewer rows or columns.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError:
        raise UserError(f"{path}: it is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _heading(lines: list[str], expected: set[str]) -> _Heading | None:
    def merit(heading: _Heading) -> tuple[int, bool]:
        names = {cells.plain_name(form) for name in heading.names for form in (name, cells.split_unit(name)[0])}
        return len(names & expected), sum(map(bool, heading.names)) > 1

    candidates = [
        _Heading(row, delimiter, [name.strip() for name in names])
        for row, line in enumerate(lines, 1)
        if len(line) < csv.field_size_limit()
        for delimiter in DELIMITERS
        for names in csv.reader([line.lstrip("# ")], delimiter=delimiter, skipinitialspace=True)
        if not _is_data(names)
    ]
    best = max(candidates, key=merit, default=None)
    return best if best and merit(best)[0] else None


def _is_data(row: list[str]) -> bool:
    """Passing these over keeps the search short."""
    return all(VALUE.match(cell) for cell in row)


def _frame(path: Path, content: bytes, heading: _Heading) -> pl.DataFrame:
    content = re.sub(rb'(?<=[,;\t|]) +(?=")', b"", content) if b' "' in content else content
    try:
        frame = pl.read_csv(content, separator=heading.delimiter, infer_schema=False, truncate_ragged_lines=True)
    except pl.exceptions.PolarsError:
        odd = (row for row, line in enumerate(content.split(b"\n"), heading.row) if line.count(b'"') % 2)
        place = f"row {row}" if (row := next(odd, None)) else "a row"
        raise UserError(f"{path}: {place} has a stray quotation mark. Remove it, or quote the whole cell.") from None
    row = pl.int_range(pl.len()) + heading.row + 1
    return frame.select(pl.all().fill_null("").str.strip_chars(), row=row)


def _data_rows(frame: pl.DataFrame, heading: _Heading) -> pl.DataFrame:
    text = pl.exclude("row")
    is_heading = pl.all_horizontal(pl.nth(index) == name for index, name in enumerate(heading.names))
    is_empty, is_comment = pl.all_horizontal(text == ""), pl.first().str.contains(COMMENT)
    is_sums = pl.any_horizontal(pl.nth(0, 1).str.contains(SUMS))
    return frame.filter(~(is_heading | is_empty | is_comment | is_sums))


def _is_units(row: tuple[str, ...]) -> bool:
    return not any(VALUE.match(cell) for cell in row)
