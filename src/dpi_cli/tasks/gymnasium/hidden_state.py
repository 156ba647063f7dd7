"""Finding state that outlives an episode, or that two instances share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import jax
import numpy as np

from dpi_cli.errors import UserError
from dpi_cli.tasks.gymnasium.instance import Instance
from dpi_cli.tasks.gymnasium.trials import TappedInstance, Trial

SHORT = 6
"""Steps in the episodes that are compared."""
NOISY_TRIALS, NOISY_EXCEPTIONS = 16, 2
"""A sign test. Independent instances pass it at most one time in 400, and are then only run one at a time."""


def sample_counts(environment: gymnasium.Env, seen: frozenset[int] = frozenset()) -> Iterator[tuple[str, str]]:
    """(owner, count) of each running mean and variance in the environment, or in any that it holds."""
    seen |= {id(environment)}
    for value in vars(environment).values():
        if isinstance(value, gymnasium.Env) and id(value) not in seen:
            yield from sample_counts(value, seen)
        elif {"mean", "var", "count"} <= set(getattr(value, "__dict__", ())):
            yield type(environment).__name__, str(vars(value)["count"])


def running_statistics_error(owner: str) -> UserError:
    return UserError(
        f"{owner} keeps running statistics, or other state from earlier episodes, that would not be saved with the "
        "policy. Drop it, since dpi normalises observations and costs itself, or clear that state in reset."
    )


def refuse_memory_of_episodes(instance: TappedInstance) -> None:
    """Refuse a layer that shows the same motion differently, depending on the episode before."""

    def after(seed: int) -> tuple[int, Trial]:
        instance.close()
        earlier = instance.trial(seed, instance.random_actions(seed, SHORT))
        return len(earlier.costs), instance.trial(0, instance.random_actions(0, SHORT))

    (length, first), (_, again), (other_length, other) = after(1), after(1), after(2)
    if not first.repeats(again) or length != other_length:
        return  # differences may be down to chance
    for tap, ours, theirs in zip(instance.taps, first.last_results, other.last_results, strict=True):
        if _agree(ours, theirs):
            continue
        # Inside the environment itself, only equal rewards show that the motion was the same.
        if tap is not instance.taps[0] or (np.ptp(first.costs) > 0 and np.array_equal(first.costs, other.costs)):
            raise running_statistics_error(type(tap.layer).__name__)
        return


def _agree(first: Any, second: Any) -> bool:
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=False)
    numeric = [pair for pair in pairs if np.asarray(pair[0]).dtype.kind in "iuf"]
    return all(
        np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, equal_nan=True) for ours, theirs in numeric
    )


def why_one_at_a_time(
    instance: TappedInstance, make: Callable[[], gymnasium.Env], repeatable: Trial | None
) -> str | None:
    """Why two instances cannot run side by side, if so. `repeatable` is the trial of seed 0, if that repeats."""
    try:
        second = Instance(make)
    except UserError as error:
        return f"A second instance cannot be opened ({str(error).splitlines()[0].partition(': ')[2]})"

    def disturb(time: int) -> None:
        if time == 0:
            second.reset(1)
        step = second.step(instance.random_actions(time + 1, 1)[0])
        if step.terminated or step.truncated:
            second.reset(time + 2)

    with contextlib.closing(second):
        try:
            if repeatable is None:
                is_shared = _jumps_at_resets_of(second, instance)
            else:
                actions = instance.random_actions(0, len(repeatable.costs))
                is_shared = not instance.trial(0, actions, disturb).repeats(repeatable)
        except UserError:
            is_shared = True  # it ran alone
    return "Its instances share a simulator" if is_shared else None


def _jumps_at_resets_of(second: Instance, instance: TappedInstance) -> bool:
    """For an environment that is not deterministic: whether the observation moves further when the other resets."""

    def last_move(seed: int, is_disturbed: bool) -> float:
        actions = instance.random_actions(seed, 1).repeat(SHORT, 0)
        trial = instance.trial(
            seed, actions, lambda time: is_disturbed and time == SHORT - 1 and second.reset(seed + 1)
        )
        return float(np.linalg.norm(trial.observations[-1] - trial.observations[-2]))

    exceptions = 0
    for seed in range(NOISY_TRIALS):
        exceptions += not last_move(seed, True) > last_move(seed, False)
        if exceptions > NOISY_EXCEPTIONS:
            return False
    return True
