"""Statistics over seeds, after Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice".

Percentile intervals are far too narrow for two to five seeds, so those of a report rest on Student's t or a score test.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float

RESAMPLES = 2000
CONFIDENCE = 0.95
UPPER_TAIL = (1 + CONFIDENCE) / 2

Scores = Float[np.ndarray, " seed"]


class Estimate(NamedTuple):
    """NaN stands for what too few seeds cannot tell."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def standard_error(scores: Scores) -> float:
    return float(scores.std(ddof=1) / math.sqrt(len(scores))) if len(scores) > 1 else math.nan


def interquartile_mean(scores: Scores) -> Estimate:
    """With the interval of Tukey and McLaughlin (1963), whose standard error is as in Yuen (1974)."""
    cut = len(scores) // 4
    middle = np.sort(scores)[cut : len(scores) - cut]
    if (kept := len(middle)) < 2:
        return Estimate(*middle.tolist())
    winsorized = np.clip(scores, middle[0], middle[-1])
    error = math.sqrt(winsorized.var() * len(scores) / (kept * (kept - 1)))
    return _t_interval(float(middle.mean()), error, kept - 1)


def stratified_interquartile_mean(tasks: Sequence[Scores]) -> Estimate:
    """Over the seeds of all tasks, in which every task weighs the same however many seeds it has.

    The interval is Student's t on the standard error of a bootstrap within each task. That draws n - 1 of a task's n
    seeds, which makes the variance unbiased (Rao and Wu 1988).
    """
    scores = np.concatenate(tasks)
    order, cut = np.argsort(scores), len(scores) // 4 / len(scores)

    def trimmed_mean(weights: Sequence[Float[np.ndarray, "*draw seed"]]) -> Any:
        mass = np.clip(np.concatenate(weights, -1)[..., order].cumsum(-1) / len(tasks), cut, 1 - cut)
        return np.diff(mass, prepend=cut) @ scores[order] / (1 - 2 * cut)

    uniform = [np.full(len(task), 1 / len(task)) for task in tasks]
    value = float(trimmed_mean(uniform))
    if min(map(len, tasks)) < 2:
        return Estimate(value)
    generator = np.random.default_rng(0)
    draws = [generator.multinomial(len(task) - 1, task, RESAMPLES) / (len(task) - 1) for task in uniform]
    return _t_interval(value, float(trimmed_mean(draws).std()), len(scores) - len(tasks))


def _t_interval(value: float, error: float, degrees_of_freedom: int) -> Estimate:
    margin = float(scipy.special.stdtrit(degrees_of_freedom, UPPER_TAIL)) * error
    return Estimate(value, value - margin, value + margin)


def chance_of_more(tasks: Sequence[tuple[Scores, Scores]]) -> Estimate:
    """That a seed of the first sample scores above one of the second on a random task, with ties as half.

    It is Mann and Whitney's U, scaled. The interval is the score interval of Newcombe (2006, method 5), with a
    continuity correction of half a pair: it holds every chance from which the count is within chance's reach.
    """
    if any(min(map(len, pair)) == 0 for pair in tasks):
        return Estimate()
    value = float(np.mean([(np.sign(first[:, None] - second) + 1).mean() / 2 for first, second in tasks]))
    chance = np.linspace(0, 1, 2001)
    sizes = np.array([list(map(len, pair)) for pair in tasks])[..., None]
    pairs, others = sizes.prod(1), sizes.mean(1) - 1
    variances = chance * (1 - chance) * (1 + others * ((1 - chance) / (2 - chance) + chance / (1 + chance))) / pairs
    reach = (scipy.special.ndtri(UPPER_TAIL) * np.sqrt(variances.sum(0)) + 0.5 / pairs.min()) / len(tasks)
    plausible = np.append(chance[np.abs(chance - value) <= reach], value)
    return Estimate(value, float(plausible.min()), float(plausible.max()))


def performance_profile(tasks: Sequence[Scores], levels: Float[np.ndarray, " level"]) -> Float[np.ndarray, " level"]:
    """The share of seeds that score above each level, averaged over the tasks."""
    return np.mean([(task[:, None] > levels).mean(0) for task in tasks], 0)


def estimate(statistic: Callable[..., Any], *samples: Scores, paired: bool = False) -> Estimate:
    """With a percentile bootstrap interval, for ten seeds or more. `statistic` takes `axis`."""
    import scipy.stats  # it takes a second to load, and a report does without it

    if min(map(len, samples)) == 0:
        return Estimate()
    value = float(statistic(*samples, axis=-1))
    if min(map(len, samples)) == 1:
        return Estimate(value)
    result = scipy.stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        vectorized=True,
        paired=paired,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return Estimate(value, float(result.confidence_interval.low), float(result.confidence_interval.high))
