"""Named columns of text, read as numbers or times on request. A cell that could mean two things is refused."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import polars as pl
from jaxtyping import Float, Int

from dpi_cli.errors import UserError, unknown_name
from dpi_cli.tables import cells

LATEST_SECONDS = 1e11
"""A clock that reads more counts in a smaller unit: this is the year 5138 in seconds since 1970."""
SPREADSHEET_DATE = r"^[3-6]\d{4}[.,]\d{5}"
"""Days since 1900 with a time of day, which look like seconds."""
ROWS_OF_EVIDENCE = 2000


@dataclasses.dataclass(frozen=True)
class Table:
    """A column answers to its name in any letter case, with or without the unit in its heading."""

    path: Path
    names: tuple[str, ...]
    """The headings, as written."""
    units: tuple[str, ...]
    """From the row of units or the headings. Empty where there is none."""
    titles: tuple[str, ...]
    """The lines above the heading."""
    rows: Int[np.ndarray, " row"]
    """Where each row is in the file, counted from 1 as a spreadsheet does."""
    delimiter: str
    frame: pl.DataFrame

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column."""
        return next((name for name in names if self._matches(name)), None)

    def unit(self, name: str) -> str:
        return self.units[self._index(name)]

    def texts(self, name: str) -> list[str]:
        return self.frame.to_series(self._index(name)).to_list()

    def numbers(self, name: str, required: bool = False, whole: bool = False) -> Float[np.ndarray, " row"]:
        """NaN for an empty cell, unless `required`. In a column of `whole` numbers, 10,000 is never ten."""
        text = self._present(name, required)
        point = text.cast(pl.Float64, strict=False)
        if self.delimiter != ";" and point.null_count() == text.null_count() and point.is_finite().all():
            return point.to_numpy(writable=True)
        point, comma = (cells.as_numbers(text, mark) for mark in ".,")
        readings = self._fullest(name, text, [point, comma], "a number", "Write numbers as 1234.5.")
        if len(readings) > 1 and whole:
            readings = [reading for reading in readings if (reading % 1 == 0).all()] or readings
        if len(readings) > 1 and self._decimal_mark:
            readings = [point if self._decimal_mark == "." else comma]
        elif len(readings) > 1 and whole and self.delimiter != ";":
            readings = [point]
        return self._only(name, text, readings, "Write 1234 or 1.2340.")

    def seconds(self, name: str, required: bool = False) -> Float[np.ndarray, " row"]:
        """Numbers are converted from the column's unit. Dates and times of day are counted from the first."""
        text = self._present(name, required)
        if text.drop_nulls().head(1).str.contains(r"\d:\d|\d[-/. ]\w+[-/. ]\d{4}|^\d{4}[-/]").any():
            remedy = "Write times as 2024-01-31 13:45:00, or in seconds."
            readings = self._fullest(name, text, cells.as_elapsed_seconds(text), "a time", remedy)
            return self._only(name, text, readings, remedy)
        unit, suffix = cells.plain_name(self.unit(name)).strip("_"), cells.plain_name(name).rpartition("_")[2]
        if unit not in cells.SECONDS_IN and unit not in cells.MISSING:
            raise UserError(f"{self.path}: the unit of '{name}' is '{self.unit(name)}'. Use s, ms, us, min or h.")
        factor = cells.SECONDS_IN.get(unit, cells.SECONDS_IN.get(suffix))
        if factor is None and text.drop_nulls().head(5).str.contains(SPREADSHEET_DATE).any():
            raise self.error(0, f"has a time in days or in seconds. Name the column '{name} (days)' or '{name} (s)'.")
        seconds = self.numbers(name, required) * (factor or 1.0)
        if (late := np.flatnonzero(seconds > LATEST_SECONDS)).size:
            raise self.error(
                late[0], f"has a time too large for seconds. Give its unit: name the column '{name} (ms)'."
            )
        return seconds

    def error(self, index: int | np.integer, complaint: str) -> UserError:
        """`complaint` goes on from "row 7", and ends with the remedy."""
        return UserError(f"{self.path}: row {self.rows[index]} {complaint}")

    def _matches(self, name: str) -> list[int]:
        """An exact spelling wins, so that `t` and `T` can be two columns."""
        for spell in (str, cells.plain_name):
            for headings in (self.names, [cells.split_unit(heading)[0] for heading in self.names]):
                if found := [index for index, heading in enumerate(headings) if spell(heading) == spell(name)]:
                    return found
        return []

    def _index(self, name: str) -> int:
        if not (found := self._matches(name)):
            raise UserError(f"{self.path}: {unknown_name('column', name, filter(None, self.names))}")
        if len(found) > 1:
            raise UserError(f"{self.path}: two columns are named '{name}'. Rename one.")
        return found[0]

    def _present(self, name: str, required: bool) -> pl.Series:
        text = cells.without_missing(self.frame.to_series(self._index(name)))
        if required and text.has_nulls():
            raise self.error(text.is_null().arg_true()[0], f"has no value for '{name}'. Fill it in, or delete the row.")
        return text

    def _fullest(
        self, name: str, text: pl.Series, readings: list[pl.Series], kind: str, remedy: str
    ) -> list[pl.Series]:
        """The readings that leave no cell unread."""
        best = min(readings, key=pl.Series.null_count, default=text.clear(len(text)))
        if (unread := (best.is_null() & text.is_not_null()).arg_true()).len():
            raise self.error(unread[0], f"has '{text[unread[0]][:40]}' under '{name}', where {kind} belongs. {remedy}")
        return [reading for reading in readings if reading.null_count() == text.null_count()]

    def _only(self, name: str, text: pl.Series, readings: list[pl.Series], remedy: str) -> Float[np.ndarray, " row"]:
        for other in readings[1:]:
            if (unlike := (other != readings[0]).arg_true()).len():
                doubt = f"has '{text[unlike[0]]}' under '{name}', which can be read in two ways."
                raise self.error(unlike[0], f"{doubt} {remedy}")
        return readings[0].to_numpy(writable=True)

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """The one that the file's columns of numbers agree on, if any of them can be read with only one."""
        marks = set()
        for column in self.frame.head(ROWS_OF_EVIDENCE):
            text = cells.without_missing(column).drop_nulls()
            fitting = [mark for mark in ".," if not cells.as_numbers(text, mark).has_nulls()]
            marks.update(fitting if len(fitting) == 1 else ())
        return marks.pop() if len(marks) == 1 else None
