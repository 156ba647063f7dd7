"""A report for the terminal, and as CSV, Markdown and LaTeX."""

import math
import textwrap
from typing import Any

from dpi_cli.reports.markup import csv_text, latex_text, markdown_text, printable
from dpi_cli.reports.provenance import code_version, repeating_command
from dpi_cli.reports.ranking import Ranking, Standing
from dpi_cli.reports.report import Report, task_answer
from dpi_cli.reports.statistics import Estimate, standard_error
from dpi_cli.reports.tables import KEY, LABEL_COLUMN, all_tables, markdown_table

WIDTH = 120


def _opening(report: Report) -> list[str]:
    tasks = [f"{one.comparison.task}: {task_answer(one, brief=True)}" for one in report.rankings]
    return [report.answer(), *(tasks if len(tasks) > 1 else ()), *report.left_out]


def as_text(report: Report) -> str:
    """The settings come last, so that long ones leave the numbers in line."""
    blocks = [_opening(report)]
    for title, rows, notes in all_tables(report):
        labels = [row.pop(LABEL_COLUMN) for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([*map(str.rjust, row, widths, strict=True), label])
            for row, label in zip(rows, labels, strict=True)
        ]
        blocks.append([title, *lines, *notes])
    blocks.append(textwrap.wrap(KEY, WIDTH))
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks) + "\n"


def as_markdown(report: Report) -> str:
    blocks = list(map(markdown_text, _opening(report)))
    for title, rows, notes in all_tables(report):
        blocks += [f"## {markdown_text(title)}", markdown_table(rows), *map(markdown_text, notes)]
    return "\n\n".join([*blocks, KEY]) + "\n"


def as_latex(report: Report) -> str:
    """It needs no package."""
    lines = [f"% {latex_text(line)}" for line in (*_opening(report), KEY)]
    for title, rows, notes in all_tables(report):
        heading, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
        lines += [r"\begin{table*}", r"\centering\scriptsize\setlength{\tabcolsep}{3pt}"]
        lines += [rf"\caption{{{latex_text(' '.join([f'{title}.', *notes]))}}}"]
        lines += [rf"\begin{{tabular}}{{rp{{10em}}{'r' * (len(rows[0]) - 2)}}}", r"\hline", heading, r"\hline"]
        lines += [*body, r"\hline", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def as_csv(report: Report) -> str:
    rows = [_record(ranking, standing) for ranking in report.rankings for standing in ranking.standings]
    names = dict.fromkeys(name for row in rows for name in row)
    return csv_text([names, *([row.get(name, math.nan) for name in names] for row in rows)])


def _record(ranking: Ranking, standing: Standing) -> dict[str, Any]:
    runs, scores = standing.group.runs, standing.scores
    statuses = [run.status for run in runs]
    return {
        "task": ranking.comparison.task,
        "metric": ranking.comparison.metric,
        "rank": standing.place or math.nan,
        "settings": standing.label,
        "seeds": len(scores),
        **{status: statuses.count(status) for status in ("finished", "diverged", "failed", "unfinished")},
        "steps": standing.steps,
        "mean": scores.mean() if scores.size else math.nan,
        "standard_error": standard_error(scores),
        **_bounds("iqm", standing.interquartile_mean),
        "compared_with": standing.rival,
        **_bounds("probability_of_improvement", standing.improvement),
        "threshold": ranking.threshold,
        "reached": standing.reached,
        "steps_to_threshold": standing.steps_to_threshold,
        "seconds_to_threshold": standing.seconds_to_threshold,
        "failed_episode_share": standing.failures,
        "episodes": "evaluation" if standing.group.evaluated else "training",
        "command": repeating_command(runs),
        "code": "; ".join(dict.fromkeys(code_version(run) for run in runs if run.summary)),
        **{f"mean_{name}": value for name, value in standing.readouts.items()},
    }


def _bounds(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
