"""An environment's real control period and horizon, through whatever wrappers repeat or limit its steps."""

import math
import numbers
from collections.abc import Sequence
from typing import NamedTuple

import gymnasium
import numpy as np

from dpi_cli.tasks.gymnasium.trials import TappedInstance, Trial

FALLBACK_HORIZON = 1000


class Timing(NamedTuple):
    repeats: float
    """How many steps the innermost environment takes in one step, on average."""
    period: float | None
    horizon: int
    truncates_itself: bool = False
    """The horizon is where trial episodes were truncated, and no `TimeLimit` says so."""


def measure_timing(instance: TappedInstance, trials: Sequence[Trial]) -> Timing:
    # An episode's last step may be cut short.
    whole = np.concatenate([trial.progress[: -1 if trial.ended else None] for trial in trials])
    progress = whole if len(whole) else np.concatenate([trial.progress for trial in trials])
    layers, (*rates, simulated) = [tap.layer for tap in instance.taps], progress.mean(0).tolist()
    limits = [
        math.ceil(layer._max_episode_steps / (fewest or rate))
        for layer, rate, fewest in zip(layers, rates, progress.min(0), strict=False)
        if isinstance(layer, gymnasium.wrappers.TimeLimit) and rate
    ]
    periods = [
        float(dt) * rate
        for layer, rate in zip(layers, rates, strict=True)
        if isinstance(dt := getattr(layer, "dt", None), numbers.Real) and float(dt) * rate > 0
    ]
    period = periods[0] if periods else None
    if simulated > 0 and not math.isclose(simulated, period or 0, rel_tol=1e-6):
        period = round(simulated, 12)
    elif period and rates[0] != 1:
        period = round(period, 12)
    return Timing(rates[0], period, min(limits, default=FALLBACK_HORIZON))


def with_own_truncation(timing: Timing, instance: TappedInstance, longest: Trial) -> Timing:
    """An environment may count its own steps. It does if unlike episodes are all truncated at the same one."""
    length = len(longest.costs)
    if not longest.truncated or length >= timing.horizon or timing.repeats % 1:
        return timing
    varied = instance.random_actions(2, length + 1)
    for seed, actions in ((2, varied), (3, varied[:1].repeat(length + 1, 0))):
        trial = instance.trial(seed, actions)
        if len(trial.costs) > length or (trial.truncated and len(trial.costs) < length):
            return timing
    return timing._replace(horizon=length, truncates_itself=True)
