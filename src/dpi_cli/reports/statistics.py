"""Statistics over seeds, after Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice"."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
from jaxtyping import Float

RESAMPLES = 2000
CONFIDENCE = 0.95

Scores = Float[np.ndarray, "*batch seed"]


class Estimate(NamedTuple):
    """NaN stands for what too few seeds cannot tell."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def standard_error(scores: Float[np.ndarray, " seed"]) -> float:
    return float(scores.std(ddof=1) / math.sqrt(len(scores))) if len(scores) > 1 else math.nan


def interquartile_mean(scores: Scores, axis: int = -1) -> Any:
    return scipy.stats.trim_mean(scores, 0.25, axis)


def chance_of_less(first: Scores, second: Scores, axis: int = -1) -> Any:
    """That a seed of `first` scores below one of `second`, with ties as half: Mann and Whitney's U, scaled."""
    size, other_size = first.shape[axis], second.shape[axis]
    ranks = scipy.stats.rankdata(np.concatenate([first, second], axis), axis=axis)
    return 1 - (ranks.take(range(size), axis).sum(axis) - size * (size + 1) / 2) / (size * other_size)


def estimate(statistic: Callable[..., Any], *samples: Float[np.ndarray, " seed"], paired: bool = False) -> Estimate:
    """With a percentile bootstrap interval, which is the same on every call. `statistic` takes `axis`."""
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
