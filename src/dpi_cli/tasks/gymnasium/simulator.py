"""A Gymnasium environment as a collector's simulator, with the metrics that only it knows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from dpi_cli.core.task import Variant
from dpi_cli.errors import UserError
from dpi_cli.tasks.gymnasium.instance import Instance, Step

SUCCESS = "is_success"
MOST_INFO_METRICS = 50
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class EpisodeRecord:
    """An episode up to the environment's own termination, which a known cost may run past."""

    def __init__(self) -> None:
        self.own_return, self.has_ended = 0.0, False
        self.succeeded: bool | None = None
        self.totals: dict[Any, list[float]] = {}
        """The sum and the count of each number in `info`."""
        self._observation = np.zeros(0)

    def add(self, step: Step) -> None:
        self.own_return -= step.cost
        self.has_ended, self._observation = step.terminated, step.observation
        for name, value in step.info.items() if isinstance(step.info, dict) else ():
            if name == SUCCESS:
                self.succeeded = bool(np.all(value))
            elif isinstance(value, _NUMBERS):
                if total := self.totals.get(name):
                    total[0] += float(value)
                    total[1] += 1
                elif len(self.totals) < MOST_INFO_METRICS:
                    self.totals[name] = [float(value), 1]

    def has_failed(self) -> bool:
        return not (math.isfinite(self.own_return) and np.isfinite(self._observation).all())

    def is_success(self) -> bool:
        return bool(self.succeeded) and not self.has_failed()


def info_metrics(records: Sequence[EpisodeRecord]) -> dict[str, float]:
    """The share of episodes that ended in success, and each other number's mean over the steps that gave it."""
    metrics, sound = {}, [record.totals for record in records if not record.has_failed()]
    if any(record.succeeded is not None for record in records):
        metrics[SUCCESS] = float(np.mean([record.is_success() for record in records]))
    for name in list(dict.fromkeys(name for totals in sound for name in totals))[:MOST_INFO_METRICS]:
        total, count = map(sum, zip(*(totals[name] for totals in sound if name in totals), strict=True))
        if math.isfinite(total):
            metrics[f"info_{name}"] = total / count
    return metrics


class GymSimulator:
    keeps_records = True

    def __init__(
        self,
        instance: Instance,
        variant: Variant,
        *,
        is_shared: bool,
        terminates: bool,
        origin: Sequence[float] | None,
        truncates_at: int | None,
    ) -> None:
        """`truncates_at` is the step at which the environment was measured to truncate itself."""
        self._instance, self._variant, self._terminates = instance, variant, terminates
        self._origin, self._truncates_at = None if origin is None else np.array(origin), truncates_at
        self._is_shared, self.record, self._time = is_shared, EpisodeRecord(), 0

    @property
    def model(self) -> Any:
        """MuJoCo's model, if the environment has one that no other simulator uses."""
        return None if self._is_shared else self._instance.model

    @property
    def data(self) -> Any:
        return None if self._is_shared else self._instance.data

    def reset(self, seed: int) -> Float[np.ndarray, " state"]:
        self.record, self._time = EpisodeRecord(), 0
        return self._centred(self._instance.reset(seed, self._variant))

    def step(self, action: Float[np.ndarray, " action"]) -> tuple[Float[np.ndarray, " state"], float, bool, bool]:
        step = self._instance.step(action)
        self._time += 1
        if self._time == self._truncates_at and not (step.truncated or step.terminated):
            raise UserError(
                f"This episode goes on past step {self._time}, where the environment truncated every trial episode. "
                "Set env.horizon to the most steps that an episode may have."
            )
        if self.keeps_records and not self.record.has_ended:
            self.record.add(step)
        return self._centred(step.observation), step.cost, self._terminates and step.terminated, step.truncated

    def picture(self) -> UInt8[np.ndarray, "height width 3"]:
        return self._instance.picture()

    def _centred(self, observation: Float[np.ndarray, " state"]) -> Float[np.ndarray, " state"]:
        return observation if self._origin is None else observation - self._origin
