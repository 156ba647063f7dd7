"""A report as one HTML file, which runs no script and fetches nothing."""

import importlib.resources
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dpi_cli.reports.curves import comparison_panel
from dpi_cli.reports.groups import Group, setting_text
from dpi_cli.reports.overview import Overview
from dpi_cli.reports.plots import COLORS, draw_panel, inline_svg, line_styles
from dpi_cli.reports.provenance import code_version, repeating_command
from dpi_cli.reports.ranking import Ranking
from dpi_cli.reports.report import Report, task_answer
from dpi_cli.reports.statistics import performance_profile
from dpi_cli.reports.tables import KEY, LABEL_COLUMN, Table, overview_table, published_table, ranking_table

MOST_PLOTS = 36
MOST_LINES = len(COLORS)
BORDERS = {"-": "solid", "--": "dashed", "-.": "dotted"}
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>dpi report</title>"""

Styles = Mapping[str, Mapping[str, Any]]


def as_html(report: Report) -> str:
    styles = line_styles(standing.label for ranking in report.rankings for standing in ranking.standings)
    style_sheet = importlib.resources.files("dpi_cli.reports").joinpath("page.css").read_text()
    parts = [HEAD, f"<style>\n{style_sheet}</style>", '<h1 id="top">dpi report</h1>']
    parts += [f'<p id="answer">{escape(report.answer())}</p>', _paragraphs(report.left_out, "note warning")]
    if len(report.rankings) > 1:
        parts.append(_index(report, styles))
    if report.overview:
        parts.append(_overview(report.overview, styles))
    parts += [_task(index, ranking, styles, len(report.rankings) > 1) for index, ranking in enumerate(report.rankings)]
    return "\n".join([*parts, f"<footer>{escape(KEY)}</footer>", "</html>\n"])


def _index(report: Report, styles: Styles) -> str:
    lines = [
        f'<li><a href="#task-{index + 1}">{escape(ranking.comparison.task)}</a>: '
        f"{''.join(_swatch(one.label, styles) for one in ranking.ranked[:1])}{escape(task_answer(ranking, True))}</li>"
        for index, ranking in enumerate(report.rankings)
    ]
    return "\n".join(["<nav><ul>", *lines, "</ul></nav>"])


def _overview(overview: Overview, styles: Styles) -> str:
    methods, table = overview.methods[:MOST_LINES], overview_table(overview)

    def draw_profiles(axes: Axes) -> None:
        highest = max(task.max() for method in methods for task in method.scores)
        levels = np.linspace(0, np.clip(1.02 * highest, 1.02, 2), 300)
        for method in methods:
            axes.plot(levels, 100 * performance_profile(method.scores, levels), **styles[method.label])
        axes.set(xlabel="normalised score", ylabel="seeds above that score (%)", ylim=(-2, 102))
        axes.grid(alpha=0.3)

    figure = _figure(inline_svg(draw_profiles), "Performance profiles. A line that lies above another is better.")
    return (
        f'<section id="overview"><h2>{escape(table.title)}</h2>\n{_table(table, styles)}\n'
        f'<div class="beside">{figure}<div>{_paragraphs(table.notes)}</div></div></section>'
    )


def _task(index: int, ranking: Ranking, styles: Styles, has_index: bool) -> str:
    table, back = ranking_table(ranking), '<a href="#top">top</a>' * has_index
    figure = _curves(ranking, styles) if index < MOST_PLOTS else _paragraphs(["For its plot, report this task alone."])
    origins = "\n".join(_origin(standing.group, styles) for standing in ranking.standings)
    parts = [f'<section id="task-{index + 1}"><h2>{escape(table.title)}{back}</h2>', _table(table, styles)]
    parts.append(f'<div class="beside">{figure}<div>{_paragraphs(table.notes)}<h3>How each row was made</h3>')
    parts.append(f"{origins}</div></div>")
    if published := published_table(ranking):
        parts += ["<h3>Published results</h3>", _table(published, styles), _paragraphs(published.notes)]
    return "\n".join([*parts, "</section>"])


def _curves(ranking: Ranking, styles: Styles) -> str:
    panel = comparison_panel(ranking.comparison, "steps", MOST_LINES)._replace(title="", threshold=ranking.threshold)
    rows = len(ranking.standings)
    caption = "The mean over seeds and its standard error" + f", for the best {MOST_LINES} rows" * (rows > MOST_LINES)
    return _figure(inline_svg(lambda axes: draw_panel(axes, panel, styles)), f"{caption}.")


def _origin(group: Group, styles: Styles) -> str:
    runs = group.runs
    facts = {
        "Command": repeating_command(runs),
        "Code": "\n".join(dict.fromkeys(code_version(run) for run in runs if run.summary)),
        "Directories" if runs[0].config else "Read from": "\n".join(dict.fromkeys(str(run.path) for run in runs)),
        "Settings": "\n".join(f"{name}={setting_text(value)}" for name, value in runs[0].settings.items()),
    }
    entries = "".join(f"<dt>{name}</dt><dd><pre>{escape(text)}</pre></dd>" for name, text in facts.items() if text)
    summary = f"<summary>{_swatch(group.label, styles)}{escape(group.label)}</summary>"
    return f"<details>{summary}<dl>{entries}</dl></details>"


def _table(table: Table, styles: Styles) -> str:
    heading, *rows = table.rows
    lines = [f'<div class="table"><table><thead><tr>{"".join(f"<th>{escape(name)}</th>" for name in heading)}</thead>']
    for row in rows:
        cells = list(map(escape, row))
        cells[LABEL_COLUMN] = _swatch(row[LABEL_COLUMN], styles) + cells[LABEL_COLUMN]
        named = zip(map(escape, heading), cells, strict=True)
        lines.append("<tr>" + "".join(f'<td data-heading="{name}">{cell}</td>' for name, cell in named) + "</tr>")
    return "\n".join([*lines, "</table></div>"])


def _swatch(label: str, styles: Styles) -> str:
    if not (style := styles.get(label)):
        return ""
    return f'<span class="swatch" style="border-top: 3px {BORDERS[style["linestyle"]]} {style["color"]}"></span>'


def _figure(svg: str, caption: str) -> str:
    return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"


def _paragraphs(texts: Iterable[str], kind: str = "note") -> str:
    return "".join(f'<p class="{kind}">{escape(text)}</p>' for text in texts)
