"""Someone else's learning curves, from a CSV file."""

import collections
import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.reports.curves import Curve, Panel, average
from dpi_cli.reports.spreadsheet_numbers import Cell, read_numbers

MOST_BYTES = 50_000_000
MOST_TITLE_ROWS = 50
AXIS_COLUMNS = {
    "steps": ("steps", "step", "timesteps", "total_timesteps", "global_step", "env_steps"),
    "episodes": ("episodes", "episode"),
    "seconds": ("seconds", "time"),
    "iteration": ("iteration", "iterations"),
}
SCORE_COLUMNS = {"eval_cost": ("eval_cost", "cost"), "eval_return": ("eval_return", "return", "reward")}
ANY_SCORE_COLUMNS = ("mean", "value", "score")
TEXT_COLUMNS = ("task", "label", "metric", "seed")

Record = tuple[int, list[str]]
"""A line number, and the cells there."""


class Sheet(NamedTuple):
    names: list[str]
    records: list[Record]
    delimiter: str

    def column(self, name: str) -> list[Cell]:
        index = self.names.index(name) if name in self.names else len(self.names)
        return [Cell(line, cells[index] if index < len(cells) else "") for line, cells in self.records]


def read_panels(path: Path, axis: str, metrics: Sequence[str]) -> list[Panel]:
    """A panel for each `task` in the file, untitled if it names none. The score is the first of `metrics` found."""
    try:
        return _panels(_read_sheet(path, axis), path.stem, axis, metrics)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read_sheet(path: Path, axis: str) -> Sheet:
    if not path.is_file():
        raise UserError("there is no such file. Check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"it is larger than {MOST_BYTES // 10**6} MB. Keep fewer points.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise UserError("it is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for delimiter in ",;\t|":
        records = _records(text, delimiter)
        for _, (line, cells) in zip(range(MOST_TITLE_ROWS), records, strict=False):
            names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if sum(map(bool, names)) > 1 and any(name in AXIS_COLUMNS[axis] for name in names):
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise UserError(f"line {line} names two columns '{repeated[0]}'. Rename one.")
                return Sheet(names, [record for record in records if record[1] != cells], delimiter)
    raise UserError(f"no heading names a column '{axis}'. Begin it with '{axis},cost' or '{axis},return', or set --x.")


def _records(text: str, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"line {reader.line_num} is not CSV ({error}). Mend it.") from None


def _panels(sheet: Sheet, default_label: str, axis: str, metrics: Sequence[str]) -> list[Panel]:
    for line, cells in sheet.records:
        if any(cells[len(sheet.names) :]):
            raise UserError(f"line {line} has more cells than the heading. Write numbers as 1234.5, and quote commas.")
    candidates = {name: metric for metric in metrics for name in SCORE_COLUMNS.get(metric, (metric,))}
    if (score := next((name for name in (*candidates, *ANY_SCORE_COLUMNS) if name in sheet.names), None)) is None:
        raise UserError(f"no column holds the score. Name it one of: {', '.join([*candidates, *ANY_SCORE_COLUMNS])}.")
    position = next(name for name in AXIS_COLUMNS[axis] if name in sheet.names)
    columns = [sheet.column(name) for name in (position, score, "standard_error", "seeds")]
    numbers = read_numbers(columns, whole=[axis != "seconds", False, False, True], delimiter=sheet.delimiter)

    curves = collections.defaultdict(lambda: collections.defaultdict(dict))
    spellings: dict[str, str] = {}
    texts = zip(*(sheet.column(name) for name in TEXT_COLUMNS), strict=True)
    for (task, label, metric, seed), (where, *point) in zip(texts, zip(*numbers, strict=True), strict=True):
        if math.isnan(point[0]) or "total" in (_plain(label.text), _plain(seed.text)):
            continue  # a row without an evaluation, or a spreadsheet's sums
        if math.isnan(where):
            raise UserError(f"line {task.line} has a score and no {axis}. Fill it in, or delete the line.")
        name = spellings.setdefault(_plain(label.text), label.text)
        kind = (task.text, metric.text or candidates.get(score, ""), name or default_label)
        if curves[kind][seed.text].setdefault(where, point)[0] != point[0]:
            raise UserError(f"line {task.line} is a second score at {where:g} {axis}. Add a seed or a label column.")
    if not curves:
        raise UserError("it holds no scores. Put a row of numbers under the heading.")

    panels = collections.defaultdict(list)
    for (task, metric, label), seeds in curves.items():
        tables = [np.array([[where, *point] for where, point in sorted(points.items())]).T for points in seeds.values()]
        panels[task, metric].append(_curve(label, tables))
    return [Panel(task, axis, metric, found) for (task, metric), found in panels.items()]


def _plain(label: str) -> str:
    """Spellings that a person would take for the same label."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".")


def _curve(label: str, tables: Sequence[np.ndarray]) -> Curve:
    if len(tables) > 1:
        return average(label, [(table[0], table[1]) for table in tables])._replace(remark=f"{len(tables)} seeds")
    positions, means, errors, seeds = tables[0]
    return Curve(label, positions, means, errors, np.nan_to_num(seeds).astype(int))


def add_foreign_panels(panels: Sequence[Panel], foreign: Sequence[Panel], path: Path) -> list[Panel]:
    """Curves join the panel of their task. Those that name none join the only panel."""
    by_title = {panel.title: panel for panel in panels}
    for panel in foreign:
        if not panel.title and len(by_title) > 1:
            raise UserError(f"{path} could belong to any of {', '.join(by_title)}. Name one in a 'task' column.")
        title = panel.title or next(iter(by_title), "")
        host = by_title.get(title, panel._replace(metric=panel.metric or "score", curves=[]))
        if panel.metric not in ("", host.metric):
            raise UserError(f"{path} holds {panel.metric}, and the plot is of {host.metric}. Choose with --metric.")
        by_title[title] = host._replace(curves=host.curves + panel.curves)
    return list(by_title.values())
