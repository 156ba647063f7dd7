"""Short episodes under random actions, watched at every layer of an environment's wrapping."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from jaxtyping import Float

from dpi_cli.tasks.gymnasium.instance import Instance, is_sound
from dpi_cli.tasks.probe import spread_over_limits


class Tap:
    """Stands in for one layer's `step`, counting its calls and keeping its last result."""

    def __init__(self, layer: gymnasium.Env) -> None:
        self.layer, self.calls, self.last = layer, 0, ()
        self._step, layer.step = layer.step, self

    def __call__(self, action: Any) -> Any:
        self.calls += 1
        self.last = self._step(action)
        return self.last


class Trial(NamedTuple):
    observations: Float[np.ndarray, "time+1 state"]
    costs: Float[np.ndarray, " time"]
    progress: Float[np.ndarray, "time layer+1"]
    """In each step, how many steps each layer took, innermost first, and then the seconds that MuJoCo simulated."""
    last_results: list[Any]
    """Each layer's last (observation, reward)."""
    ended: bool
    truncated: bool

    def repeats(self, other: Trial) -> bool:
        return all(
            np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in zip(self[:2], other[:2], strict=True)
        )


class TappedInstance(Instance):
    def __init__(self, make: Callable[[], gymnasium.Env]) -> None:
        taps: list[Tap] = []

        def make_tapped() -> gymnasium.Env:
            environment = make()
            taps[:] = map(Tap, layers(environment))
            return environment

        self.taps = taps
        super().__init__(make_tapped)

    def random_actions(self, seed: int, length: int) -> Float[np.ndarray, "time action"]:
        low, high, choices = self.action_limits
        shares = np.random.default_rng(seed).random((length, len(low)))
        return spread_over_limits(shares, low, high, choices).astype(np.float32)

    def trial(
        self,
        seed: int,
        actions: Float[np.ndarray, "time action"],
        before_step: Callable[[int], Any] = lambda time: None,
    ) -> Trial:
        observations, costs = [np.array(self.reset(seed), np.float64)], []
        clocks, ended, truncated = [self._clocks()], False, False
        for time, action in enumerate(actions):
            before_step(time)
            step = self.step(action.copy())
            observations.append(np.array(step.observation, np.float64))
            costs.append(step.cost)
            clocks.append(self._clocks())
            if ended := step.terminated or step.truncated or not is_sound(step):
                truncated = step.truncated and not step.terminated
                break
        results = copy.deepcopy([tap.last[:2] for tap in self.taps])
        return Trial(np.array(observations), np.array(costs), np.diff(clocks, axis=0), results, ended, truncated)

    def _clocks(self) -> list[float]:
        return [*(tap.calls for tap in self.taps), self.data.time if self.data else 0.0]


def layers(environment: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """The environment itself, then its wrappers from the innermost."""
    if isinstance(environment, gymnasium.Wrapper):
        yield from layers(environment.env)
    yield environment
