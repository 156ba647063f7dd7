"""Rankings as text: for the terminal, CSV, Markdown and LaTeX."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dpi_cli.reports.markup import csv_text, latex_text, markdown_text, printable
from dpi_cli.reports.ranking import Ranking, Standing
from dpi_cli.reports.runs import is_gain
from dpi_cli.reports.statistics import CONFIDENCE, Estimate

LABEL_COLUMN = 1
KEY = (
    "Scores are each seed's last evaluation. SE: standard error. IQM: interquartile mean, which decides the rank. "
    f"Brackets hold {CONFIDENCE:.0%} bootstrap intervals over seeds, which are too narrow below about five seeds. "
    "P(better): the chance that a seed beats one of the group named. "
    "Steps and seconds to the threshold are medians over the seeds."
)


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the heading."""
    notes: list[str]


def number(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def with_interval(estimate: Estimate, form: str | None = None) -> str:
    value, low, high = (number(item) if form is None or math.isnan(item) else format(item, form) for item in estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def ranking_table(ranking: Ranking) -> Table:
    task, metric, _ = ranking.comparison
    title = f"{task}: {metric}, {'higher' if is_gain(metric) else 'lower'} is better"
    heading = ["#", "settings", "seeds", "diverged", "steps", "mean ± SE", "IQM", "P(better)"]
    heading += ["reached", "in steps", "in seconds"]
    places = {standing.label: place for place, standing in enumerate(ranking.standings, 1)}
    rows = [_cells(standing, places) for standing in ranking.standings]
    return Table(f"{title}; threshold {number(ranking.threshold)}", [heading, *rows], ranking.notes)


def _cells(standing: Standing, places: dict[str, int]) -> list[str]:
    runs, improvement = standing.statuses.total(), standing.improvement
    return [
        str(places[standing.label]),
        standing.label,
        str(runs) if standing.seeds == runs else f"{standing.seeds} of {runs}",
        str(standing.statuses["diverged"]),
        number(standing.steps),
        f"{number(standing.mean)} ± {number(standing.standard_error)}".removesuffix(" ± -"),
        with_interval(standing.interquartile_mean),
        "-" if math.isnan(improvement.value) else f"{with_interval(improvement, '.2f')} vs #{places[standing.rival]}",
        f"{standing.reached}/{standing.seeds}",
        number(standing.steps_to_threshold),
        number(round(standing.seconds_to_threshold, 2)),
    ]


def as_text(rankings: Sequence[Ranking]) -> str:
    """The settings come last, so that long ones leave the numbers in line."""
    blocks = []
    for title, rows, notes in map(ranking_table, rankings):
        labels = [row.pop(LABEL_COLUMN) for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([*map(str.rjust, row, widths), label]) for row, label in zip(rows, labels, strict=True)]
        blocks.append("\n".join(map(printable, [title, *lines, *notes])))
    return "\n\n".join([*blocks, KEY]) + "\n"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def as_markdown(rankings: Sequence[Ranking]) -> str:
    blocks = []
    for title, rows, notes in map(ranking_table, rankings):
        blocks += [f"## {markdown_text(title)}", markdown_table(rows), *map(markdown_text, notes)]
    return "\n\n".join([*blocks, KEY]) + "\n"


def as_latex(rankings: Sequence[Ranking]) -> str:
    """It needs no package."""
    lines = [f"% {KEY}"]
    for title, rows, notes in map(ranking_table, rankings):
        heading, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
        lines += [r"\begin{table*}", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}"]
        lines += [rf"\caption{{{latex_text(' '.join([f'{title}.', *notes]))}}}"]
        lines += [rf"\begin{{tabular}}{{rp{{10em}}{'r' * (len(rows[0]) - 2)}}}", r"\hline", heading, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def as_csv(rankings: Sequence[Ranking]) -> str:
    rows = [
        {
            "task": ranking.comparison.task,
            "metric": ranking.comparison.metric,
            "rank": place,
            "settings": standing.label,
            "seeds": standing.seeds,
            **{status: standing.statuses[status] for status in ("finished", "diverged", "failed", "unfinished")},
            "steps": standing.steps,
            "mean": standing.mean,
            "standard_error": standing.standard_error,
            **_bounds("iqm", standing.interquartile_mean),
            "compared_with": standing.rival,
            **_bounds("probability_of_improvement", standing.improvement),
            "threshold": ranking.threshold,
            "reached": standing.reached,
            "steps_to_threshold": standing.steps_to_threshold,
            "seconds_to_threshold": standing.seconds_to_threshold,
        }
        for ranking in rankings
        for place, standing in enumerate(ranking.standings, 1)
    ]
    return csv_text([rows[0], *(row.values() for row in rows)])


def _bounds(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
