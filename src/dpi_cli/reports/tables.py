"""A report's tables, as cells of text that every format shares."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dpi_cli.reports.markup import markdown_text, number, with_interval
from dpi_cli.reports.overview import Overview
from dpi_cli.reports.published import published_beside
from dpi_cli.reports.ranking import Ranking, Standing
from dpi_cli.reports.report import Report, threshold_explanation
from dpi_cli.reports.statistics import CONFIDENCE, Estimate, performance_profile, standard_error

LABEL_COLUMN = 1
MOST_READOUTS = 6
PROFILE_LEVELS = (0.5, 0.9)
KEY = (
    "Scores are each seed's last evaluation. IQM: interquartile mean, which decides the rank. SE: standard error. "
    f"Brackets hold {CONFIDENCE:.0%} intervals over seeds. "
    "P(better): the chance that a seed beats one of the row named. "
    "Steps and seconds to the threshold are medians over the seeds, and seconds leave compiling out."
)


class Table(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the heading. Each begins with its place, its label and the score that decides."""
    notes: list[str]


def all_tables(report: Report) -> Iterator[Table]:
    if report.overview:
        yield overview_table(report.overview)
    for ranking in report.rankings:
        yield ranking_table(ranking)
        if table := published_table(ranking):
            yield table


def overview_table(overview: Overview) -> Table:
    places = {method.label: place for place, method in enumerate(overview.methods, 1)}
    heading = ["#", "settings", "normalised IQM", "P(better)", "first on", *(f"above {at}" for at in PROFILE_LEVELS)]
    rows = [
        [
            str(places[method.label]),
            method.label,
            with_interval(method.interquartile_mean, ".2f"),
            _improvement(method.improvement, places.get(method.rival)),
            f"{method.first_places}/{len(overview.tasks)}",
            *(f"{share:.0%}" for share in performance_profile(method.scores, np.array(PROFILE_LEVELS))),
        ]
        for method in overview.methods
    ]
    explanation = (
        "A normalised score is 0 for a task's initial policies and 1 for its best row. Its interval is from a "
        "bootstrap within each task. 'above' is the share of seeds past that score."
    )
    return Table(f"Across {len(overview.tasks)} tasks", [heading, *rows], [explanation, *overview.notes])


def ranking_table(ranking: Ranking) -> Table:
    comparison, standings = ranking.comparison, ranking.standings
    places = {standing.label: standing.place for standing in standings}
    readouts = list(dict.fromkeys(name for standing in standings for name in standing.readouts))[:MOST_READOUTS]
    has_failures = any(standing.failures for standing in standings)

    def cells(standing: Standing) -> dict[str, str]:
        seeds, runs = len(standing.scores), standing.group.runs
        mean = f"{number(standing.scores.mean() if seeds else math.nan)} ± {number(standard_error(standing.scores))}"
        return {
            "#": str(standing.place or "-"),
            "settings": standing.label,
            "IQM": with_interval(standing.interquartile_mean),
            "P(better)": _improvement(standing.improvement, places.get(standing.rival)),
            "mean ± SE": mean.removesuffix(" ± -"),
            "seeds": str(seeds) if seeds == len(runs) else f"{seeds} of {len(runs)}",
            "diverged": str(sum(run.status == "diverged" for run in runs)),
            **({"failed episodes": f"{standing.failures:.0%}"} if has_failures else {}),
            "steps": number(standing.steps),
            "reached": f"{standing.reached}/{seeds}",
            "in steps": number(standing.steps_to_threshold),
            "in seconds": number(round(standing.seconds_to_threshold, 2)),
            **{name.replace("_", " "): number(standing.readouts.get(name, math.nan)) for name in readouts},
        }

    rows = list(map(cells, standings))
    title = f"{comparison.task}: {comparison.metric}, {comparison.direction or 'lower'} is better".removeprefix(": ")
    notes = [threshold_explanation(ranking), *ranking.notes]
    return Table(title, [list(rows[0]), *(list(row.values()) for row in rows)], notes)


def published_table(ranking: Ranking) -> Table | None:
    if (published := published_beside(ranking)) is None:
        return None
    rows = [
        ["", result.label, number(result.mean), number(result.steps), str(result.seeds or "-"), result.source]
        for result in published.results
    ]
    heading = ["", "method", "mean return", "steps", "seeds", "source"]
    return Table(f"{ranking.comparison.task}: published results", [heading, *rows], published.notes)


def _improvement(chance: Estimate, rival_place: int | None) -> str:
    return "-" if math.isnan(chance.value) else f"{with_interval(chance, '.2f')} vs #{rival_place}"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])
