"""The numbers behind each claim of the papers, as Markdown tables."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from dpi_cli.reports.curves import group_curve
from dpi_cli.reports.groups import Comparison, Group
from dpi_cli.reports.markup import number, with_interval
from dpi_cli.reports.statistics import Estimate, estimate
from dpi_cli.reports.tables import markdown_table
from figures.aggregation import bound, excess_costs, exponent, regret_bound, theta_of
from figures.experiments import CPI, METHOD, NETWORK, NEURAL, NON_ROBUST, ONE_HOT, TRPO, VALUE_ITERATION

PAIRS = (
    (VALUE_ITERATION, CPI),
    (VALUE_ITERATION + ONE_HOT, CPI + ONE_HOT),
    (METHOD, TRPO),
    (METHOD, NON_ROBUST),
    (NETWORK, TRPO),
    (NEURAL, TRPO),
)
LEVEL_SHARE = 0.9
GRID_POINTS = 600

Curves = Float[np.ndarray, "*batch point"]


def speed_up(episodes: Curves, ours: Curves, other_episodes: Curves, theirs: Curves) -> Curves:
    """Their episodes over ours, to go most of the way in log cost to the lowest cost that both mean curves reach."""
    ours, theirs = np.log(ours), np.log(theirs)
    start, shared = np.minimum(ours[..., 0], theirs[..., 0]), np.maximum(ours.min(-1), theirs.min(-1))
    level = (start + LEVEL_SHARE * (shared - start))[..., None]
    # Where one never improves there is no such cost, and the one that does improve is infinitely faster.
    stuck = np.where(ours.min(-1) < theirs.min(-1), 1e9, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = other_episodes[(theirs <= level).argmax(-1)] / episodes[(ours <= level).argmax(-1)]
    return np.where(shared < start, ratio, stuck)


def compare(ours: Group, theirs: Group, worst: float) -> tuple[float, float, float, Estimate, Estimate]:
    """The shorter budget in episodes, both mean costs there, their ratio, and the speed-up. Above 1 favours ours."""
    (episodes, costs), (other_episodes, other_costs) = _seed_curves(ours, worst), _seed_curves(theirs, worst)
    # A seed fixes the MDP, the variants and the evaluation episodes, so the same seeds are resampled together.
    paired = [run.seed for run in ours.runs] == [run.seed for run in theirs.runs]
    budget = min(episodes[-1], other_episodes[-1])
    last = np.array([np.interp(budget, episodes, curve) for curve in costs])
    other_last = np.array([np.interp(budget, other_episodes, curve) for curve in other_costs])
    ratio = estimate(lambda own, other, axis: other.mean(axis) / own.mean(axis), last, other_last, paired=paired)

    def faster(own: np.ndarray, other: np.ndarray, axis: int) -> Curves:
        means = costs[own.astype(int)].mean(-2), other_costs[other.astype(int)].mean(-2)
        return speed_up(episodes, means[0], other_episodes, means[1])

    speed = estimate(faster, np.arange(len(costs)), np.arange(len(other_costs)), paired=paired)
    return budget, last.mean(), other_last.mean(), ratio, speed


def _seed_curves(group: Group, worst: float) -> tuple[Curves, Float[np.ndarray, "seed point"]]:
    """A seed that diverged or failed has the worst cost from there on."""
    episodes = np.linspace(0, group_curve(group, "episodes", worst).positions[-1], GRID_POINTS + 1)
    curves = [
        np.interp(
            episodes,
            run.counters["episodes"],
            np.nan_to_num(run.scores, nan=worst),
            right=None if run.status == "finished" else worst,
        )
        if run.scores.size
        else np.full(len(episodes), worst)
        for run in group.runs
    ]
    return episodes, np.array(curves)


def verdict(*ratios: Estimate) -> str:
    return ("not", "partly", "reproduced")[sum(ratio.low > 1 for ratio in ratios)]


def dual_policy_table(comparisons: Sequence[Comparison]) -> str:
    rows = [["panel", "line", "against", "seeds", "episodes", "costs there", "cost ratio", "speed-up", "verdict"]]
    for comparison in comparisons:
        groups = {group.label: group for group in comparison.groups}
        for ours, theirs in [(groups[ours], groups[theirs]) for ours, theirs in PAIRS if {ours, theirs} <= set(groups)]:
            budget, cost, other_cost, ratio, speed = compare(ours, theirs, comparison.worst)
            enough = min(len(ours.runs), len(theirs.runs)) >= 5
            rows.append(
                [
                    comparison.task,
                    ours.label,
                    theirs.label,
                    f"{len(ours.runs)}, {len(theirs.runs)}",
                    number(budget),
                    f"{number(cost)}, {number(other_cost)}",
                    *map(_ratio_text, (ratio, speed)),
                    verdict(ratio, speed) if enough else "too few seeds",
                ]
            )
    return markdown_table(rows)


def _ratio_text(ratio: Estimate) -> str:
    return with_interval(Estimate(*(float(f"{value:.3g}") for value in ratio))).replace("-", "∞")


def aggregation_table(comparisons: Sequence[Comparison]) -> str:
    rows = [
        [
            "panel",
            "line",
            "seeds",
            "last cost",
            "exponent of N",
            "most of Theorem 1's bound",
            "of Theorem 2's: N = 1, later",
        ]
    ]
    for comparison in comparisons:
        for group in comparison.groups:
            costs, theta = np.array([excess_costs(run) for run in group.runs]), theta_of(group)
            seeds, against_bound = np.arange(len(costs)), ["", ""]
            if comparison is comparisons[1]:
                rounds = np.arange(costs.shape[1]) + 1.0
                first, second = costs[0].cumsum() / rounds / regret_bound(rounds), costs[0] / bound(theta, rounds)
                against_bound = [f"{first.max():.2f}", f"{second[0]:.2f}, {second[1:].max():.2f}"]
            last = with_interval(estimate(np.mean, costs[:, -1]), ".3g")
            slope = with_interval(estimate(functools.partial(_mean_exponent, costs), seeds), ".2f")
            rows.append([comparison.task, group.label, str(len(costs)), last, slope, *against_bound])
    return markdown_table(rows)


def _mean_exponent(costs: Float[np.ndarray, "seed round"], seeds: np.ndarray, axis: int) -> Curves:
    return exponent(costs[seeds.astype(int)].mean(-2))
