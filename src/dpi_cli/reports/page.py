"""Rankings and their plots as one HTML file, which runs no script and fetches nothing."""

import base64
from collections.abc import Sequence
from html import escape

from dpi_cli.reports.curves import comparison_panel
from dpi_cli.reports.plots import COLORS, encode_figure, plot_panels
from dpi_cli.reports.ranking import Ranking
from dpi_cli.reports.tables import KEY, ranking_table

MOST_PLOTS = 16
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>dpi report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: auto; padding: 1rem; }
h2 { font-size: 1.15rem; margin-top: 2.5rem; overflow-wrap: anywhere; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #ddd; text-align: right; white-space: nowrap; }
tr > :nth-child(2) { text-align: left; white-space: normal; min-width: 12rem; }
.note { color: #8a4b00; margin: .3rem 0; }
img { max-width: 100%; }
</style>
<h1>dpi report</h1>"""


def as_html(rankings: Sequence[Ranking], axis: str = "steps") -> str:
    parts = [HEAD, f"<p>{escape(KEY)} Plots show the mean and its standard error.</p>"]
    for index, ranking in enumerate(rankings):
        title, (heading, *rows), notes = ranking_table(ranking)
        parts += [f"<h2>{escape(title)}</h2>", '<div class="table"><table>', _row(heading, "th")]
        parts += [*(_row(row, "td") for row in rows), "</table></div>"]
        parts += [f'<p class="note">{escape(note)}</p>' for note in notes]
        parts.append(_plot(ranking, axis) if index < MOST_PLOTS else "<p>For its plot, report this task alone.</p>")
    return "\n".join([*parts, "</html>\n"])


def _row(cells: Sequence[str], tag: str) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def _plot(ranking: Ranking, axis: str) -> str:
    panel = comparison_panel(ranking.comparison, axis, most=len(COLORS))
    if len(ranking.standings) > len(COLORS):
        panel = panel._replace(title=f"{panel.title}: the best {len(COLORS)} of {len(ranking.standings)}")
    picture = base64.b64encode(encode_figure(plot_panels([panel]), "svg")).decode()
    return f'<img alt="Learning curves on {escape(panel.title)}" src="data:image/svg+xml;base64,{picture}">'
