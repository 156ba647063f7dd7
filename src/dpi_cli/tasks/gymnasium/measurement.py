"""What an environment really is, found by running it before anything is learned."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import gymnasium
import numpy as np
from jaxtyping import Float

from dpi_cli.tasks.gymnasium import hidden_state
from dpi_cli.tasks.gymnasium.instance import is_stock_mujoco
from dpi_cli.tasks.gymnasium.origin import origin_for
from dpi_cli.tasks.gymnasium.spaces import observation_names
from dpi_cli.tasks.gymnasium.timing import FALLBACK_HORIZON, Timing, measure_timing, with_own_truncation
from dpi_cli.tasks.gymnasium.trials import TappedInstance

TRIAL_STEPS = 20
STARTS = 4
SUSPICIOUS_LIMIT = 1e4


class Measurements(NamedTuple):
    observation_names: tuple[str, ...]
    action_low: Float[np.ndarray, " action"]
    action_high: Float[np.ndarray, " action"]
    choices: int | None
    timing: Timing
    origin: tuple[float, ...] | None
    is_deterministic: bool
    one_at_a_time: str | None
    """Why two instances cannot run side by side, if so."""
    is_mujoco: bool
    is_stock_mujoco: bool
    render_modes: tuple[str, ...]


def measure(make: Callable[[], gymnasium.Env], has_time_limit: bool) -> Measurements:
    """Its instances are its own and are closed again, so measuring changes no later episode."""
    with contextlib.closing(TappedInstance(make)) as instance, np.errstate(all="ignore"):
        environment, counts = instance.environment, set(hidden_state.sample_counts(instance.environment))
        actions = instance.random_actions(0, TRIAL_STEPS)
        first, again = instance.trial(0, actions), instance.trial(0, actions)
        for owner, _ in sorted(set(hidden_state.sample_counts(environment)) - counts):
            raise hidden_state.running_statistics_error(owner)
        if not (is_deterministic := first.repeats(again)):
            hidden_state.refuse_memory_of_episodes(instance)

        bound = min(measure_timing(instance, [first]).horizon, FALLBACK_HORIZON)
        longest = instance.trial(1, instance.random_actions(1, bound))
        timing = measure_timing(instance, [first, longest])
        starts = [np.array(instance.reset(seed), np.float64) for seed in range(2, 2 + STARTS)]
        low, high = _effective_limits(instance) if is_deterministic else instance.action_limits[:2]
        return Measurements(
            observation_names(environment.observation_space),
            low,
            high,
            instance.action_limits[2],
            timing if has_time_limit else with_own_truncation(timing, instance, longest),
            origin_for(np.vstack([first.observations, longest.observations, *starts])),
            is_deterministic,
            hidden_state.why_one_at_a_time(instance, make, first if is_deterministic else None),
            instance.model is not None,
            is_stock_mujoco(environment),
            tuple(environment.metadata.get("render_modes", ())),
        )


def _effective_limits(instance: TappedInstance) -> tuple[Float[np.ndarray, " action"], Float[np.ndarray, " action"]]:
    """A large limit is as good as infinite if a thousandth of it already has the full effect."""
    low, high, choices = instance.action_limits
    limits, rest = np.array([low, high]), np.clip(0, low, high)

    def response(entry: int, value: float) -> Float[np.ndarray, "time state"]:
        actions = np.tile(rest, (hidden_state.SHORT, 1)).astype(np.float32)
        actions[:, entry] = value
        return instance.trial(0, actions).observations

    for side, entry in np.argwhere(np.isfinite(limits) & (np.abs(limits - rest) >= SUSPICIOUS_LIMIT) & (not choices)):
        reach = limits[side, entry] - rest[entry]
        none, little, full = (response(int(entry), rest[entry] + share * reach) for share in (0, 1e-3, 1))
        if np.array_equal(little, full) and not np.array_equal(none, full):
            limits[side, entry] = reach * np.inf
    return limits[0], limits[1]
